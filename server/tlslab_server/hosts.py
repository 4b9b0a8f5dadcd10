"""What every host but the lab's own answers: the first route that fits, or else 200 and a JSON body."""

import base64
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from aiohttp import web

from tlslab_server.echo import read_body
from tlslab_server.gate import BRIEF_SECONDS
from tlslab_server.pacing import delay, send_paced
from tlslab_server.replay import Recording, Target
from tlslab_server.targets import host_of, port_of
from tlslab_server.transcript import STAND_IN

_WITHOUT_BODY = (204, 205, 304)
_LEAST_RECORDED_DELAY = 0.05
"""In a shorter wait, the probe may not see where a client blocks."""


def _fits(pattern: str, text: str) -> bool:
    """Match a pattern in which only * is special."""
    return fnmatchcase(text, pattern.replace("[", "[[]").replace("?", "[?]"))


@dataclass(frozen=True)
class Route:
    """One entry of a routes file, which the runner has checked."""

    host: str = "*"
    path: str = "*"
    method: str | None = None
    query: Mapping[str, str] | None = None
    times: int | None = None
    status: int = 200
    headers: Mapping[str, Sequence[str]] | None = None
    body: Any = None
    body_base64: str | None = None
    delay: float | None = None
    chunks: Sequence[str] | None = None
    interval: float | None = None
    gzip: bool = False
    recorded: str | None = None
    """The path and the query of the recorded request that it answered."""

    @property
    def target(self) -> Target:
        name, _, port = self.host.partition(":")
        return Target.of(self.method or "GET", name, int(port or 443), self.recorded or "")

    def is_of(self, host: str, port: int | None) -> bool:
        name, _, own_port = self.host.partition(":")
        return _fits(name, host) and (not own_port or int(own_port) == port)

    def fits(self, request: web.BaseRequest) -> bool:
        return (
            self.method in (None, request.method)
            and self.is_of(host_of(request), port_of(request))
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
        return self.route.delay != 0 or bool(self.route.recorded or self.route.chunks)

    def is_brief(self, _: web.BaseRequest) -> bool:
        return bool(self.route.recorded) and self.delay < BRIEF_SECONDS

    def name_of(self, request: web.BaseRequest) -> str:
        """Name a request by its route's path, since its own may hold an id or a token."""
        return f"{request.method} {host_of(request)[:100]}{'' if self.route.path == '*' else self.route.path}"

    async def answer(self, request: web.BaseRequest) -> web.StreamResponse:
        await delay(request, self.delay)
        await read_body(request, keep=0)
        route = self.route
        body, kind = route.content(request)
        headers = [(name, value) for name, values in (route.headers or {}).items() for value in values]
        if route.chunks and route.status not in _WITHOUT_BODY:
            stream = web.StreamResponse(status=route.status, headers=headers)
            return await send_paced(request, stream, route.chunks, route.interval)
        response = web.Response(status=route.status, headers=headers)
        if route.status not in _WITHOUT_BODY and "Content-Length" not in response.headers:
            response.body = body
            response.headers.setdefault("Content-Type", kind)
            if route.gzip and "gzip" in request.headers.get("Accept-Encoding", ""):
                response.enable_compression(web.ContentCoding.gzip)
        return response


class RouteTable:
    """The routes of one file. Many runs share it."""

    def __init__(self, entries: Sequence[Mapping[str, Any]] = ()) -> None:
        self.routes = [Route(**entry) for entry in entries]
        self.written = [number for number, route in enumerate(self.routes) if not route.recorded]
        self.recording = Recording((n, route.target) for n, route in enumerate(self.routes) if route.recorded)


class Hosts:
    def __init__(self, table: RouteTable, delay: float) -> None:
        self._table = table
        self._delay = delay
        self.uses: Counter[int] = Counter()
        self.unrouted = 0
        """Requests that fitted none of the entries."""

    def route_for(self, request: web.BaseRequest) -> ChosenRoute:
        number = self._choose(request)
        if number is None:
            self.unrouted += 1
            request[STAND_IN] = True
            return ChosenRoute(Route(), self._delay)
        self.uses[number] += 1
        route = self._table.routes[number]
        if route.delay is None:
            return ChosenRoute(route, self._delay)
        return ChosenRoute(route, max(route.delay, _LEAST_RECORDED_DELAY if route.recorded else 0))

    def is_tls_proxy(self, name: str, port: int) -> bool:
        """Check for a route with the method CONNECT, which says that a proxy takes TLS."""
        routes = (self._table.routes[number] for number in self._table.written)
        return any(route.method == "CONNECT" and route.is_of(name, port) for route in routes)

    def _choose(self, request: web.BaseRequest) -> int | None:
        """Return the first written route that fits, or else the next recorded one. The last repeats."""
        for number in self._table.written:
            route = self._table.routes[number]
            if self.uses[number] != route.times and route.fits(request):
                return number
        asked = Target.of(request.method, host_of(request), port_of(request), request.rel_url.raw_path_qs)
        answers = self._table.recording.answers_to(asked)
        return next((one for one in answers if not self.uses[one]), answers[-1]) if answers else None
