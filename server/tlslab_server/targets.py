"""The host and the port that a request is meant for."""

from aiohttp import web
from aiohttp.http import RawRequestMessage
from multidict import CIMultiDictProxy

PORT = web.RequestKey("port", int)
"""Set on a request that came through a proxy, whose own port is another."""
_FOR_THE_PROXY = ("Proxy-Authorization", "Proxy-Connection")


def local_port_of(request: web.BaseRequest) -> int | None:
    """Return the server's port that the request came to."""
    address = request.transport and request.transport.get_extra_info("sockname")
    return address[1] if address else None


def port_of(request: web.BaseRequest) -> int | None:
    return request.get(PORT) or local_port_of(request)


def host_of(request: web.BaseRequest) -> str:
    """Return the name in the Host header, without the port."""
    host = request.headers.get("Host", "").lower()
    return host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0].rstrip(".")


def forwarded(message: RawRequestMessage) -> RawRequestMessage:
    """Return a request with a whole URL as a proxy would pass it on."""
    headers, url = message.headers.copy(), message.url.relative()
    headers.setdefault("Host", message.url.raw_authority.rpartition("@")[2])
    for name in _FOR_THE_PROXY:
        headers.popall(name, None)
    return message._replace(path=url.raw_path_qs or "/", url=url, headers=CIMultiDictProxy(headers))
