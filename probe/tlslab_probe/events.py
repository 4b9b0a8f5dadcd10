"""Appends events to a file as JSON lines, each at once, so that a crash or a fork loses none."""

import json
import os
import sys
import time

from tlslab_probe.type_names import Any  # noqa: F401

PATH = os.environ.get("TLSLAB_EVENTS")
MAX_TEXT = 2000

# Taken now, before gevent or eventlet replaces any of them.
_open, _write, _close = os.open, os.write, os.close
get_ident = __import__("_thread" if sys.version_info[0] > 2 else "thread").get_ident
wall_clock = getattr(time, "perf_counter", time.time)
cpu_clock = getattr(time, "process_time", None) or getattr(time, "clock")  # type: Any  # noqa: B009
thread_clock = getattr(time, "thread_time", cpu_clock)  # type: Any


def emit(kind, **fields):
    # type: (str, **Any) -> None
    if PATH:
        fields.update(kind=kind, pid=os.getpid())
        line = (json.dumps(fields) + "\n").encode("ascii")
        try:
            descriptor = _open(PATH, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 384)
            try:
                _write(descriptor, line)
            finally:
                _close(descriptor)
        except OSError:
            pass  # out of descriptors, or rights were dropped: the script must not notice


def _represented(value):
    # type: (Any) -> str
    try:
        return repr(value)
    except Exception:
        return "<it cannot be shown>"


def text(value):
    # type: (Any) -> str
    """Return any value as text that JSON can carry."""
    try:
        shown = value if isinstance(value, bytes) else "%s" % (value,)  # type: Any
    except Exception:
        shown = _represented(value)
    if not isinstance(shown, bytes):
        shown = shown.encode("utf-8", "replace")
    return shown[:MAX_TEXT].decode("utf-8", "replace")  # type: ignore[no-any-return]


def qualified(thing):
    # type: (Any) -> str | None
    """Return a class's or function's dotted name."""
    if thing is None:
        return None
    name = getattr(thing, "__name__", None) or thing.__class__.__name__
    module = getattr(thing, "__module__", None)
    return text(name if module in (None, "builtins", "exceptions") else "%s.%s" % (module, name))


def loaded(module, name):
    # type: (str, str) -> Any
    """Return an attribute of a module that the script has imported, else None."""
    return getattr(sys.modules.get(module), "__dict__", {}).get(name)


def running_loop():
    # type: () -> Any
    get = loaded("asyncio.events", "_get_running_loop")
    return get() if get else None
