"""Starts the probe's parts, and lets them finish however the process ends."""

import atexit
import os
import signal
import sys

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
    procfs,
    service,
)
from tlslab_probe.events import emit, text

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

MAX_STACKS = 50

_finishers = []  # type: list[Any]
_exit = os._exit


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
        traceback = traceback.tb_next  # the launcher's frames are not the user's business
    if hasattr(value, "__traceback__"):
        value.__traceback__ = traceback
    return original(kind, value, traceback)


def _asked(*_):
    # type: (*Any) -> None
    if not service.has_reached(service.STOPPING):
        _timed_out()
    try:
        _finish()  # now, since a service that is stopped by a signal runs no exit handlers
    finally:
        signal.signal(signal.SIGURG, signal.SIG_IGN)


def _timed_out():
    # type: () -> None
    """The runner's last question before it ends the process: where is everything waiting?"""
    try:
        from tlslab_probe.watch import units

        found = units.stacks(MAX_STACKS)
        emit("stacks", stacks=[one["stack"] for one in found], owners=[one["whose"] for one in found])
    finally:
        _exit_at_once(_exit, (124,), {})


def start():
    # type: () -> None
    address_space = procfs.address_space(procfs.stat("/proc/self"))
    emit("start", python=sys.version.split()[0], folder=text(frames.FOLDER), address_space=address_space)
    hooks.install()
    failures.install()
    clients.install()
    futures.install()
    outside.install()
    classes.install()
    costs.install()
    service.install()
    _finishers.extend([classes.report_versions, outside.check_open_sockets, futures.finish, attempts.report])
    atexit.register(_finish)
    hooks.wrap(os, "_exit", _exit_at_once)
    hooks.wrap(sys, "excepthook", _uncaught)
    signal.signal(signal.SIGURG, _asked)
    if sys.version_info[0] > 2:
        import faulthandler

        faulthandler.enable(2)
    # Close observation: each watcher is a module of this package, and is off in a timed run.
    for name in os.environ.get("TLSLAB_WATCH", "").split():
        watcher = getattr(__import__("tlslab_probe.watch." + name).watch, name)
        finish = watcher.install()
        if finish:
            _finishers.append(finish)
