"""What every host but the lab's own answers: the first route that fits, or else 200 and a JSON body."""

import asyncio
import base64
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from aiohttp import web

from tlslab_server.echo import read_body
from tlslab_server.site import host_of

_WITHOUT_BODY = (204, 205, 304)


def port_of(request: web.BaseRequest) -> int | None:
    """Return the server's port that the request came to."""
    address = request.transport and request.transport.get_extra_info("sockname")
    return address[1] if address else None


def _fits(pattern: str, text: str) -> bool:
    """Match a pattern in which only * is special."""
    return fnmatchcase(text, pattern.replace("[", "[[]").replace("?", "[?]"))


@dataclass
class Route:
    """One entry of a routes file, which the runner has checked."""

    host: str = "*"
    path: str = "*"
    method: str | None = None
    query: Mapping[str, str] | None = None
    times: int | None = None
    """How many more requests it answers."""
    status: int = 200
    headers: Mapping[str, Sequence[str]] | None = None
    body: Any = None
    body_base64: str | None = None
    delay: float | None = None

    def fits(self, request: web.BaseRequest) -> bool:
        name, _, port = self.host.partition(":")
        return (
            self.times != 0
            and self.method in (None, request.method)
            and _fits(name, host_of(request))
            and (not port or int(port) == port_of(request))
            and any(_fits(self.path, path) for path in (request.path, request.rel_url.raw_path))
            and all(
                any(_fits(pattern, value) for value in request.query.getall(key, ()))
                for key, pattern in (self.query or {}).items()
            )
        )

    def content(self, request: web.BaseRequest) -> tuple[bytes, str]:
        """Return the body, and the type that it has unless the route gives one."""
        if self.body_base64 is not None:
            return base64.b64decode(self.body_base64), "application/octet-stream"
        if isinstance(self.body, str):
            return self.body.encode(), "text/plain; charset=utf-8"
        host = host_of(request)
        plain = {"ok": self.status < 400, "method": request.method, "host": host, "path": request.path}
        return json.dumps(plain if self.body is None else self.body).encode(), "application/json"


@dataclass(frozen=True)
class ChosenRoute:
    """The route that one request was given."""

    route: Route
    delay: float

    def is_delayed(self, _: web.BaseRequest) -> bool:
        return self.route.delay != 0

    def name_of(self, request: web.BaseRequest) -> str:
        """Name a request by its route's path, since its own may hold an id or a token."""
        return f"{request.method} {host_of(request)[:100]}{'' if self.route.path == '*' else self.route.path}"

    async def answer(self, request: web.BaseRequest) -> web.StreamResponse:
        if request.method == "CONNECT":
            raise web.HTTPNotImplemented(text="tlslab is not a proxy\n")
        await asyncio.sleep(self.delay)
        await read_body(request, keep=0)
        route = self.route
        body, kind = route.content(request)
        headers = [(name, value) for name, values in (route.headers or {}).items() for value in values]
        response = web.Response(status=route.status, headers=headers)
        if route.status not in _WITHOUT_BODY and "Content-Length" not in response.headers:
            response.body = body
            response.headers.setdefault("Content-Type", kind)
        return response


class Hosts:
    def __init__(self, entries: Sequence[Mapping[str, Any]], delay: float) -> None:
        self._routes = [*(Route(**entry) for entry in entries), Route()]
        self._delay = delay
        self.unrouted = 0
        """Requests that fitted none of the entries."""

    def route_for(self, request: web.BaseRequest) -> ChosenRoute:
        route = next(route for route in self._routes if route.fits(request))
        if route is self._routes[-1]:
            self.unrouted += 1
        if route.times:
            route.times -= 1
        return ChosenRoute(route, self._delay if route.delay is None else route.delay)
