"""The event loops of asyncio, uvloop, trio and Tornado."""

import itertools
import opcode
import re
import sys
import weakref

from tlslab_probe import frames
from tlslab_probe.events import loaded
from tlslab_probe.type_names import Any  # noqa: F401
from tlslab_probe.watch import units
from tlslab_probe.watch.schedulers.base import MAX_READY, Scheduler

JOINS = ("wait_for", "_wait", "_wait_for_one", "__aexit__", "_aexit", "_nested_child_finished")
PRIMITIVES = re.compile(
    r"^(asyncio/(locks|queues)|trio/_(sync|channel)|anyio/(_core/_sync\w+|streams/memory))\.py"
)
# Callbacks that somebody waits for: a timeout's, and another thread's.
URGENT = re.compile(r"_on_timeout|_release_waiter|run_coroutine_threadsafe")


def _waits_for_its_kind(chain):
    # type: (list[Any]) -> bool
    """Check whether a task waits for other tasks: to end, or to release a lock or a queue of the user's."""
    for index in range(len(chain) - 1, -1, -1):
        code = chain[index].f_code
        name = frames.file_name(code)
        if not name.startswith(("asyncio/", "trio/", "anyio/")):
            return False
        if code.co_name in JOINS:
            return True
        if PRIMITIVES.match(name) and index and frames.owner(chain[index - 1].f_code) == "script":
            return True
    return False


class Loop(Scheduler):
    """An event loop, for as long as the call that runs it lasts."""

    def __init__(self, loop, base):
        # type: (Any, Any) -> None
        Scheduler.__init__(self)
        self.loop, self.base = loop, base

    def above(self, top):
        # type: (Any) -> list[Any]
        """Return the frames that the loop has called, outermost first."""
        found = []
        while top is not None and top is not self.base:
            found.append(top)
            top = top.f_back
        return found[::-1] if top is not None else []

    def stack(self, live):
        # type: (list[Any]) -> list[Any]
        return units.with_parent(live)

    def own_sight(self, top):
        # type: (Any) -> tuple[str | None, Any]
        if self.running_unit() is None and units.has_own_frame(self.above(top)):  # a callback
            return "running", top
        return "others", self.base or top

    def frames_of(self, unit):
        # type: (Any) -> list[Any]
        return units.await_chain(units.coroutine_of(unit))

    def name_for(self, live):
        # type: (list[Any]) -> str
        below = itertools.takewhile(lambda frame: frames.frame_id(frame) != id(self.base), live)
        is_tornados = any(frames.file_name(frame.f_code).startswith("tornado/") for frame in below)
        return "tornado" if is_tornados else self.name

    def holds_tornado_coroutines(self, live):
        # type: (list[Any]) -> bool
        if _starts_a_list_of_coroutines(live):
            return True
        runners = [each for each in self.search(loaded("tornado.gen", "Runner")) if not each.finished]
        # A result that nobody else has to compute comes from a timer or a socket.
        results = set(id(runner.result_future) for runner in runners)
        waiting = [each for each in runners if not units.is_running(each) and id(each.future) not in results]
        return len(waiting) > (1 if len(runners) > len(waiting) and len(runners) == 2 else 0)


def _starts_a_list_of_coroutines(live):
    # type: (list[Any]) -> bool
    """Check for a gen.coroutine in a list. It runs as soon as it is called, so the rest do not exist yet."""
    for index, frame in enumerate(live[1:]):
        if frame.f_code.co_name == "wrapper" and frames.file_name(frame.f_code) == "tornado/gen.py":
            caller = live[index]
            code = bytearray(caller.f_code.co_code[caller.f_lasti :])
            after_call = [byte for byte in (code[2::2] if sys.version_info >= (3, 6) else code[3:4]) if byte]
            if after_call and opcode.opname[after_call[0]] in ("LIST_APPEND", "MAP_ADD", "STORE_SUBSCR"):
                return True
    return False


def _could_run(task):
    # type: (Any) -> bool
    """Check whether an asyncio task is ready, or waits for something other than another task."""
    waiter = task._fut_waiter
    if waiter is None or waiter.done():
        return True
    is_parent = hasattr(waiter, "_children") or hasattr(waiter, "_fut_waiter")
    return not is_parent and not _waits_for_its_kind(units.await_chain(units.coroutine_of(task)))


def _mark(frame):
    # type: (Any) -> Any
    """Return a value that tells two calls apart. A coroutine's frame may be kept, as its task keeps it."""
    return frame if frame.f_code.co_flags & frames.COROUTINE else (id(frame), id(frame.f_code))


class AsyncioLoop(Loop):
    name = "asyncio"
    files = ("asyncio/",)
    listed_at_cpu = None  # type: float | None

    def turn(self, top):
        # type: (Any) -> Any
        for frame in self.above(top)[:4]:
            if frame.f_code.co_name == "_run":  # of a Handle: a new frame for each callback
                return (frame,)
        return None

    def poller(self):
        # type: () -> int
        return int(self.loop._selector.fileno())

    def running_unit(self):
        # type: () -> Any
        tasks = loaded("asyncio.tasks", "Task")
        current = loaded("asyncio.tasks", "current_task") or getattr(tasks, "current_task", None)
        return current(self.loop) if current else None

    def new_units(self):
        # type: () -> list[Any]
        cpu, before = self.thread.cpu(), self.listed_at_cpu
        if cpu is not None and cpu == before:
            return []
        self.listed_at_cpu = cpu
        all_tasks = loaded("asyncio.tasks", "all_tasks") or loaded("asyncio.tasks", "Task").all_tasks
        return [task for task in all_tasks(self.loop) if not task.done()]

    def ready_units(self):
        # type: () -> list[Any]
        queued = list(itertools.islice(getattr(self.loop, "_ready", ()), MAX_READY))
        owners = [getattr(handle._callback, "__self__", None) for handle in queued]  # type: list[Any]
        return [each for each in owners if type(each) is loaded("asyncio.tasks", "Task") and not each.done()]

    def has_ended(self, unit):
        # type: (Any) -> bool
        return bool(unit.done())

    def sight(self, unit):
        # type: (Any) -> tuple[str | None, Any]
        waiter = unit._fut_waiter
        if waiter is None or waiter.done():
            return "turn", None
        is_parent = hasattr(waiter, "_children") or hasattr(waiter, "_fut_waiter")
        return "others" if is_parent else None, weakref.ref(waiter)  # an id is soon used again

    def has_callbacks(self):
        # type: () -> bool
        return any("_read_from_self" not in name for name in self.due())

    def due(self):
        # type: () -> list[str]
        """Return the names of the callbacks that should have run by now."""
        now = self.loop.time()
        handles = list(self.loop._ready) + [each for each in list(self.loop._scheduled) if each._when < now]
        return [getattr(each._callback, "__qualname__", "") for each in handles if not each._cancelled]

    def tasks(self):
        # type: () -> Any
        """Return the loop's unfinished tasks. From Python 3.7 on, that needs no search."""
        all_tasks = loaded("asyncio.tasks", "all_tasks")
        if all_tasks:
            return all_tasks(self.loop)
        tasks = self.units(loaded("asyncio.tasks", "Task"), loaded("asyncio.tasks", "_PyTask"))
        return (task for task in tasks if getattr(task, "_loop", None) is self.loop and not task.done())

    def holds_others(self, live, seconds):
        # type: (list[Any], float) -> bool
        if any(not units.is_running(task) and _could_run(task) for task in self.tasks()):
            return True
        # Beside a lone task, the callbacks are the loop's own tidying up.
        is_callback = not any(frame.f_code.co_flags & frames.COROUTINE for frame in live)
        if (is_callback and self.has_callbacks()) or any(URGENT.search(name) for name in self.due()):
            return True
        return self.holds_tornado_coroutines(live)


class Uvloop(AsyncioLoop):
    """uvloop's loop. It has no frame, so only a callback can tell that a task gave way between samples."""

    rounds = 0
    is_asking = False
    last = None  # type: Any

    def turn(self, top):
        # type: (Any) -> Any
        called = self.above(top)
        before, self.last = self.last, _mark(called[0]) if called else None
        if called and self.last == before and not self.is_asking:
            self.is_asking = True
            try:
                self.loop.call_soon_threadsafe(self.count_round)
            except RuntimeError:
                return None  # it has just been closed
        return self.last and (self.last, self.rounds)

    def count_round(self):
        # type: () -> None
        self.rounds += 1
        self.is_asking = False

    def due(self):
        # type: () -> list[str]
        return []

    def poller(self):
        # type: () -> int
        return int(self.loop._get_backend_id())

    def has_callbacks(self):
        # type: () -> bool
        """Count the handles that its queue, which is in C, still refers to."""
        handles = self.search(loaded("uvloop.loop", "Handle"))
        waiting = len([None for handle in handles if not handle.cancelled() and sys.getrefcount(handle) > 3])
        return waiting > (2 if self.is_asking else 1)


class TornadoLoop(Loop):
    """The loop that Tornado had before it ran on asyncio."""

    name = "tornado"
    files = ("tornado/ioloop.py",)

    def turn(self, top):
        # type: (Any) -> Any
        called = self.above(top)[1:]  # the first is a wrapper of Tornado's, with no variable of the script's
        return (called[0],) if called and called[0].f_code.co_name != "poll" else None

    def poller(self):
        # type: () -> int
        return int(self.loop._impl.fileno())

    def holds_others(self, live, seconds):
        # type: (list[Any], float) -> bool
        return bool(self.loop._callbacks) or self.holds_tornado_coroutines(live)


class TrioLoop(Loop):
    name = "trio"
    files = ("trio/",)

    def __init__(self, _, base):
        # type: (Any, Any) -> None
        # A thread-local's __dict__ is this thread's own, whichever thread then reads it.
        Loop.__init__(self, loaded("trio._core._run", "GLOBAL_RUN_CONTEXT").__dict__, base)

    def turn(self, top):
        # type: (Any) -> Any
        task = self.loop.get("task")
        return (id(task), task._schedule_points) if task is not None and self.above(top) else None

    def running_unit(self):
        # type: () -> Any
        return self.loop.get("task")

    def new_units(self):
        # type: () -> list[Any]
        return list(getattr(self.loop.get("runner"), "tasks", ()))

    def has_ended(self, unit):
        # type: (Any) -> bool
        return unit not in getattr(self.loop.get("runner"), "tasks", ())

    def sight(self, unit):
        # type: (Any) -> tuple[str | None, Any]
        return None if unit._next_send_fn is None else "turn", unit._schedule_points

    def holds_others(self, live, seconds):
        # type: (list[Any], float) -> bool
        runner = self.loop.get("runner")
        for task in list(runner.tasks) if runner else []:
            if task is self.loop.get("task") or task is runner.init_task:
                continue
            if task is not runner.main_task and task.parent_nursery.parent_task is runner.init_task:
                continue  # trio's own
            if task._next_send is not None or not _waits_for_its_kind(units.await_chain(task.coro)):
                return True
        return False
