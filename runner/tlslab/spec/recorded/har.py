"""Reads the entries of a HAR file, as browsers, proxies and Playwright write them."""

import base64
import contextlib
import math
import re
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from tlslab.base.errors import UsageError
from tlslab.base.files import read_input
from tlslab.spec.recorded.exchange import MOST_BYTES, Exchange, Headers

_TEXT_TYPE = re.compile(r"^text/|json|xml|javascript|urlencoded")


def entries_in(document: Any) -> Any:
    """Return the entries of a HAR file, or None for another document."""
    log = document.get("log") if isinstance(document, dict) else None
    return log.get("entries", []) if isinstance(log, dict) else None


def exchange_of(entry: Any, path: Path) -> Exchange:
    request, response = entry["request"], entry.get("response") or {}
    content, timings = response.get("content") or {}, entry.get("timings") or {}
    headers = _pairs(response.get("headers"))
    kind = next((value for name, value in headers if name.lower() == "content-type"), "")
    if not kind and "/" in (kind := content.get("mimeType") or ""):
        headers.append(("Content-Type", kind))
    status, body = int(response.get("status") or 0), _body(content, kind, path)
    posted = request.get("postData") or {}
    cookies = [("Cookie", f"{name}={value}") for name, value in _pairs(request.get("cookies"))]
    return Exchange(
        method=request["method"].upper(),
        url=request["url"].strip(),
        # The browser had that body in its cache. The client under test has none.
        status=200 if status == 304 and body else status,
        headers=headers,
        body=body,
        request_headers=[*_pairs(request.get("headers")), *cookies],
        request_body=str(posted.get("text") or urlencode(_pairs(posted.get("params")))),
        wait=_seconds(timings.get("wait")),
        receive=_seconds(timings.get("receive")),
    )


def _pairs(listed: Any) -> Headers:
    return [(str(one["name"]), str(one.get("value", ""))) for one in listed or ()]


def _seconds(milliseconds: Any) -> float | None:
    """Convert a timing. One that is not known is -1, or absent."""
    value = float(-1 if milliseconds in (None, "") else milliseconds)
    return value / 1000 if 0 <= value < math.inf else None


def _body(content: Any, content_type: str, path: Path) -> bytes | None:
    text, size = content.get("text"), float(content.get("size") or 0)
    if name := content.get("_file"):
        return _attached(name, path)
    if not text:
        return None if size > 0 or (text is None and content.get("comment")) else b""
    if content.get("encoding") == "base64":
        return base64.b64decode(text + "==")
    charset = re.search(r"""charset=["']?([\w-]+)""", content_type, re.I)
    is_byte_for_byte = size == len(text) and not _TEXT_TYPE.search(content_type)
    with contextlib.suppress(LookupError, UnicodeError):
        encoding = charset[1] if charset else "latin-1" if is_byte_for_byte else "utf-8"
        return bytes(text.encode(encoding, "surrogateescape"))
    return bytes(text.encode(errors="replace"))


def _attached(name: str, path: Path) -> bytes:
    """Read a body that Playwright keeps beside the HAR file. The file may be a stranger's."""
    file = path.parent / name
    if not re.fullmatch(r"\w[\w.-]*", name) or file.is_symlink() or not file.is_file():
        raise UsageError(f"{path} has a body in {name[:80]!r}, which must be a plain file beside it")
    return read_input(file, MOST_BYTES)
