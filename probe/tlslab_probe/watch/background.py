"""One native thread in each process, which calls the watchers that look from outside the script."""

import os
import sys
import time

from tlslab_probe import frames, hooks, pausing, procfs
from tlslab_probe.cpu import own_cpu, own_sleeps, script_cpu
from tlslab_probe.events import cpu_clock, emit, get_ident, text, wall_clock
from tlslab_probe.pausing import paused_seconds, script_paused
from tlslab_probe.type_names import Any  # noqa: F401

# With top_frames and wakeups, these are the `system` that a watcher is given.
__all__ = ["cpu_clock", "own_cpu", "paused_seconds", "script_cpu", "script_paused", "wall_clock"]

INTERVAL = 0.004
MAX_LOAD = 0.02  # of one core, for the looks that are taken at every tick

# Taken now, before gevent or eventlet replaces them.
_sleep = time.sleep
_start_thread = __import__("_thread" if sys.version_info[0] > 2 else "thread").start_new_thread


class _State(object):
    running = False
    thread = None  # type: int | None
    is_put_off = False


_watchers = []  # type: list[Any]
after_fork = []  # type: list[Any]
system_calls = [0]  # each gives up the GIL, and may have to wait to have it back


def top_frames():
    # type: () -> dict[int, Any]
    """Return the running frame of each of the script's threads. This one's would make a cycle with them."""
    tops = sys._current_frames()
    tops.pop(_State.thread or 0, None)
    return tops


def wakeups():
    # type: () -> int
    """Return how often the calling thread has slept and been woken, other than in its system calls."""
    return own_sleeps() - system_calls[0]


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
    _State.thread = get_ident()
    costs = [0.0] * 5
    if "TLSLAB_CLOCK" in os.environ:  # or its sleeps would count as the script's timers
        with open("/proc/thread-self/comm", "wb") as name:
            name.write(procfs.PROBES_THREAD)
    try:
        while _State.running:
            pausing.note_script_sleeps()
            # The least of the last ticks' costs, without the searches, so that no slow look opens a gap.
            _sleep(max(INTERVAL, min(costs) / MAX_LOAD))
            before = own_cpu() - pausing.paused_cpu()
            _tick()
            costs = costs[1:] + [own_cpu() - pausing.paused_cpu() - before]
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
        frames.main_thread[0] = get_ident()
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
    _State.is_put_off = _forks_in_c()
    if not (_State.running or _State.is_put_off):
        _start()


def _forks_in_c():
    # type: () -> bool
    """Check for uWSGI. Its fork leaves the GIL as it was, and a child may wait for this thread for ever."""
    command = procfs.read("/proc/self/cmdline").split(b"\0")[:3]
    return any(os.path.basename(word) in (b"uwsgi", b"pyuwsgi") for word in command)


def start_in_a_worker():
    # type: () -> None
    """Start a thread that was put off. Call this only where no more workers will be forked."""
    if _State.is_put_off:
        _State.is_put_off = False
        for callback in after_fork:
            callback()
        _start()


def stop():
    # type: () -> None
    """Stop the thread, and wait up to half a second for its end."""
    _State.running = False
    for _ in range(500):
        if _State.thread is None:
            return
        _sleep(0.001)
