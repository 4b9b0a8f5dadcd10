"""TRACE=1: the path from the script down to the first read of a response."""

import sys

from tlslab_probe import frames, hooks
from tlslab_probe.classes import HTTP_CLIENTS
from tlslab_probe.events import emit, text
from tlslab_probe.type_names import Any  # noqa: F401

NATIVE_READS = ("read", "recv", "recv_into", "SSL_read")

_armed = [True]


def _profile(frame, event, function):
    # type: (Any, str, Any) -> None
    if event == "c_call" and function.__name__ in NATIVE_READS:
        sys.setprofile(None)
        for step in frames.describe(frames.with_origin(frames.positions(frame))):
            emit("line", section="trace", text="%(file)s:%(line)d in %(function)s" % step)
        emit("line", section="trace", text="%s (native)" % text(function.__name__))


def _response(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    if _armed:
        _armed.pop()
        sys.setprofile(_profile)
    return original(*args, **kwargs)


def install():
    # type: () -> None
    for name in HTTP_CLIENTS:
        hooks.wrap_method(name, "HTTPResponse", "begin", _response)
