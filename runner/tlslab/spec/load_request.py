"""What `--load` sends: -X, -H and -d, read as curl reads them. Their secrets are remembered, to be masked."""

import base64
import contextlib
import json
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from tlslab.base.errors import UsageError
from tlslab.base.files import read_input, read_utf8
from tlslab.base.masking import credentials, named_values, secrets
from tlslab.spec.cell import Load, Request

MOST_BYTES = 16 * 1024 * 1024
_TOKEN = r"[\w!#$%&'*+.^`|~-]+"
_HEADER = re.compile(rf"({_TOKEN})(?::[ \t]*([^\r\n\0]*?)|(;))[ \t\r\n]*", re.ASCII)
_SCHEME = re.compile(r"^[A-Za-z][\w-]* +")
_ALSO_SECRET = re.compile(
    r"(?i)session|hmac|csrf|xsrf|passcode|assertion|verifier|card.?n(um|o\b)"
    r"|(?<![a-z])([th]?otp|cv[cv]2?|mfa)(?![a-z])"
)


def read_request(method: str | None, headers: Sequence[str], data: Sequence[str]) -> Request:
    """Read the options. `@FILE` stands for a file's lines, and `@-` for those of standard input."""
    lines = [line for word in headers for line in _header_lines(word)]
    body = b"&".join(map(_data, data)) if data else None
    return request_of(method, lines, body)


def request_of(method: str | None, lines: Sequence[str], body: bytes | None) -> Request:
    if method is not None and not re.fullmatch(_TOKEN, method, re.ASCII):
        raise UsageError("-X should be a method, such as POST.")
    if len(body or b"") > MOST_BYTES:
        raise UsageError(f"-d is larger than the limit of {MOST_BYTES // 2**20} MB.")
    headers = tuple(_header(line, number if lines[1:] else 0) for number, line in enumerate(lines, 1))
    for value in _secrets_in(headers, (body or b"").decode(errors="replace")):
        secrets.remember(value)
    return Request(method or ("GET" if body is None else "POST"), headers, body)


def header_lines(request: Request) -> list[str]:
    """Return the headers as -H takes them."""
    ends = {None: ":", "": ";"}
    return [name + ends.get(value, f": {value}") for name, value in request.headers]


def has_credentials(load: Load) -> bool:
    has_login = urlsplit(load.url or "").username is not None
    return has_login or any(value and _is_secret(name) for name, value in load.request.headers)


def with_texts_changed(request: Request, change: Callable[[str], str]) -> Request:
    headers = tuple((name, value and change(value)) for name, value in request.headers)
    body = request.body and os.fsencode(change(os.fsdecode(request.body)))
    return Request(request.method, headers, body)


def masked_header(line: str) -> str:
    """Mask a header as it was typed. A secret one keeps only its scheme, such as Bearer."""
    name, colon, value = line.partition(":")
    if not (_is_secret(name) and value.strip()):
        return secrets.redact(line)
    scheme = _SCHEME.match(value.strip())
    is_variable = re.fullmatch(r"\$\{\w+\}", _SCHEME.sub("", value.strip()))
    return line if is_variable else f"{name}{colon} {scheme[0] if scheme else ''}{credentials.MASK}"


def _header_lines(word: str) -> list[str]:
    if not word.startswith("@"):
        return [word]
    text = sys.stdin.read() if word == "@-" else read_utf8(Path(word[1:]), "-H @{} is not UTF-8")
    return list(filter(str.strip, text.splitlines()))


def _header(line: str, number: int) -> tuple[str, str | None]:
    if not (found := _HEADER.fullmatch(line.lstrip())):  # it may be a bare token, so it is not quoted
        which = f"-H number {number}" if number else "-H"
        raise UsageError(f"{which} should be one line, such as 'Content-Type: application/json'.")
    return found[1], "" if found[3] else found[2] or None


def _data(word: str) -> bytes:
    if not word.startswith("@"):
        return os.fsencode(word)
    content = (
        sys.stdin.buffer.read(MOST_BYTES + 1) if word == "@-" else read_input(Path(word[1:]), MOST_BYTES)
    )
    return re.sub(rb"[\r\n\0]", b"", content.removeprefix(b"\xef\xbb\xbf"))


def _is_secret(name: str) -> bool:
    return credentials.is_secret_name(name) or bool(_ALSO_SECRET.search(name))


def _secrets_in(headers: Sequence[tuple[str, str | None]], body: str) -> Iterator[str]:
    for name, value in headers:
        if value and name.lower() == "cookie":
            yield from (part.partition("=")[2].strip() for part in value.split(";"))
        elif value and _is_secret(name):
            yield from (_SCHEME.sub("", value), *_of_a_login(value), *credentials.inside(value))
        elif value and name.lower() != "content-type":
            yield from credentials.inside(value)
    yield from (value for name, value in _fields(body) if _is_secret(name))
    yield from (body[start:end] for start, end in named_values.in_text(body[: 2**16]))
    yield from credentials.passwords(body[: 2**16])


def _of_a_login(value: str) -> list[str]:
    with contextlib.suppress(ValueError):
        return [base64.b64decode(value.removeprefix("Basic "), validate=True).decode().partition(":")[2]]
    return []


def _fields(body: str) -> list[tuple[str, str]]:
    """Return the names and the values of a form, or of JSON at any depth."""
    found: list[tuple[str, str]] = []

    def note(pairs: list[tuple[str, object]]) -> None:
        for name, value in pairs:
            values = value if isinstance(value, list) else [value]
            found.extend((name, str(one)) for one in values if isinstance(one, str | int))

    try:
        json.loads(body, object_pairs_hook=note)
    except (ValueError, RecursionError):
        return parse_qsl(body)
    return found
