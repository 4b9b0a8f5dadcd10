"""Describes a request to its sender, with the keys that httpbin has."""

import base64
import contextlib
import json
from collections.abc import Iterable
from typing import Any
from urllib.parse import parse_qsl

from aiohttp import BodyPartReader, MultipartReader, StreamReader, web
from aiohttp.http import HttpProcessingError

from tlslab_server.transcript import BODY, Body

MAX_WHOLE = 1024 * 1024
MAX_START = 64 * 1024
CONTINUE = b"HTTP/1.1 100 Continue\r\n\r\n"
_BINARY = "application/octet-stream"

_Pairs = list[tuple[str, str]]


async def read_body(request: web.BaseRequest, keep: int) -> tuple[bytes, int]:
    """Read the whole body. Return its first `keep` bytes, and its size."""
    if request.headers.get("Expect", "").lower() == "100-continue":
        await request.writer.write(CONTINUE)
        request.writer.output_size = 0
    head, size, noted = bytearray(), 0, request.get(BODY) or Body()
    async for chunk in request.content.iter_any():
        head += chunk[: keep - len(head)]
        size += len(chunk)
        noted.add(chunk)
    noted.is_whole = True
    return bytes(head), size


async def echo(request: web.BaseRequest) -> web.Response:
    """Describe a request in JSON. Of a body above MAX_WHOLE, only the start is sent back, as text."""
    body, size = await read_body(request, MAX_WHOLE)
    is_whole = size == len(body)
    form: _Pairs = []
    files: _Pairs = []
    if is_whole and request.content_type == "multipart/form-data":
        form, files = await _parts(request, body)
        body = b""
    elif is_whole and request.content_type == "application/x-www-form-urlencoded":
        form = parse_qsl(body.decode(errors="replace"), keep_blank_values=True)
        body = b"" if b"=" in body else body  # urllib and curl call any body a form
    headers = {name.title(): ",".join(request.headers.getall(name)) for name in request.headers}
    described = {
        "method": request.method,
        "url": f"{request.scheme}://{request.host}{request.raw_path}",
        "args": _grouped(request.query.items()),
        "headers": headers,
        "origin": request.headers.get("X-Forwarded-For", request.remote),
        "data": _text(body) if is_whole else body[:MAX_START].decode(errors="replace"),
        "form": _grouped(form),
        "files": _grouped(files),
        "json": _json(body) if is_whole else None,
        "bytes": size,
    }
    return web.Response(body=json.dumps(described).encode(), content_type="application/json")


def _grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, str | list[str]]:
    """Map each name to its value, or to a list if it is repeated."""
    groups: dict[str, list[str]] = {}
    for name, value in pairs:
        groups.setdefault(name, []).append(value)
    return {name: values if len(values) > 1 else values[0] for name, values in groups.items()}


def _text(data: bytes, kind: str = _BINARY) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        return f"data:{kind};base64,{base64.b64encode(data).decode()}"


def _json(data: bytes) -> Any:
    try:
        return json.loads(data.decode())
    except (ValueError, RecursionError):
        return None


async def _parts(request: web.BaseRequest, body: bytes) -> tuple[_Pairs, _Pairs]:
    """Return the fields and the files of a multipart form, as far as it is well made."""
    stream = StreamReader(request.protocol, 2 * MAX_WHOLE)
    stream.feed_data(body)
    stream.feed_eof()
    form: _Pairs = []
    files: _Pairs = []
    with contextlib.suppress(ValueError, AssertionError, HttpProcessingError):
        async for part in MultipartReader(request.headers, stream):
            if isinstance(part, BodyPartReader) and part.name:
                content = await part.read()
                if part.filename is None:
                    form.append((part.name, content.decode(errors="replace")))
                else:
                    files.append((part.name, _text(content, part.headers.get("Content-Type", _BINARY))))
    return form, files
