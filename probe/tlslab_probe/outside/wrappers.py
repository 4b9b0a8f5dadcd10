"""Makes the audit events that `outside` needs on Pythons before 3.8, which have none."""

import sys

from tlslab_probe.hooks import after_import, wrap
from tlslab_probe.outside.hook import audit
from tlslab_probe.type_names import Any  # noqa: F401


def _bind(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    audit("socket.bind", (None, args[-1]))
    return original(*args, **kwargs)


def _contact(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    audit("socket.connect", (args[0], args[-1]))
    return original(*args, **kwargs)


def _send(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    audit("socket.sendto", (None, args[-1]))
    return original(*args, **kwargs)


def _python2_socket(original, args, kwargs):
    # type: (Any, Any, Any) -> None
    """Wrap the `sendto` that Python 2 gives to each socket object."""
    original(*args, **kwargs)
    if getattr(args[0]._sock, "type", None) == sys.modules["_socket"].SOCK_DGRAM:
        wrap(args[0], "sendto", _send)


def _watch_sockets(module):
    # type: (Any) -> None
    kind = module.socket
    if not hasattr(kind, "bind"):  # gevent passes it on in __getattr__
        kind.bind = lambda self, address: self._sock.bind(address)
    for name in ("bind", "connect", "connect_ex", "sendto"):
        if callable(getattr(kind, name)):
            wrap(kind, name, {"bind": _bind, "sendto": _send}.get(name, _contact))
        else:
            wrap(kind, "__init__", _python2_socket)


def install():
    # type: () -> None
    after_import("socket", _watch_sockets)
    after_import("gevent.socket", _watch_sockets)
