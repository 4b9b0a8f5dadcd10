"""Learns the secrets in recorded traffic, so that they are masked wherever a run prints them."""

import base64
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any
from urllib.parse import unquote

from tlslab.base.masking import credentials, named_values, secrets
from tlslab.base.masking.credentials import Span
from tlslab.base.masking.secret_names import secret_parts
from tlslab.spec.recorded.exchange import Exchange

SEARCHED_AT_ONCE = 2 * 1024 * 1024
"""Characters of bodies. All of a large recording would take a minute, so the rest waits to be served."""
_A_SETTING = re.compile(r"[A-Za-z][a-z]{,8}|[a-z]{2}[_-][A-Z]{2}|[\d:. TZ+-]{,10}")
"""A word, a locale or a date, as many a cookie holds."""


def in_header(name: str, value: str) -> list[Span]:
    return [*secret_parts(name, value), *credentials.in_text(value)]


def in_body(text: str) -> list[Span]:
    return [*named_values.in_text(text), *credentials.in_text(text)]


def learn(exchanges: Sequence[Exchange], routes: Sequence[dict[str, Any]]) -> None:
    """Remember the secrets of every URL and header, and of the smallest bodies. The answers' come first."""
    headers = [pair for one in exchanges for pair in (*one.headers, *one.request_headers)]
    found = [value for body in _smallest(map(_body, routes)) for value in _of_text(body)]
    found += _of_headers(dict.fromkeys(headers))
    found += [value for one in exchanges for value in credentials.passwords(one.url)]
    found += [value for body in _smallest(one.request_body for one in exchanges) for value in _of_text(body)]
    _remember(found)


def learn_bodies(routes: Iterable[dict[str, Any]]) -> None:
    """Remember the secrets of answers that a run was given, whatever their size."""
    _remember([value for route in routes for value in _of_text(_body(route))])


def _remember(found: Iterable[str]) -> None:
    secrets.remember_many(value for value in dict.fromkeys(found) if not _A_SETTING.fullmatch(value))


def _body(route: dict[str, Any]) -> str:
    if isinstance(body := route.get("body"), str):
        return body
    return "".join(route.get("chunks") or ()) or base64.b64decode(route.get("body_base64") or "").decode(
        "latin-1"
    )


def _smallest(texts: Iterable[str]) -> list[str]:
    ordered = sorted(dict.fromkeys(texts), key=len)
    return [
        text
        for text, total in zip(ordered, accumulate(map(len, ordered)), strict=True)
        if total <= SEARCHED_AT_ONCE
    ]


def _of_headers(headers: Iterable[tuple[str, str]]) -> Iterator[str]:
    for name, value in headers:
        yield from _values(value, in_header(name, value))


def _of_text(text: str) -> Iterator[str]:
    return _values(text, in_body(text))


def _values(text: str, spans: Iterable[Span]) -> Iterator[str]:
    for start, end in spans:
        value = text[start:end].strip('"\\')
        yield from (plain(value), value)


def plain(value: str) -> str:
    """Return a value without the escapes that a URL or JSON gave it."""
    return unquote(re.sub(r"\\u00(?=[2-7])", "%", value).replace("\\/", "/"))
