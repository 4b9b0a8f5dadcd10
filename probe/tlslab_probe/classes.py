"""Reports the classes in use on the live connection, and the versions of OpenSSL."""

import sys

from tlslab_probe.events import emit, loaded, qualified, text
from tlslab_probe.hooks import URLLIB3, after_import, wrap, wrap_method
from tlslab_probe.type_names import Any  # noqa: F401

HTTP_CLIENTS = ("httplib", "http.client", "eventlet.green.http.client")

_classes = dict.fromkeys(("socket", "ssl_context", "pyopenssl_connection", "poll"))  # type: dict[str, Any]
_reported = set()  # type: set[str]
on_socket = []  # type: list[Any]  # each is called with a new socket, and the context that made it


def _saw(**things):
    # type: (**Any) -> None
    things["poll"] = loaded("select", "poll")
    names = dict((key, qualified(thing)) for key, thing in things.items())
    if any(_classes[key] != name for key, name in names.items()):
        _classes.update(names)
        emit("classes", classes=_classes)


def _saw_socket(sock, context=None):
    # type: (Any, Any) -> None
    for callback in on_socket:
        callback(sock, context)
    connection = getattr(sock, "connection", None)  # only urllib3's pyOpenSSL wrapper has one
    _saw(socket=sock.__class__, pyopenssl_connection=connection and connection.__class__)


def _once(kind, **fields):
    # type: (str, **Any) -> None
    if kind not in _reported:
        _reported.add(kind)
        emit(kind, **fields)


def _wrap_socket(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    if kwargs.get("server_side"):
        return original(*args, **kwargs)
    context = args[0]
    _saw(ssl_context=context.__class__)
    if context.verify_mode == 0:
        _once("unverified")
    sock = original(*args, **kwargs)
    _saw_socket(sock, context)
    return sock


def _send(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    """Note the socket for plain HTTP, and TLS that is set up without an SSLContext."""
    try:
        return original(*args, **kwargs)
    finally:
        if not _classes["ssl_context"] and args[0].sock is not None:
            _saw_socket(args[0].sock)


def _handshake(original, args, kwargs):
    # type: (Any, Any, Any) -> Any
    """Note the classes for a script that uses pyOpenSSL directly."""
    if not _classes["socket"]:
        sock = getattr(args[0], "_socket", None)
        _saw(socket=sock.__class__, pyopenssl_connection=loaded("OpenSSL.SSL", "Connection"))
    return original(*args, **kwargs)


def _watch_ssl(module):
    # type: (Any) -> None
    context = getattr(module, "SSLContext", None)
    for method in ("wrap_socket", "wrap_bio"):
        if method in getattr(context, "__dict__", ()):
            wrap(context, method, _wrap_socket)
    if hasattr(module, "OPENSSL_VERSION"):
        _once("openssl", version=module.OPENSSL_VERSION)


def _watch_pyopenssl(module):
    # type: (Any) -> None
    wrap(module.Connection, "do_handshake", _handshake)
    version = getattr(module, "OpenSSL_version", None) or module.SSLeay_version
    _once("cryptography-openssl", version=text(version(0)))


def report_versions():
    # type: () -> None
    """Report the versions not yet seen. This runs at exit, when imports no longer matter."""
    rust = loaded("cryptography.hazmat.bindings._rust", "openssl")
    if hasattr(rust, "openssl_version_text"):
        _once("cryptography-openssl", version=text(rust.openssl_version_text()))
    if "openssl" in _reported:
        return
    try:
        native = __import__("_ssl")
    except ImportError:
        return
    if hasattr(native, "OPENSSL_VERSION"):
        _once("openssl", version=native.OPENSSL_VERSION)
    elif sys.version_info[0] == 2:  # 2.6 does not say, so ask the library that it has loaded
        import ctypes

        version = ctypes.CDLL(native.__file__).SSLeay_version
        version.restype = ctypes.c_char_p
        _once("openssl", version=text(version(0)))


def install():
    # type: () -> None
    after_import("ssl", _watch_ssl)
    after_import("gevent.ssl", _watch_ssl)
    after_import("OpenSSL.SSL", _watch_pyopenssl)
    for name in URLLIB3:
        wrap_method(name + ".contrib.pyopenssl", "PyOpenSSLContext", "wrap_socket", _wrap_socket)
    for name in HTTP_CLIENTS:
        wrap_method(name, "HTTPConnection", "send", _send)
