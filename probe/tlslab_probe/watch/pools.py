"""Finds the object that limits a queue, and its setting, from the shape of objects and not their library.

A pool is full when it has a setting and a container of exactly that size.
"""

import collections
import gc
import re
import weakref

from tlslab_probe import frames
from tlslab_probe.events import loaded, qualified, text
from tlslab_probe.type_names import Any  # noqa: F401
from tlslab_probe.watch import heap

SETTING = re.compile(
    r"max|limit|size|capacity|total|bound|initial|workers|processes|concurren", re.IGNORECASE
)
NOT_A_SETTING = re.compile(r"retr|redirect|time|buf|chunk|header|line|field|body", re.IGNORECASE)
NAME = re.compile(r"[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)*")
GENERAL = re.compile(r"(Queue|Semaphore|Condition)$")
MAX_SETTINGS = 20
SIZED = (set, list, dict, collections.deque)
MAX_LOOKUPS = 8  # each container whose owner is sought lengthens two passes over the heap

_owners = {}  # type: dict[int, Any]  # by a container's id: a weak reference to its owner, or None


def settings(thing):
    # type: (Any) -> list[dict[str, Any]]
    """Return the whole numbers on an object that are named like a limit."""
    return [
        {"holder_class": qualified(type(thing)), "setting": text(name), "value": value}
        for name, value in heap.attributes(thing)
        if type(value) is int and value > 0 and SETTING.search(name) and not NOT_A_SETTING.search(name)
    ]


def settings_along(limiters):
    # type: (list[Any]) -> list[dict[str, Any]]
    """Return the settings of objects that call one another, the innermost first.

    A general-purpose queue or semaphore inside a client is named after the object that keeps it.
    """
    found, keeper = [], None  # type: list[dict[str, Any]], str | None
    for thing in limiters:
        name = qualified(type(thing)) or ""
        keeper = keeper if keeper and GENERAL.search(name) else name
        found = [dict(each, holder_class=keeper) for each in settings(thing)] + found
    return found[:MAX_SETTINGS]


def named_on_line(frame):
    # type: (Any) -> list[Any]
    """Return the objects that the running line names, such as `lock` or `self.limit`."""
    found = []
    names = dict(frame.f_globals)
    names.update(frame.f_locals)
    for dotted in NAME.findall(frames.source_line(frame.f_code.co_filename, frame.f_lineno)):
        thing, last = None, None
        for depth, name in enumerate(dotted.split(".")):
            thing = dict(heap.attributes(thing)).get(name) if depth else names.get(name)
            last = last if thing is None else thing
        if last is not None and not callable(last) and not issubclass(type(last), type(re)):
            found.append(last)
    return found


def _backlog_classes():
    # type: () -> tuple[Any, ...]
    return tuple(filter(None, (collections.deque, loaded("_queue", "SimpleQueue"))))


def _length(container):
    # type: (Any) -> int
    for kind in SIZED:
        if issubclass(type(container), kind):
            return int(kind.__len__(container))
    return int(container.qsize())


def _is_instance(thing):
    # type: (Any) -> bool
    return bool(type(thing).__flags__ & 512 and getattr(type(thing), "__weakrefoffset__", 0))  # a class's own


def _find_owners(containers):
    # type: (list[Any]) -> None
    holders = gc.get_referrers(*containers)
    namespaces = [each for each in holders if type(each) is dict]
    for container in containers:
        _owners[id(container)] = None
    wanted = set(map(id, containers))
    for thing in holders + (gc.get_referrers(*namespaces) if namespaces else []):
        if _is_instance(thing) and settings(thing):
            for _, value in heap.attributes(thing):
                if id(value) in wanted:
                    _owners[id(value)] = weakref.ref(thing)


def _is_in_use(container, members):
    # type: (Any, set[int]) -> bool
    if not _length(container):
        return False
    return not isinstance(container, set) or id(next(set.__iter__(container))) in members


def _owners_of(containers):
    # type: (list[Any]) -> list[Any]
    """Return the objects with a setting that hold these containers, as far as they are known by now."""
    for known in set(_owners) - set(map(id, containers)):
        del _owners[known]
    unknown = sorted([each for each in containers if id(each) not in _owners], key=_length)[-MAX_LOOKUPS:]
    if unknown:
        _find_owners(unknown)
    owners = [reference() for reference in map(_owners.get, map(id, containers)) if reference]
    return list(dict((id(owner), owner) for owner in owners if owner is not None).values())


def has_only(pool, unit):
    # type: (Any, Any) -> bool
    """Check whether a greenlet or a task is the one member of a pool."""
    sets = [part for _, part in heap.attributes(pool) if issubclass(type(part), set)]
    return any([id(member) for member in set.__iter__(part)] == [id(unit)] for part in sets)


def full(members):
    # type: (set[int]) -> list[tuple[Any, dict[str, Any], int]]
    """Return each full pool, with its setting and the length of its backlog.

    A pool is reached from its backlog, or from its set of greenlets or tasks, whose ids are `members`.
    """
    containers = [each for each in heap.instances(set, *_backlog_classes()) if _is_in_use(each, members)]
    found = []
    for pool in _owners_of(containers):
        parts = [value for _, value in heap.attributes(pool)]
        backlogs = [_length(part) for part in parts if issubclass(type(part), _backlog_classes())]
        sizes = [_length(part) for part in parts if issubclass(type(part), (set, list, dict))]
        for setting in [each for each in settings(pool) if each["value"] in sizes][:1]:
            found.append((pool, setting, max([0] + backlogs)))
    return found
