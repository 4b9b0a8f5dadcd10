"""The units of work in this process, with their stacks: threads, greenlets and tasks."""

import gc
import itertools
import sys

from tlslab_probe import frames
from tlslab_probe.events import loaded, text
from tlslab_probe.type_names import Any  # noqa: F401
from tlslab_probe.watch import background, heap

MAX_DEPTH = 200
MAX_STACKS = 2000
_SCHEDULERS = ("asyncio/", "anyio/", "trio/", "tornado/")
_FIELDS = {  # by type: the attributes for its frame, and for what it awaits
    "coroutine": ("cr_frame", "cr_await"),
    "generator": ("gi_frame", "gi_yieldfrom"),
    "async_generator": ("ag_frame", "ag_await"),
}

_stacks = {}  # type: dict[Any, list[Any]]


class Unit(object):
    """A greenlet, a task or a thread's ident (`thing`), with its frames, outermost first (`live`)."""

    __slots__ = ("is_main_thread", "kind", "live", "thing")

    def __init__(self, kind, thing, live):
        # type: (str, Any, list[Any]) -> None
        self.kind, self.thing, self.live = kind, thing, live
        self.is_main_thread = kind == "thread" and thing == frames.main_thread[0]


def await_chain(awaitable):
    # type: (Any) -> list[Any]
    """Return the frames of a suspended coroutine or generator, and of those that it waits for."""
    found = []  # type: list[Any]
    for _ in range(MAX_DEPTH):
        fields = _FIELDS.get(type(awaitable).__name__)
        if fields:
            frame = getattr(awaitable, fields[0])
            if frame is None:
                break
            found.append(frame)
            awaitable = getattr(awaitable, fields[1], None)
        elif hasattr(type(awaitable), "throw"):  # a wrapper around one
            awaitable = next((x for x in gc.get_referents(awaitable) if type(x).__name__ in _FIELDS), None)
        else:
            break
    return found


def coroutine_of(task):
    # type: (Any) -> Any
    """Return the coroutine of a task of asyncio's or trio's, or the generator of a Runner of Tornado's."""
    found = [getattr(task, name, None) for name in ("_coro", "coro", "gen")]
    return next((each for each in found if each is not None), None)


def is_running(task):
    # type: (Any) -> bool
    coroutine = coroutine_of(task)
    return bool(getattr(coroutine, "cr_running", False) or getattr(coroutine, "gi_running", False))


def task_classes():
    # type: () -> list[Any]
    names = [("asyncio.tasks", "Task"), ("asyncio.tasks", "_PyTask"), ("trio._core._run", "Task")]
    return [loaded(*name) for name in names + [("tornado.gen", "Runner")]]


def threads():
    # type: () -> list[Unit]
    tops = background.top_frames()
    return [Unit("thread", ident, frames.callers(tops.pop(ident))) for ident in list(tops)]


def _has_started(frame):
    # type: (Any) -> bool
    """Check for a coroutine's first step. Before it, its frame is at no instruction, or on its `def`."""
    return bool(frame.f_lasti >= 0 and frame.f_lineno != frame.f_code.co_firstlineno)


def parked():
    # type: () -> list[Unit]
    """Return the greenlets and tasks that have started and are not running."""
    greenlet = loaded("greenlet", "greenlet")
    found = []
    for thing in heap.instances(greenlet, *task_classes()):
        if greenlet and isinstance(thing, greenlet):
            unit = Unit("greenlet", thing, frames.callers(thing.gr_frame))
        else:
            unit = Unit("task", thing, [] if is_running(thing) else await_chain(coroutine_of(thing)))
        if unit.live and (unit.kind == "greenlet" or _has_started(unit.live[0])):
            found.append(unit)
    return found


def _callbacks_of(task):
    # type: (Any) -> list[Any]
    return [entry[0] if type(entry) is tuple else entry for entry in getattr(task, "_callbacks", None) or ()]


def _told_of_its_end(task):
    # type: (Any) -> list[Any]
    """Return what a task's callbacks hold: the future of wait() or wait_for(), or a task group's parent."""
    found = []  # type: list[Any]
    for callback in _callbacks_of(task):
        found += gc.get_referents(*getattr(callback, "__closure__", None) or ())
        found += list(getattr(callback, "args", ())) + [getattr(callback, "__self__", None)]
    for group in [each for each in found if type(each).__name__ == "TaskGroup"]:
        scope = getattr(group, "cancel_scope", None)
        found.append(getattr(group, "_parent_task", None) or getattr(scope, "_host_task", None))
    return found


def _only_parent(tasks):
    # type: (list[Any]) -> list[Any]
    """Return the frames of the one task that is in the user's code, if it can have started the others.

    One that a library began, as a server does for each request, has those for its siblings.
    """
    chains = [await_chain(coroutine_of(task)) for task in tasks if not is_running(task)]
    chains = [chain for chain in chains if has_own_frame(chain)]
    if len(chains) != 1 or not has_own_frame(chains[0][:1]):
        return []
    called = chains[0][len(up_to_own(chains[0])) :]
    return chains[0] if all(frames.file_name(one.f_code).startswith(_SCHEDULERS) for one in called) else []


def parent_frames(task, tasks, may_infer=True):
    # type: (Any, list[Any], bool) -> list[Any]
    """Return the frames of the nearest task that waits for this one in the user's own code.

    A task such as gather(client.get(url)) has no frame of the user's. Where nothing links it to its
    parent, that is inferred only if one task alone can be it.
    """
    awaited_by, by_id = {}, dict((id(other), other) for other in tasks)
    for other in tasks:
        waiter = getattr(other, "_fut_waiter", None)
        for child in [] if waiter is None else getattr(waiter, "_children", None) or [waiter]:
            awaited_by[id(child)] = other
    for _ in range(MAX_DEPTH):
        nursery = getattr(task, "parent_nursery", None)
        told = [id(each) for each in _told_of_its_end(task) if each is not task]
        parents = [getattr(nursery, "parent_task", None), awaited_by.get(id(task))]
        parents += [by_id.get(key) or awaited_by.get(key) for key in told]
        task = next((parent for parent in parents if parent is not None), None)
        if task is None:
            break
        chain = await_chain(coroutine_of(task))
        if has_own_frame(chain):
            return chain
    return _only_parent(tasks) if may_infer else []


def up_to_own(live):
    # type: (list[Any]) -> list[Any]
    """Return the frames as far as the user's innermost."""
    own = [depth for depth, frame in enumerate(live) if frames.owner(frame.f_code) == "script"]
    return live[: own[-1] + 1] if own else []


def outside_tasks(live):
    # type: (list[Any]) -> list[Any]
    """Return a thread's frames without those of the task that it is running."""
    return list(itertools.takewhile(lambda frame: not frame.f_code.co_flags & frames.COROUTINE, live))


def has_own_frame(live):
    # type: (list[Any]) -> bool
    return any(frames.owner(frame.f_code) == "script" for frame in live)


def with_parent(live, may_infer=True):
    # type: (list[Any], bool) -> list[Any]
    """Return a thread's frames, with those of its task's parent if the task has none of the user's."""
    starts = [index for index, frame in enumerate(live) if frame.f_code.co_flags & frames.COROUTINE]
    if not starts or has_own_frame(live[starts[0] :]):
        return live
    tasks = heap.instances(*task_classes())
    for task in tasks:
        if id(getattr(coroutine_of(task), "cr_frame", None)) == frames.frame_id(live[starts[0]]):
            return live[: starts[0]] + parent_frames(task, tasks, may_infer) + live[starts[0] :]
    return live


def stack_here():
    # type: () -> list[Any]
    """Return the caller's exact stack with its task's parent. That needs the heap, so it is remembered."""
    live = frames.callers(sys._getframe(1))
    key = frames.identity(frames.exact(live))
    stack = _stacks.get(key)
    if stack is None:
        if len(_stacks) > MAX_STACKS:
            _stacks.clear()
        stack = _stacks[key] = frames.exact(with_parent(live))
    return stack


def _whose(unit):
    # type: (Unit) -> str
    thing = unit.thing
    if unit.kind == "thread":
        if unit.is_main_thread:
            return "the main thread"
        name = getattr((loaded("threading", "_active") or {}).get(thing), "name", None)
        return "thread %s" % text(name) if name else "a thread"
    if unit.kind == "task":
        if any(getattr(each, "__name__", "") == "_run_until_complete_cb" for each in _callbacks_of(thing)):
            return "the main task"
        name = thing.get_name() if hasattr(thing, "get_name") else getattr(thing, "name", None)
        return "task %s" % text(name) if name else "a task"
    if thing.parent is None:
        return "the main greenlet"
    is_hub = frames.file_name(unit.live[0].f_code).startswith(("gevent/hub.py", "eventlet/hubs/"))
    return "the hub" if is_hub else "a greenlet"


def whose(alike):
    # type: (list[Unit]) -> str
    """Name one unit, or count several."""
    return _whose(alike[0]) if len(alike) == 1 else "%d %ss" % (len(alike), alike[0].kind)


def by_place(everyone):
    # type: (list[Unit]) -> list[list[Unit]]
    """Group the units that are at the same place: the main thread, then those in the user's code."""
    groups = {}  # type: dict[Any, list[Unit]]
    for unit in everyone:
        place = frames.identity(frames.visible(frames.exact(unit.live)))
        if place:
            rank = (not unit.is_main_thread, not has_own_frame(unit.live))
            groups.setdefault(rank + (unit.kind, place), []).append(unit)
    return [groups[key] for key in sorted(groups, key=lambda key: (key[:2], -len(groups[key])))]
