"""Starts the probe's parts, and lets them finish however the process ends."""

import atexit
import os
import signal
import sys
import time

from tlslab_probe import (
    attempts,
    classes,
    clients,
    costs,
    failures,
    frames,
    futures,
    hooks,
    outside,
    printing,
    procfs,
    routing,
    service,
    shared,
)
from tlslab_probe.events import emit, text
from tlslab_probe.outside import hook
from tlslab_probe.type_names import Any  # noqa: F401

MAX_STACKS = 50

_finishers = []  # type: list[Any]
_exit, _sleep = os._exit, time.sleep


def _finish():
    # type: () -> None
    while _finishers:
        _finishers.pop()()


def _exit_at_once(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    try:
        _finish()
    finally:
        original(*args, **kwargs)


def _uncaught(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    failures.report("script", *args)
    kind, value, traceback = args
    while traceback is not None and not frames.place(traceback.tb_frame.f_code.co_filename):
        traceback = traceback.tb_next  # the launcher's frames are not the user's
    if hasattr(value, "__traceback__"):
        value.__traceback__ = traceback
    return original(kind, value, traceback)


def _on_sigurg(*_):
    # type: (*Any) -> None
    if not service.has_reached(service.STOPPING):
        _timed_out()
    try:
        _finish()  # now, since a service that is stopped by a signal runs no exit handlers
    finally:
        signal.signal(signal.SIGURG, signal.SIG_IGN)


def _wait_for_workers():
    # type: () -> None
    """Give the processes below this one the time to report too. They are killed once the first has ended."""
    for _ in range(400):
        below = procfs.with_descendants([os.getpid()])[1:]
        if not any(procfs.catches(procfs.main_thread(pid), signal.SIGURG) for pid in below):
            return
        _sleep(0.01)


def _timed_out():
    # type: () -> None
    """Report the stack and the wait of every thread, greenlet and task, and exit as timeout(1) does."""
    try:
        from tlslab_probe.watch import units

        everyone = units.threads() + units.parked()
        groups = units.by_place(everyone)[:MAX_STACKS]
        stacks = [frames.describe(frames.exact(alike[0].live)) for alike in groups]
        emit("stacks", stacks=stacks, owners=[units.whose(alike) for alike in groups])

        from tlslab_probe.waiting import report

        report.at_a_hang(everyone)
        shared.hung()
        if "TLSLAB_CLOCK" in os.environ:
            _wait_for_workers()
    finally:
        _exit_at_once(_exit, (124,), {})


def start():
    # type: () -> None
    address_space = procfs.address_space(procfs.stat("/proc/self"))
    emit("start", python=sys.version.split()[0], folder=text(frames.FOLDER), address_space=address_space)
    parts = hooks, failures, clients, futures, outside, classes, costs, routing, service, printing, shared
    for part in parts:
        part.install()
    _finishers.extend([classes.report_versions, hook.check_open_sockets, futures.finish, attempts.report])
    atexit.register(_finish)
    hooks.wrap(os, "_exit", _exit_at_once)
    hooks.wrap(sys, "excepthook", _uncaught)
    signal.signal(signal.SIGURG, _on_sigurg)
    if sys.version_info[0] > 2:
        import faulthandler

        faulthandler.enable(2)
    if os.environ.get("TLSLAB_INJECT") == "outage":
        from tlslab_probe import recovery

        _finishers.append(recovery.install())
    # Each watcher is a module of `watch`, and is off in a timed run.
    for name in os.environ.get("TLSLAB_WATCH", "").split():
        watcher = getattr(__import__("tlslab_probe.watch." + name).watch, name)
        finish = watcher.install()
        if finish:
            _finishers.append(finish)
