"""Reports exceptions, and watches for those that end a greenlet, a thread or a child process."""

import sys

from tlslab_probe import chains, client_state, distributions, frames, shared, waiting
from tlslab_probe.chains import WAYS_TO_STOP, summary
from tlslab_probe.events import emit
from tlslab_probe.hooks import after_import, wrap, wrap_method
from tlslab_probe.type_names import Any  # noqa: F401

__all__ = ["WAYS_TO_STOP", "summary"]

MAX_REPORTED = 20  # of each source

before_first_request = []  # type: list[Any]
swallowed = None  # type: Any  # the watcher of caught exceptions, in a closely observed run
_reported = {}  # type: dict[str, int]
_detailed = {}  # type: dict[str, set[Any]]


def details(source, value, traceback, callers=()):
    # type: (str, Any, Any, Any) -> dict[str, Any]
    """Return what led to an exception, as keys of its event. One that only repeats another gets none."""
    try:
        known = _detailed.setdefault(source, set())
        key = id(type(value)), frames.identity(frames.of_traceback(traceback))
        if key in known or len(known) >= MAX_REPORTED:
            return {}
        known.add(key)
        distributions.report()
        path, chain = frames.steps(traceback), chains.links(value)
        found = chains.describe(value, [(frame, frame.f_lineno or 0) for frame in callers] + path, chain)
        found["cancelled"] = client_state.cancelled(path)
        if source == "request":  # a library that wraps a client may keep a loop of its own
            found["other_loop"] = client_state.other_loop(value, path)
        if swallowed:
            found["swallowed"] = swallowed.before(path, [value] + [error for _, error in chain])
        return dict((name, each) for name, each in found.items() if each)
    except Exception:
        return {}  # an exception of an unforeseen shape is still reported


def send(source, error, stack, more):
    # type: (str, str, list[Any], dict[str, Any]) -> None
    _reported[source] = _reported.get(source, 0) + 1
    if source == "script" or _reported[source] <= MAX_REPORTED:
        emit("error", source=source, text=error, stack=frames.describe(stack), **more)


def report(source, kind, value, traceback, callers=()):
    # type: (str, Any, Any, Any, Any) -> None
    """Report an exception. `callers` are the frames above its traceback, the outermost first."""
    if getattr(kind, "__name__", None) not in WAYS_TO_STOP:
        shared.failed(value, traceback)
        waiting.note_if_timeout(value, traceback)
        above = [(frame.f_code, frame.f_lineno or 0) for frame in callers]
        stack = frames.with_origin(above + frames.of_traceback(traceback))
        send(source, summary(kind, value), stack, details(source, value, traceback, callers))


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
