"""Masks the secrets in a stage's routes, so that they still answer the same requests."""

import base64
import contextlib
import json
import re
from collections.abc import Iterable
from typing import Any

from tlslab.base.errors import UsageError
from tlslab.base.masking import credentials, secrets
from tlslab.base.masking.credentials import MASK, Span, merged
from tlslab.spec.recorded.recorded_secrets import in_body, in_header, plain
from tlslab.spec.routes import Route, parse_routes, searched_routes

_UUID = re.compile(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}", re.I)
_JWT = re.compile(r"eyJ[\w-]+\.[\w-]+\.[\w-]*")
_EMPTY_JWT = "eyJhbGciOiJub25lIn0.e30."


def masked_routes(text: str) -> tuple[str, list[str]]:
    """Return the text to save, and warnings about it. A file that was written by hand keeps its layout."""
    routes = parse_routes(text)
    if not any(route.recorded for route in routes):
        with contextlib.suppress(UsageError):
            parse_routes(hidden := secrets.redact(text))
            return hidden, []
    masks, kept, warnings = _Masks(), searched_routes(text), []
    tables = [masks.route(route) for route in kept]
    if len(kept) < len(routes):
        warnings.append(
            "warning: the recording is large, so only the entries that a run asked for are saved."
        )
    elif tables == [route.model_dump(exclude_unset=True) for route in routes]:
        return text, []
    return json.dumps({"routes": tables}, indent=1) + "\n", warnings


class _Masks:
    """Gives each secret a mask of its own, so that a cursor in one answer still leads to the next."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def route(self, route: Route) -> dict[str, Any]:
        table = route.model_dump(exclude_unset=True)
        headers = {
            name: [self._text(value, in_header(name, value)) for value in values]
            for name, values in route.headers.items()
        }
        masked = {
            "host": credentials.masked(route.host, secrets.in_code(route.host)),
            "path": secrets.redact(route.path),
            "query": {
                name: "*" if self._value(one, name) != one else one for name, one in route.query.items()
            },
            "recorded": self._text(url := f"://{route.recorded}", credentials.in_text(url)).removeprefix(
                "://"
            ),
            "headers": headers,
            "body": self._body(route.body),
            "chunks": [self._body(chunk) for chunk in route.chunks or ()],
            "body_base64": self._binary(route.body_base64 or ""),
        }
        return {key: masked.get(key, value) for key, value in table.items()}

    def _body(self, body: Any) -> Any:
        if not isinstance(body, str):
            return self._value(body)
        hidden = self._text(body, in_body(body))
        if hidden != body and _is_json(body) and not _is_json(hidden):  # a mask took a number or an escape
            return json.dumps(self._value(json.loads(body)))
        return hidden

    def _value(self, value: Any, name: str = "") -> Any:
        if isinstance(value, dict):
            return {self._value(key): self._value(item, key) for key, item in value.items()}
        if isinstance(value, list):
            return [self._value(item, name) for item in value]
        if isinstance(value, str):
            return self._text(value, [*in_header(name, value), *in_body(value)])
        return 0 if secrets.in_code(str(value)) else value

    def _binary(self, encoded: str) -> str:
        """Mask bytes, and keep their number: a binary format may state it."""
        data = bytearray(base64.b64decode(encoded))
        text = data.decode("latin-1")
        for start, end in [*in_body(text), *secrets.in_code(text)]:
            data[start:end] = b"*" * (end - start)
        return base64.b64encode(data).decode()

    def _text(self, text: str, spans: Iterable[Span]) -> str:
        parts, position = [], 0
        for start, end in merged([*spans, *secrets.in_code(text)]):
            parts += [text[position:start], self._mask(plain(text[start:end]))]
            position = end
        return "".join([*parts, text[position:]])

    def _mask(self, secret: str) -> str:
        """Return a mask. It has the secret's form where a client may check that."""
        number = self._numbers.setdefault(secret, len(self._numbers) + 1)
        if _UUID.fullmatch(secret):
            return f"00000000-0000-4000-8000-{number:012}"
        return f"{_EMPTY_JWT}{number:04}" if _JWT.fullmatch(secret) else f"{MASK}{number}"


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
