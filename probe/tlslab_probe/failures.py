"""Reports exceptions, and watches for those that end a greenlet, a thread or a child process."""

import sys

from tlslab_probe import frames, shared, waiting
from tlslab_probe.events import emit, qualified, text
from tlslab_probe.hooks import after_import, wrap, wrap_method
from tlslab_probe.type_names import Any  # noqa: F401

WAYS_TO_STOP = ("GreenletExit", "SystemExit", "KeyboardInterrupt", "GeneratorExit", "CancelledError")
MAX_REPORTED = 20  # of each source

before_first_request = []  # type: list[Any]
_reported = {}  # type: dict[str, int]


def summary(kind, value):
    # type: (Any, Any) -> str
    message = text(value)
    return "%s: %s" % (qualified(kind), message) if message else "%s" % qualified(kind)


def send(source, error, stack):
    # type: (str, str, list[Any]) -> None
    _reported[source] = _reported.get(source, 0) + 1
    if source == "script" or _reported[source] <= MAX_REPORTED:
        emit("error", source=source, text=error, stack=frames.describe(stack))


def report(source, kind, value, traceback, callers=()):
    # type: (str, Any, Any, Any, Any) -> None
    if getattr(kind, "__name__", None) not in WAYS_TO_STOP:
        shared.failed(value, traceback)
        waiting.note_if_timeout(value, traceback)
        stack = frames.with_origin(list(callers) + frames.of_traceback(traceback))
        send(source, summary(kind, value), stack)


def _gevent_error(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    if len(args) == 5:
        report("greenlet", *args[2:])
    return original(*args, **kwargs)


def _reporting(source):
    # type: (str) -> Any
    def run(original, args, kwargs):
        # type: (Any, Any, Any) -> Any
        try:
            return original(*args, **kwargs)
        except Exception:
            report(source, *sys.exc_info())
            raise

    return run


def _thread_error(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    report("thread", *(tuple(args[0])[:3] if args else sys.exc_info()))
    return original(*args, **kwargs)


def _watch_threads(threading):
    # type: (Any) -> None
    # Before Python 3.8 there is no hook, but a dying thread formats its exception with this.
    wrap(threading, "excepthook" if hasattr(threading, "excepthook") else "_format_exc", _thread_error)


def install():
    # type: () -> None
    wrap_method("gevent.hub", "Hub", "handle_error", _gevent_error)
    wrap_method("eventlet.greenthread", "GreenThread", "main", _reporting("greenlet"))
    after_import("threading", _watch_threads)
    for name in ("BaseProcess", "Process"):
        wrap_method("multiprocessing.process", name, "run", _reporting("process"))
