"""Makes the audit events that `outside` needs on Pythons before 3.8, which have none."""

import sys

from tlslab_probe.hooks import after_import, wrap
from tlslab_probe.outside.hook import audit
from tlslab_probe.type_names import Any  # noqa: F401

SOCKET_EVENTS = {
    "bind": "socket.bind",
    "connect": "socket.connect",
    "connect_ex": "socket.connect",
    "sendto": "socket.sendto",
}


def _socket_method(event):
    # type: (str) -> Any
    def method(original, args, kwargs):
        # type: (Any, Any, Any) -> Any
        audit(event, (None, args[-1]))
        return original(*args, **kwargs)

    return method


_METHODS = dict((name, _socket_method(event)) for name, event in SOCKET_EVENTS.items())


def _python2_socket(original, args, kwargs):
    # type: (Any, Any, Any) -> None
    """Wrap the `sendto` that Python 2 gives to each socket object."""
    original(*args, **kwargs)
    if getattr(args[0]._sock, "type", None) == sys.modules["_socket"].SOCK_DGRAM:
        wrap(args[0], "sendto", _METHODS["sendto"])


def _watch_sockets(module):
    # type: (Any) -> None
    kind = module.socket
    if not hasattr(kind, "bind"):  # gevent passes it on in __getattr__
        kind.bind = lambda self, address: self._sock.bind(address)
    for name, method in _METHODS.items():
        if callable(getattr(kind, name)):
            wrap(kind, name, method)
        else:
            wrap(kind, "__init__", _python2_socket)


def install():
    # type: () -> None
    after_import("socket", _watch_sockets)
    after_import("gevent.socket", _watch_sockets)
