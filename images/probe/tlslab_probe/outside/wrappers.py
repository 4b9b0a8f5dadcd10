"""Makes the audit events that `outside` needs on Pythons before 3.8, which have none."""

import os
import sys

from tlslab_probe.hooks import after_import, wrap
from tlslab_probe.outside import WRITING, audit
from tlslab_probe.proxies import Proxy

MYPY = False
if MYPY:
    from typing import Any  # noqa: F401

SOCKET_EVENTS = {
    "bind": "socket.bind",
    "connect": "socket.connect",
    "connect_ex": "socket.connect",
    "sendto": "socket.sendto",
}


def _replace(module, name, tell):
    # type: (Any, str, Any) -> None
    """Have each call of a module's function go to `tell` first."""

    def audited(original, args, kwargs):
        # type: (Any, Any, Any) -> Any
        try:
            tell(*args, **kwargs)
        except Exception:
            pass  # arguments that the call itself is about to refuse
        return original(*args, **kwargs)

    original = getattr(module, name, None)
    if original is not None and not isinstance(original, Proxy):
        wrap(module, name, audited)
        for abilities in ("supports_dir_fd", "supports_follow_symlinks"):
            if original in getattr(os, abilities, ()):
                getattr(os, abilities).add(getattr(module, name))


def _telling(event):
    # type: (str) -> Any
    return lambda *args, **_: audit(event, args)


def _open(file, mode="r", *_, **__):
    # type: (Any, str, *Any, **Any) -> None
    if mode.strip("rbtU"):
        audit("open", (file, mode, WRITING))


def _os_open(path, flags, *_, **__):
    # type: (Any, int, *Any, **Any) -> None
    audit("open", (path, None, flags))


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
    """Python 2 gives each socket a `sendto` of its own."""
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


def _watch_locks(module):
    # type: (Any) -> None
    for name in ("flock", "lockf"):
        _replace(module, name, _telling("fcntl." + name))


def install():
    # type: () -> None
    _replace(sys.modules["builtins" if sys.version_info[0] > 2 else "__builtin__"], "open", _open)
    after_import("io", lambda module: _replace(module, "open", _open))
    _replace(os, "open", _os_open)
    for name in ("mkdir", "rename", "link", "symlink"):
        _replace(os, name, _telling("os." + name))
    _replace(os, "replace", _telling("os.rename"))
    after_import("fcntl", _watch_locks)
    after_import("sqlite3", lambda module: _replace(module, "connect", _telling("sqlite3.connect")))
    after_import("socket", _watch_sockets)
    after_import("gevent.socket", _watch_sockets)
