"""SOCKET_CLASS=1: the class of each request's socket."""

import itertools

from tlslab_probe import hooks
from tlslab_probe.classes import HTTP_CLIENTS
from tlslab_probe.events import emit, qualified
from tlslab_probe.type_names import Any  # noqa: F401

_numbers = itertools.count(1)


def _response(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    if not kwargs.get("buffering") or hasattr(str, "decode"):  # urllib3 tries Python 2's call first
        line = "request %d: %s" % (next(_numbers), qualified(args[0].sock.__class__))
        emit("line", section="socket classes", text=line)
    return original(*args, **kwargs)


def install():
    # type: () -> None
    for name in HTTP_CLIENTS:
        hooks.wrap_method(name, "HTTPConnection", "getresponse", _response)
