"""The requests of one client in full, so that two of its runs can be compared. They may hold secrets."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from aiohttp import hdrs, web

MAX_REQUESTS = 20_000
MAX_BODY = 64 * 1024
MAX_BODIES = 8 * 1024 * 1024
"""Past either size, a body is known by its digest."""
COOKIE = "tlslab"
_OWN_COOKIE = re.compile(rf"(^|;\s*){COOKIE}=\d+")


@dataclass(slots=True)
class Body:
    """A request's body, as far as it has been read."""

    head: bytes = b""
    size: int = 0
    digest: "hashlib._Hash" = field(default_factory=hashlib.sha256)
    is_whole: bool = False

    def add(self, chunk: bytes) -> None:
        self.head += chunk[: MAX_BODY - len(self.head)]
        self.size += len(chunk)
        self.digest.update(chunk)


Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]
BODY = web.RequestKey("body", Body)
STAND_IN = web.RequestKey("stand_in", bool)
"""Set on a request to another host that fits no route."""


@dataclass(slots=True)
class Entry:
    method: str
    url: str
    headers: tuple[tuple[str, str], ...]
    body: Body
    is_stand_in: bool
    status: int | None = None
    """None until it is answered."""

    @property
    def key(self) -> tuple[Any, ...]:
        body = self.body
        if not body.is_whole:
            text = None
        elif len(body.head) == body.size:
            text = body.head.decode(errors="backslashreplace")
        else:
            text = f"{body.size} bytes with the digest {body.digest.hexdigest()}"
        return self.method, self.url, self.headers, text, self.status


class Transcript:
    def __init__(self, sets_cookies: bool = False) -> None:
        self._sets_cookies = sets_cookies
        self._entries: list[Entry] = []
        self._answers = self._kept_bytes = 0
        self._had_cookie: defaultdict[str, list[bool]] = defaultdict(list)

    async def of(self, request: web.BaseRequest, route: str, answer: Handler) -> web.StreamResponse:
        """Note a request, and have it answered. No route sees the lab's own cookie, so none echoes it."""
        if self._sets_cookies:
            request = self._without_cookie(request, route)
        headers = tuple(sorted((name.lower(), value) for name, value in request.headers.items()))
        request[BODY] = body = Body(is_whole=not request.body_exists)
        entry = Entry(request.method, f"{request.host}{request.raw_path}", headers, body, STAND_IN in request)
        if len(self._entries) < MAX_REQUESTS:
            self._entries.append(entry)
        try:
            response = await answer(request)
        except web.HTTPError as refusal:
            self._answering(entry, refusal)
            raise
        self._answering(entry, response)
        return response

    def _without_cookie(self, request: web.BaseRequest, route: str) -> web.BaseRequest:
        rest, found = _OWN_COOKIE.subn("", "; ".join(request.headers.getall(hdrs.COOKIE, ())))
        self._had_cookie[route].append(bool(found))
        if not found:
            return request
        headers = request.headers.copy()
        del headers[hdrs.COOKIE]
        if rest := rest.lstrip("; "):
            headers[hdrs.COOKIE] = rest
        return request.clone(headers=headers)

    def _answering(self, entry: Entry, response: web.StreamResponse) -> None:
        """Note the answer, and give it a cookie that no other answer has, if cookies are wanted."""
        entry.status = response.status
        self._answers += 1
        self._kept_bytes += len(entry.body.head)
        if self._kept_bytes > MAX_BODIES:
            entry.body.head = b""
        if self._sets_cookies and not response.prepared:
            response.headers.add(hdrs.SET_COOKIE, f"{COOKIE}={self._answers}; Path=/")

    def report(self) -> dict[str, Any]:
        """Return each distinct request once, their order, and by route which came with the lab's cookie."""
        numbers: dict[tuple[Any, ...], int] = {}
        order = [numbers.setdefault(entry.key, len(numbers)) for entry in self._entries]
        headers = {each: index for index, each in enumerate(dict.fromkeys(key[2] for key in numbers))}
        return {
            "headers": list(headers),
            "requests": [(method, url, headers[each], *rest) for method, url, each, *rest in numbers],
            "order": order,
            "had_cookie": dict(self._had_cookie),
            "stand_ins": [place for place, entry in enumerate(self._entries) if entry.is_stand_in],
        }
