"""Counts the threads that a server has for its handlers, each time that one of them calls another host.

The count is taken in the handler's own thread, so it does not depend on the process going idle.
"""

import os
import sys

from tlslab_probe import costs, frames, pausing, procfs, service
from tlslab_probe.events import emit, get_ident, loaded, running_loop
from tlslab_probe.type_names import Any  # noqa: F401
from tlslab_probe.watch import background, heap, schedulers, units

HANDOVER_FRAMES = 8  # of a task: a stack that is too deep loses its middle

_started_as = os.getpid()
_counted = set()  # type: set[Any]


def _entry(top):
    # type: (Any) -> Any
    """Return the frame in which a thread's own work begins."""
    live = frames.callers(top)
    return next((one for one in live if frames.file_name(one.f_code) not in ("", "threading.py")), live[0])


def _pool_of(entry):
    # type: (Any) -> Any
    """Return what the threads of one pool have in common. All executors run the same function."""
    return entry.f_code, id(entry.f_locals.get("work_queue")) if entry.f_code.co_name == "_worker" else 0


def _is_anyios(frame):
    # type: (Any) -> bool
    return frames.file_name(frame.f_code).startswith("anyio/")


def _handover(live):
    # type: (list[Any]) -> tuple[list[Any], int | None]
    """Return the frames of the task that gave this thread of anyio's its job, and the size of its limiter."""
    held = [value for frame in live if _is_anyios(frame) for value in frame.f_locals.values()]
    jobs = set(map(id, held + [part for value in held if type(value) is tuple for part in value]))
    for task in heap.instances(*units.task_classes()):
        chain = units.await_chain(units.coroutine_of(task))
        given = [frame.f_locals for frame in chain if _is_anyios(frame) and "func" in frame.f_locals]
        if given and id(given[-1]["func"]) in jobs:
            limiters = [given[-1]["limiter"]] if given[-1].get("limiter") else _limiters_of(task)
            total = max(one.total_tokens for one in limiters)
            return chain[-HANDOVER_FRAMES:], int(total) if total < sys.maxsize else None
    raise LookupError("the task has not yet begun to wait")


def _limiters_of(task):
    # type: (Any) -> list[Any]
    limiters = heap.instances(loaded("anyio._backends._asyncio", "CapacityLimiter"))
    return [one for one in limiters if task in one._borrowers]


def _size_of(entry):
    # type: (Any) -> int | None
    """Return the most threads that an executor starts."""
    reference = entry.f_locals.get("executor_reference") if entry.f_code.co_name == "_worker" else None
    return getattr(reference(), "_max_workers", None) if reference else None


def _forks():
    # type: () -> int
    """Return how many live forks this process's parent has, or 1 if this process is no fork."""
    if os.getpid() == _started_as:
        return 1
    with pausing.doing_io():
        own, everyone = procfs.main_thread(os.getpid()), [procfs.main_thread(pid) for pid in procfs.pids()]
    siblings = [one for one in everyone if one and one[1] == own[1]]
    return len([one for one in siblings if procfs.address_space(one) == procfs.address_space(own)]) or 1


def _report(tops):
    # type: (dict[int, Any]) -> None
    live = [frame for frame in frames.callers(tops[get_ident()]) if frames.owner(frame.f_code)]
    entry = _entry(live[-1])
    pool, is_lent = _pool_of(entry), _is_anyios(entry)
    # The search for a task is slow, so it is made once for each line that calls.
    place = frames.identity(frames.own(frames.exact(live))) if is_lent else (get_ident(), len(tops))
    key = os.getpid(), pool, place
    if key not in _counted:
        before, size = _handover(live) if is_lent else ([], _size_of(entry))
        _counted.add(key)
        threads = len([top for top in tops.values() if _pool_of(_entry(top)) == pool])
        site = costs.site_of(frames.exact(before + live), whole=True)
        emit("handler", thread=get_ident(), threads=threads, size=size, forks=_forks(), site=site)


def count():
    # type: () -> None
    if not service.IS_SERVICE or service.is_starting():
        return
    background.start_in_a_worker()
    if running_loop() or schedulers.hub_of_this_thread():
        return
    tops = sys._current_frames()
    try:
        _report(tops)
    except Exception:
        pass  # a thread has ended, or a task has moved on: the next call is counted
    finally:
        tops.clear()  # it holds this frame
