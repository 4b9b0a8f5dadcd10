"""Recognizes a wait for a pool's connection, and finds the responses that keep the pool's others."""

import re

from tlslab_probe import cancellations, frames, lookups
from tlslab_probe.events import qualified, text
from tlslab_probe.type_names import Any  # noqa: F401
from tlslab_probe.watch import heap, pools, responses

MAX_ANCESTORS = 4

_TAKES = re.compile(r"^connect$|acquire|wait|(^|_)get(_|$)")
_PLUMBING = re.compile(r"^__a?(enter|exit|wait)__$|^(switch|park|_?yield\w*)$")
_BOUNDS = re.compile(r"max(?!_keep|_overflow|_idle)|limit|size")


def find(library):
    # type: (list[Any]) -> list[Any]
    """Return the pool at which these frames of libraries wait, and then the objects in it. Or else []."""
    inside = []  # type: list[Any]
    for frame in library[::-1]:
        name, thing = frame.f_code.co_name, frames.receiver(frame)
        is_pool = responses.is_pool(thing)
        takes = _TAKES.search(name) and (is_pool or name != "connect")
        if not (takes or _PLUMBING.match(name) or (inside and is_pool)):
            break
        inside.insert(0, thing)
        if is_pool and _limits(inside):
            return inside
    return []


def _limits(things):
    # type: (list[Any]) -> list[tuple[int, str]]
    """Return the value and the name of each number that can limit the connections."""
    fields = [(value, name) for thing in things for name, value in lookups.fields_of(thing).items()]
    numbers = [(value, text(name)) for value, name in fields if type(value) is int and value > 0]
    return [each for each in numbers if _BOUNDS.search(each[1]) and not pools.NOT_A_SETTING.search(each[1])]


def describe(things):
    # type: (list[Any]) -> dict[str, Any]
    """Return a pool's class and its limit: the one that it has reached, or else the least."""
    pool = things[0]
    sizes = [len(part) for _, part in heap.attributes(pool) if type(part) in (set, list)]
    size, setting = min(_limits(things), key=lambda each: (each[0] not in sizes, each))
    return {"thing": qualified(type(pool)), "setting": setting.strip("_"), "size": size}


def _response_classes():
    # type: () -> list[Any]
    """Return the classes of responses, which are near the root of the tree of classes."""
    found, level = [], [object]  # type: list[Any], list[Any]
    for _ in range(MAX_ANCESTORS):
        level = list(dict((id(each), each) for kind in level for each in type.__subclasses__(kind)).values())
        found += [kind for kind in level if kind.__name__.endswith("Response")]
    return found


def kept(pool):
    # type: (Any) -> dict[str, Any]
    """Count the responses that have one of the pool's connections, by line, and the cancelled requests."""
    alive = [each for each in heap.instances(*_response_classes()) if responses.pool_kept_by(each) is pool]
    openings = [responses.opening_of(each) for each in alive] + responses.dropped_from(pool)
    known = [stack for stack in openings if stack]
    counts = {}  # type: dict[Any, list[Any]]
    for stack in known:
        counts.setdefault(frames.identity(frames.own(stack)[-1:]), []).append(stack)
    commonest = sorted(counts.values(), key=len, reverse=True)[:3]
    opened = [{"count": len(alike), "stack": frames.describe(frames.own(alike[0]))} for alike in commonest]
    return {"kept": len(openings), "opened": opened, "cancelled": cancellations.still_in(pool)}
