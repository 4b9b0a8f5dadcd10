"""One native thread in each process, which calls the watchers that look from outside the script."""

import itertools
import os
import sys
import time

from tlslab_probe import frames, hooks
from tlslab_probe.events import cpu_clock, emit, text, thread_clock, wall_clock
from tlslab_probe.type_names import Any  # noqa: F401

INTERVAL = 0.004
LONGEST_PAUSE = 2.0  # of the script, after which Python takes the GIL back for it
MAX_LOAD = 0.02  # of one core, for the looks that are taken at every tick

# Taken now, before gevent or eventlet replaces them.
_sleep = time.sleep
_start_thread = __import__("_thread" if sys.version_info[0] > 2 else "thread").start_new_thread
_resource = __import__("resource") if sys.platform.startswith("linux") else None  # type: Any
_python2 = sys if sys.version_info[0] == 2 else None  # type: Any
_NEVER = 2**31 - 1  # as Python 2's check interval
_THIS_THREAD = 1  # RUSAGE_THREAD, which Python 2 does not name


class _State(object):
    running = False
    thread = None  # type: int | None
    paused_seconds = paused_cpu = 0.0


_watchers = []  # type: list[Any]
after_fork = []  # type: list[Any]
system_calls = [0]  # each gives up the GIL, and may have to wait to have it back


class alone(object):
    """Keeps the GIL for a block that does no I/O. Python 3 does that by itself, for a few milliseconds."""

    def __enter__(self):
        # type: () -> None
        if _python2:
            self.interval = _python2.getcheckinterval()
            _python2.setcheckinterval(_NEVER)
            if sys.version_info < (2, 7) and self.interval != _NEVER:  # that is, unless blocks are nested
                for _ in itertools.repeat(None, self.interval):
                    pass  # 2.6 starts the new interval only after the old one

    def __exit__(self, *_):
        # type: (*Any) -> None
        if _python2:
            _python2.setcheckinterval(self.interval)


class script_paused(alone):
    """Keeps the GIL for a long block, such as a search of the heap, which I/O alone interrupts.

    No wait of the script's can then begin and end unsampled, however starved this thread is.
    """

    def __enter__(self):
        # type: () -> None
        alone.__enter__(self)
        self.wall, self.cpu = wall_clock(), own_cpu()
        if not _python2:
            self.usual = sys.getswitchinterval()
            sys.setswitchinterval(LONGEST_PAUSE)

    def __exit__(self, *_):
        # type: (*Any) -> None
        if not _python2 and sys.getswitchinterval() == LONGEST_PAUSE:  # or the script has set its own
            sys.setswitchinterval(self.usual + 1e-7)  # it is rounded down to microseconds
        _State.paused_seconds += wall_clock() - self.wall
        _State.paused_cpu += own_cpu() - self.cpu
        alone.__exit__(self)


def paused_seconds():
    # type: () -> float
    return _State.paused_seconds


def top_frames():
    # type: () -> dict[int, Any]
    """Return the running frame of each of the script's threads. This one's would make a cycle with them."""
    tops = sys._current_frames()
    tops.pop(_State.thread or 0, None)
    return tops


def own_cpu():
    # type: () -> float
    """Return the calling thread's CPU seconds, or 0 where they cannot be had."""
    if hasattr(time, "thread_time"):
        return float(thread_clock())
    return float(sum(_resource.getrusage(_THIS_THREAD)[:2])) if _resource else 0.0


def script_cpu():
    # type: () -> float
    """Return the CPU seconds of every thread but the calling one."""
    return float(cpu_clock()) - own_cpu()


def wakeups():
    # type: () -> int
    """Return how often the calling thread has slept and been woken, other than in its system calls."""
    return int(_resource.getrusage(_THIS_THREAD).ru_nvcsw) - system_calls[0] if _resource else 0


def _tick():
    # type: () -> None
    for watcher in list(_watchers):
        try:
            watcher(wall_clock())
        except Exception as error:  # the script must not notice, and the other watchers go on
            if _State.running:
                _watchers.remove(watcher)
                emit("probe-warning", text="a watcher stopped: %s" % text(repr(error)))


def _loop():
    # type: () -> None
    _State.thread = frames.get_ident()
    costs = [0.0] * 5
    try:
        while _State.running:
            # The least of the last ticks' costs, without the searches, so that no slow look opens a gap.
            _sleep(max(INTERVAL, min(costs) / MAX_LOAD))
            before = own_cpu() - _State.paused_cpu
            _tick()
            costs = costs[1:] + [own_cpu() - _State.paused_cpu - before]
    finally:
        _State.thread = None


def _start():
    # type: () -> None
    _State.running, _State.thread = True, None
    _start_thread(_loop, ())


def _fork(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    """Start a new thread in the child, since a fork keeps only the thread that called it."""
    pid = original(*args, **kwargs)
    if pid == 0:
        frames.main_thread[0] = frames.get_ident()
        for callback in after_fork:
            callback()
        if _State.running:
            _start()
    return pid


def follow_forks(callback):
    # type: (Any) -> None
    """Call this in the child of each fork."""
    if not after_fork:
        hooks.wrap(os, "fork", _fork)
    after_fork.append(callback)


def every_tick(watcher, forked, is_first=False):
    # type: (Any, Any, bool) -> None
    """Call watcher(now) every few milliseconds, and forked() in the child of each fork."""
    follow_forks(forked)
    _watchers.insert(0 if is_first else len(_watchers), watcher)
    if not _State.running:
        _start()


def stop():
    # type: () -> None
    """Stop the thread, and wait up to half a second for its end."""
    _State.running = False
    for _ in range(500):
        if _State.thread is None:
            return
        _sleep(0.001)
