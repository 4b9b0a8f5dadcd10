"""Counts the requests begun to the lab's server, but never more than a run without failures would send.

After the first failure a request may be a retry or a fallback. From then on only one request counts for
each greenlet, task or thread that was already there and had not had its turn.
"""

import os
import sys

from tlslab_probe import frames, service, waiting
from tlslab_probe.events import emit, get_ident, loaded, running_loop
from tlslab_probe.type_names import Any  # noqa: F401


class _Tally(object):
    def __init__(self):
        # type: () -> None
        self.pid = os.getpid()
        self.is_early = service.is_starting()
        self.counts = {}  # type: dict[tuple[str, str], int]
        self.threads = set(frames.main_thread)
        self.waiting = None  # type: dict[int, tuple[Any, set[Any]]] | None
        self.reported = 0


_tallies = [_Tally()]
on_request = []  # type: list[Any]
on_failure = []  # type: list[Any]


def _tally():
    # type: () -> _Tally
    # A parent reports its own, and what a service did before its load does not count.
    if _tallies[0].pid != os.getpid() or (_tallies[0].is_early and not service.is_starting()):
        _tallies[0] = _Tally()
    return _tallies[0]


def has_begun():
    # type: () -> bool
    return bool(_tally().counts)


def _current_unit():
    # type: () -> int
    task_class = loaded("asyncio.tasks", "Task")
    current = loaded("asyncio.tasks", "current_task") or getattr(task_class, "current_task", None)
    task = current() if current and running_loop() else None
    if task is not None:
        return id(task)
    getcurrent = loaded("greenlet", "getcurrent")
    if getcurrent and getcurrent().parent is not None:
        return id(getcurrent())
    return int(get_ident())


def _is_unstarted(task):
    # type: (Any) -> bool
    coroutine = getattr(task, "_coro", None)  # type: Any
    frame = getattr(coroutine, "cr_frame", None)
    if frame is None or coroutine.cr_running:
        return False
    return not getattr(coroutine, "cr_suspended", frame.f_lasti >= 0)


def _yet_to_begin(tally):
    # type: (_Tally) -> dict[int, Any]
    """Return the units that have not started, by id. Each is held weakly, since an id can be reused."""
    from _weakref import ref

    from tlslab_probe.watch import heap

    greenlet, task = loaded("greenlet", "greenlet"), loaded("asyncio.tasks", "Task")
    # gevent's greenlets are true from the time that they are scheduled, so ask the base class.
    is_active = getattr(greenlet, "__bool__", None) or getattr(greenlet, "__nonzero__", bool)
    unstarted = [unit for unit in heap.instances(greenlet) if not is_active(unit) and not unit.dead]
    unstarted += [unit for unit in heap.instances(task) if _is_unstarted(unit)]
    units = dict((id(unit), ref(unit)) for unit in unstarted)
    threads = loaded("threading", "_active") or {}
    for ident in sys._current_frames():
        if ident in threads and ident not in tally.threads:
            units[ident] = ref(threads[ident])
    return units


def begin(library, layer):
    # type: (str, str) -> None
    for callback in on_request:
        callback()
    tally, key = _tally(), (library, layer)
    if tally.waiting is None:
        tally.threads.add(get_ident())
    else:
        unit, counted = tally.waiting.get(_current_unit(), (None, set()))
        if unit is None or unit() is None or key in counted:
            return
        counted.add(key)
    tally.counts[key] = tally.counts.get(key, 0) + 1


def failed():
    # type: () -> None
    for callback in on_failure:
        callback()
    waiting.note_if_timeout(*sys.exc_info()[1:])
    tally = _tally()
    if tally.waiting is None:
        tally.waiting = {}
        try:
            tally.waiting = dict((key, (unit, set())) for key, unit in _yet_to_begin(tally).items())
        except Exception:
            pass  # as at the recursion limit: the script must get its own error, not this one
    report()


def report():
    # type: () -> None
    """Send the count, if it has changed.

    Of a library's layers the least counts, since a cache may answer between them. Of libraries the
    greatest counts, since one may send through another.
    """
    tally = _tally()
    least = {}  # type: dict[str, int]
    for (library, _), count in list(tally.counts.items()):
        least[library] = min(count, least.get(library, count))
    count = max([0] + list(least.values()))
    if count != tally.reported:
        tally.reported = count
        emit("attempts", count=count)
