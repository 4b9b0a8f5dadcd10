"""Watches how a client chooses to reach a host: through a proxy, or over HTTP/2."""

import os
import sys

from tlslab_probe import frames, lab_server
from tlslab_probe.events import emit, loaded, text
from tlslab_probe.hooks import URLLIB3, after_import, wrap, wrap_method
from tlslab_probe.type_names import Any  # noqa: F401

LAB_PROXY = ("server.tlslab.test", 3128)

_announced = set()  # type: set[tuple[str, int]]
_asked = set()  # type: set[str]


def _tell_the_server(notice):
    # type: (str) -> None
    """Send what the wire does not show, and wait until the lab's network has heard it."""
    connection = loaded("_socket", "socket")()  # gevent and eventlet leave this class alone
    try:
        connection.settimeout(30)
        connection.connect(LAB_PROXY)
        connection.sendall(("TLSLAB %s\n" % notice).encode("ascii"))
        connection.recv(1)
    finally:
        connection.close()


def _announce(scheme, host, port):
    # type: (Any, Any, Any) -> None
    """Say that a host is a proxy, before the client greets it in TLS."""
    host = text(host).lower().rstrip(".")
    is_new = text(scheme) == "https" and port not in (None, 443) and (host, port) not in _announced
    if is_new and lab_server.stands_in_for(host):
        _tell_the_server("proxy %s %d" % (host, port))
        _announced.add((host, port))  # only now, or another thread's hello could come first


def _of_closed_response(args, kwargs):
    # type: (Any, Any) -> None
    """Say that httpcore has given up a stream. It sends no reset, so the call would seem to wait on."""
    connection, number = args[0], kwargs.get("stream_id") or args[1]
    if not connection._h2_state.streams[number].closed:
        port = connection._network_stream.get_extra_info("client_addr")[1]
        _tell_the_server("left %d %d" % (number, port))


def _before(look):
    # type: (Any) -> Any
    """Return a wrapper that first shows the call's arguments to `look`."""

    def looking(original, args, kwargs):
        # type: (Any, Any, Any) -> Any
        try:
            look(args, kwargs)
        except Exception:
            pass  # a library of an unforeseen shape, or a port at which nothing listens
        return original(*args, **kwargs)

    return looking


def _of_urllib3(args, _):
    # type: (Any, Any) -> None
    proxy = args[0].proxy
    if proxy:
        _announce(proxy.scheme, proxy.host, proxy.port)


def _of_httpcore(args, kwargs):
    # type: (Any, Any) -> None
    proxy = kwargs.get("proxy_origin") or args[1]
    _announce(proxy.scheme, proxy.host, proxy.port)


def _of_aiohttp(args, _):
    # type: (Any, Any) -> None
    proxy = args[1].proxy
    _announce(proxy.scheme, proxy.raw_host, proxy.port)


def _asks_for_http2(how, callers):
    # type: (str, list[Any]) -> None
    if how not in _asked:
        _asked.add(how)
        emit("asks-http2", how=how, stack=frames.describe(callers))


def _of_httpx(_, kwargs):
    # type: (Any, Any) -> None
    if kwargs.get("http2"):
        _asks_for_http2("http2=True", frames.positions(sys._getframe()))


def _of_alpn(args, _):
    # type: (Any, Any) -> None
    """Note an offer that the user's own line makes. Some libraries make one for every connection."""
    if isinstance(args[1], (list, tuple)) and "h2" in map(text, args[1]):
        callers = frames.positions(sys._getframe())
        if [frames.owner(at[0]) for at in frames.visible(callers)][-1:] == ["script"]:
            _asks_for_http2("ALPN", callers)


def _of_injection(*_):
    # type: (*Any) -> None
    _asks_for_http2("urllib3.http2", frames.positions(sys._getframe()))


def install():
    # type: () -> None
    for name in URLLIB3:
        wrap_method(name + ".connectionpool", "HTTPSConnectionPool", "_new_conn", _before(_of_urllib3))
    for name in ("httpcore", "httpcore2"):
        for module, prefix in (("._sync.http_proxy", ""), ("._async.http_proxy", "Async")):
            for kind in ("TunnelHTTPConnection", "ForwardHTTPConnection"):
                wrap_method(name + module, prefix + kind, "__init__", _before(_of_httpcore))
        if "TLSLAB_CLOCK" in os.environ:  # a deadline is measured by when the server sees the client leave
            for module, prefix in (("._sync.http2", ""), ("._async.http2", "Async")):
                kind = prefix + "HTTP2Connection"
                wrap_method(name + module, kind, "_response_closed", _before(_of_closed_response))
    wrap_method("aiohttp.connector", "TCPConnector", "_create_proxy_connection", _before(_of_aiohttp))
    for name in ("httpx", "httpx2"):
        for kind in ("Client", "AsyncClient", "HTTPTransport", "AsyncHTTPTransport"):
            wrap_method(name, kind, "__init__", _before(_of_httpx))
    wrap_method("ssl", "SSLContext", "set_alpn_protocols", _before(_of_alpn))
    wrap_method("OpenSSL.SSL", "Context", "set_alpn_protos", _before(_of_alpn))
    after_import("urllib3.http2", lambda module: wrap(module, "inject_into_urllib3", _before(_of_injection)))
