"""Tells the lab's server from every other address."""

import os

from tlslab_probe.type_names import Any  # noqa: F401


def _host_and_port(url):
    # type: (str) -> tuple[str, str]
    authority = url.partition("://")[2].partition("/")[0].partition("?")[0]
    address = authority.rpartition("@")[2]
    host, colon, port = address.rpartition(":")
    return (host.strip("[]"), port) if colon and "]" not in port else (address.strip("[]"), "")


_URLS = tuple(os.environ.get(name, "none") + "/" for name in ("TLSLAB_URL", "TLSLAB_HTTP_URL"))
_ADDRESSES = [_host_and_port(url) for url in _URLS]
_NAME = _ADDRESSES[0][0]
_PORTS = [port for _, port in _ADDRESSES if port]
_IS_EVERY_HOST = os.environ.get("TLSLAB_NETWORK") == "lab"


def is_loopback(host):
    # type: (str) -> bool
    return host in ("", "localhost", "::1", "::", "0.0.0.0") or host.startswith(("127.", "::ffff:127."))


def stands_in_for(host):
    # type: (str) -> bool
    """Check for another host than the server's own, whose name leads to the server."""
    return _IS_EVERY_HOST and host != _NAME and not is_loopback(host)


def is_usual_port(port):
    # type: (int) -> bool
    """Check for a port at which the server always listens."""
    return port in (80, 443, 3128, 8080, 8443) or str(port) in _PORTS


def is_at(host, port):
    # type: (str, Any) -> bool
    """Check for the server's address. In a container's network, no other host has its ports."""
    if _IS_EVERY_HOST and not is_loopback(host):
        return True
    return str(port) in _PORTS and (host == _NAME or is_loopback(host) == is_loopback(_NAME))


def serves(url):
    # type: (str) -> bool
    return url.startswith(_URLS) or is_at(*_host_and_port(url))
