"""One recorded request with its answer, and the route that gives that answer again."""

import base64
import contextlib
import ipaddress
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from email.utils import parsedate
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tlslab.base.errors import UsageError
from tlslab.spec.recorded.codings import unpacked

MOST_BYTES = 100 * 1024 * 1024
"""Of a recording, and of its answers once they are unpacked."""

Headers = list[tuple[str, str]]

HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
NOT_IN_A_HEADER = re.compile(r"[\0-\x08\n-\x1f\x7f\ud800-\udfff]")
_OF_THE_CONNECTION = re.compile(
    r"(proxy-)?connection|keep-alive|(transfer|content)-encoding|trailer|upgrade|alt-svc"
)
_PORTS = {"http": 80, "https": 443}
_EVENT = re.compile(r".*?(?:(?:\r\n|\r(?!\n)|\n){2,}|\Z)", re.S)
_LINE = re.compile(r"[^\n]*\n*")
_PIECES = {"text/event-stream": _EVENT, "application/x-ndjson": _LINE, "application/jsonl": _LINE}
_EXPIRES = re.compile(r";\s*expires=([^;]*)", re.I)


@dataclass(frozen=True, repr=False)
class Exchange:
    method: str
    url: str
    status: int
    headers: Headers
    body: bytes | None
    """None if the recorder left it out."""
    request_headers: Headers = field(default_factory=list)
    request_body: str = ""
    wait: float | None = None
    """Seconds until the answer began."""
    receive: float | None = None
    """Seconds from then to its end."""

    def header(self, name: str) -> str:
        return next((value for key, value in self.headers if key.lower() == name), "")

    @property
    def media_type(self) -> str:
        return self.header("content-type").partition(";")[0].strip().lower()


def too_large(path: Path) -> UsageError:
    return UsageError(
        f"{path} has answers of more than the limit of {MOST_BYTES // 2**20} MB in all. "
        "Record only the requests that your code makes."
    )


def routes_of(exchanges: Iterable[Exchange], path: Path) -> tuple[list[dict[str, Any]], Counter[str]]:
    """Return a route for each exchange that the lab can replay, and count the others by the reason."""
    routes, left_out, room = [], Counter[str](), MOST_BYTES
    for exchange in exchanges:
        if why := _obstacle(exchange):
            left_out[why] += 1
            continue
        body = unpacked(exchange.body or b"", exchange.header("content-encoding"), room)
        room -= len(body) + sum(len(name) + len(value) for name, value in exchange.headers)
        if room < 0:
            raise too_large(path)
        routes.append(_route(exchange, body))
    return routes, left_out


def _address(url: str) -> str | None:
    """Return the host and the port of an HTTP URL."""
    with contextlib.suppress(ValueError, KeyError):
        parts = urlsplit(url)
        usual, name = _PORTS[parts.scheme], (parts.hostname or "").encode("idna").decode().removesuffix(".")
        return f"{name}:{parts.port or usual}" if re.fullmatch(r"[\w.:-]+", name) else None
    return None


def _obstacle(exchange: Exchange) -> str | None:
    address = _address(exchange.url)
    if not address or exchange.method == "CONNECT" or exchange.status == 101:
        return "not HTTP"
    if _leads_nowhere(address.rpartition(":")[0]):
        return "to localhost or a numeric address, which do not lead to the lab's server"
    if not 200 <= exchange.status <= 599:
        return "with no answer"
    needs_a_body = exchange.status < 300 and exchange.status != 204 and exchange.method != "HEAD"
    return "recorded without the body" if exchange.body is None and needs_a_body else None


def _leads_nowhere(name: str) -> bool:
    with contextlib.suppress(ValueError):
        return bool(ipaddress.ip_address(name))
    return name == "localhost" or bool(re.fullmatch(r"[\d.]+", name))


def _as_text(body: bytes) -> str | None:
    try:
        return body.decode()
    except UnicodeDecodeError:
        return None


def _route(exchange: Exchange, body: bytes) -> dict[str, Any]:
    url = urlsplit(exchange.url)
    route: dict[str, Any] = {
        "method": exchange.method,
        "host": _address(exchange.url),
        "recorded": (url.path or "/") + (f"?{url.query}" if url.query else ""),
        "status": exchange.status,
        "headers": _headers(exchange),
    }
    if exchange.wait is not None:
        route["delay"] = round(exchange.wait, 4)
    text, piece = _as_text(body), _PIECES.get(exchange.media_type)
    if text and piece:
        route["chunks"] = chunks = list(filter(None, piece.findall(text)))
        if exchange.receive and chunks[1:]:
            route["interval"] = round(exchange.receive / (len(chunks) - 1), 6)
        return route
    if "gzip" in exchange.header("content-encoding").lower():
        route["gzip"] = True
    return route | ({"body_base64": base64.b64encode(body).decode()} if text is None else {"body": text})


def _headers(exchange: Exchange) -> dict[str, list[str]]:
    """Return the headers that describe the answer, and not the connection that once carried it."""
    kept: dict[str, list[str]] = {}
    for name, given in exchange.headers:
        is_a_length = name.lower() == "content-length" and not (exchange.method == "HEAD" and given.isdigit())
        if is_a_length or _OF_THE_CONNECTION.fullmatch(name.lower()) or not HEADER_NAME.fullmatch(name):
            continue
        for line in re.split(r"\n(?![ \t])", given.strip()):  # browsers join repeated headers so
            value = NOT_IN_A_HEADER.sub("", line)
            is_a_cookie = name.lower() == "set-cookie"
            kept.setdefault(name, []).append(_unexpired(value, exchange) if is_a_cookie else value)
    return kept


def _unexpired(cookie: str, exchange: Exchange) -> str:
    """Drop the expiry date of a cookie that was good when it was recorded. A client would discard it now."""
    found = _EXPIRES.search(cookie)
    expires = found and parsedate(found[1])
    was_good = expires and expires > (parsedate(exchange.header("date")) or (2000,))
    return _EXPIRES.sub("", cookie) if was_good else cookie
