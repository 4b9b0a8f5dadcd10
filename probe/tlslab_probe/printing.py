"""Makes the output of two runs comparable: tells which lines are a library's log, and keeps lines whole."""

import sys

from tlslab_probe import attempts, frames, service
from tlslab_probe.events import emit, text
from tlslab_probe.hooks import wrap_method
from tlslab_probe.type_names import Any  # noqa: F401

MAX_MESSAGES = 300
_SHORTEST_FORMAT = 12  # one such as "%s" would fit every line

_reported = set()  # type: set[str]


def _report(record):
    # type: (Any) -> None
    if len(_reported) >= MAX_MESSAGES or (frames.place(record.pathname) or ("", ""))[0] == "script":
        return
    is_format = bool(record.args) and len(text(record.msg)) >= _SHORTEST_FORMAT
    message = text(record.msg if is_format else record.getMessage())
    if message not in _reported:
        _reported.add(message)
        # Before the first request it is advice on the set-up, whatever its level.
        is_error = record.levelno >= service.ERROR and attempts.has_begun()
        emit("library-log", text=message, is_format=is_format, is_error=is_error)


def _handle(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    try:
        _report(args[1])
    except Exception:
        pass  # a message that cannot be formatted is for logging to complain of
    return original(*args, **kwargs)


def install():
    # type: () -> None
    wrap_method("logging", "Logger", "callHandlers", _handle)
    # Unbuffered, `print` writes its text and its line's end apart, and threads' lines run together.
    stdout = sys.stdout  # type: Any
    if getattr(stdout, "write_through", False):
        stdout.reconfigure(line_buffering=True, write_through=False)
