"""The units of work in this process, with their stacks: threads, greenlets and tasks."""

import gc

from tlslab_probe import frames
from tlslab_probe.events import loaded, text
from tlslab_probe.type_names import Any  # noqa: F401
from tlslab_probe.watch import background, heap

MAX_DEPTH = 200
_FIELDS = {  # by type: the attributes for its frame, and for what it awaits
    "coroutine": ("cr_frame", "cr_await"),
    "generator": ("gi_frame", "gi_yieldfrom"),
    "async_generator": ("ag_frame", "ag_await"),
}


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


def parent_frames(task, tasks):
    # type: (Any, list[Any]) -> list[Any]
    """Return the frames of the nearest task that waits for this one in the user's own code.

    A task such as gather(client.get(url)) has no frame of the user's. Where no future links it to its
    parent, as in a task group, a parent is known only if one task alone is in the user's code.
    """
    awaited_by = {}
    for other in tasks:
        waiter = getattr(other, "_fut_waiter", None)
        for child in getattr(waiter, "_children", None) or [waiter]:
            awaited_by[id(child)] = other
    for _ in range(MAX_DEPTH):
        nursery = getattr(task, "parent_nursery", None)
        task = nursery.parent_task if nursery is not None else awaited_by.get(id(task))
        if task is None:
            break
        chain = await_chain(coroutine_of(task))
        if has_own_frame(chain):
            return chain
    chains = [await_chain(coroutine_of(other)) for other in tasks if not is_running(other)]
    chains = [chain for chain in chains if has_own_frame(chain)]
    return chains[0] if len(chains) == 1 else []


def has_own_frame(live):
    # type: (list[Any]) -> bool
    return any(frames.owner(frame.f_code) == "script" for frame in live)


def with_parent(live):
    # type: (list[Any]) -> list[Any]
    """Return a thread's frames, with those of its task's parent if the task has none of the user's."""
    starts = [index for index, frame in enumerate(live) if frame.f_code.co_flags & frames.COROUTINE]
    if not starts or has_own_frame(live[starts[0] :]):
        return live
    tasks = heap.instances(*task_classes())
    for task in tasks:
        if id(getattr(coroutine_of(task), "cr_frame", None)) == frames.frame_id(live[starts[0]]):
            return live[: starts[0]] + parent_frames(task, tasks) + live[starts[0] :]
    return live


def _whose(unit):
    # type: (Unit) -> str
    thing = unit.thing
    if unit.kind == "thread":
        if unit.is_main_thread:
            return "the main thread"
        name = getattr((loaded("threading", "_active") or {}).get(thing), "name", None)
        return "thread %s" % text(name) if name else "a thread"
    if unit.kind == "task":
        name = thing.get_name() if hasattr(thing, "get_name") else getattr(thing, "name", None)
        return "task %s" % text(name) if name else "a task"
    if thing.parent is None:
        return "the main greenlet"
    is_hub = frames.file_name(unit.live[0].f_code).startswith(("gevent/hub.py", "eventlet/hubs/"))
    return "the hub" if is_hub else "a greenlet"


def stacks(limit):
    # type: (int) -> list[tuple[str, Any]]
    """Return the owner and the stack of each unit. Units at the same place are one entry.

    The main thread comes first, then the stacks that pass through the user's code.
    """
    groups = {}  # type: dict[Any, list[Unit]]
    for unit in threads() + parked():
        place = frames.identity(frames.visible(frames.exact(unit.live)))
        if place:
            rank = (not unit.is_main_thread, not has_own_frame(unit.live))
            groups.setdefault(rank + (unit.kind, place), []).append(unit)
    found = []
    for key in sorted(groups, key=lambda key: (key[:2], -len(groups[key])))[:limit]:
        first, count = groups[key][0], len(groups[key])
        whose = _whose(first) if count == 1 else "%d %ss" % (count, first.kind)
        found.append((whose, frames.describe(frames.exact(first.live))))
    return found
