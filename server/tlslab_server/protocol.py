"""Reads requests as leniently as an ordinary API does, and says why when it cannot.

aiohttp's defaults are stricter: 8,190 bytes a line, a fixed list of methods, no repeated User-Agent.
"""

import asyncio
import re
from collections.abc import Callable
from typing import Any

from aiohttp import web
from aiohttp.http_exceptions import BadHttpMessage, BadHttpMethod, LineTooLong
from aiohttp.http_parser import HttpRequestParserPy, RawRequestMessage
from aiohttp.web_protocol import MAX_MSG_QUEUE_SIZE, RequestPayloadError

MAX_LINE = 1024 * 1024
MAX_HEADERS = 1000
NOT_HTTP = "a protocol other than HTTP/1"

_START_OF_A_REQUEST = re.compile(rb"[\r\n]*[\w!#$%&'*+.^`|~-]*( |$)")
_REQUEST_LINE = re.compile(rb"\S+ .* HTTP/[01]\.\d")
DECODED = ("gzip", "deflate")


class _LenientParser(HttpRequestParserPy):
    """aiohttp's pure-Python parser with wider limits. The one in C knows only the methods on its list."""

    def __init__(self, protocol: web.RequestHandler, loop: asyncio.AbstractEventLoop, limit: int) -> None:
        super().__init__(
            protocol,
            loop,
            limit,
            max_line_size=MAX_LINE,
            max_field_size=MAX_LINE,
            max_headers=MAX_HEADERS + 2,  # with the request line and the blank one
            payload_exception=RequestPayloadError,
            max_msg_queue_size=MAX_MSG_QUEUE_SIZE,
        )
        self._headers_parser._lax = True

    def feed_data(self, *args: Any, **kwargs: Any) -> Any:
        """Refuse another protocol at once: a database's client would wait for ever for an answer."""
        parsed = super().feed_data(*args, **kwargs)
        fits = _REQUEST_LINE.match(self._lines[0]) if self._lines else _START_OF_A_REQUEST.match(self._tail)
        if not fits:
            raise BadHttpMethod
        return parsed

    def parse_message(self, lines: list[bytes]) -> RawRequestMessage:
        """Parse a request's head. A body that is neither gzip nor deflate will be taken as it comes."""
        if not _REQUEST_LINE.match(lines[0]):
            raise BadHttpMethod
        message = super().parse_message(lines)
        if len(message.headers.getall("Content-Length", ())) > 1:
            raise BadHttpMessage("two lengths")
        return message if message.compression in DECODED else message._replace(compression=None)


def refusal_of(error: BaseException | None) -> tuple[int, str]:
    """Return a status and a reason. The error's own text quotes the request, which may hold a secret."""
    match error:
        case LineTooLong():
            return 431, f"a URL or header over {MAX_LINE // 2**20} MB"
        case BadHttpMessage(message=message) if message.startswith("Too many"):
            return 431, f"more than {MAX_HEADERS} headers"
        case BadHttpMethod():
            return 400, NOT_HTTP
        case BadHttpMessage():
            return 400, "a request line or header that it cannot parse"
        case RequestPayloadError():
            return 400, "a body that it cannot decode"
    return 500, f"a request that it fails on, with {type(error).__name__}"


class Connection(web.RequestHandler):
    """One HTTP connection. `on_refusal` takes a reason, and whether the request reached the handler."""

    def __init__(self, server: web.Server, on_refusal: Callable[[str, bool], None]) -> None:
        loop = asyncio.get_running_loop()
        super().__init__(server, loop=loop, access_log=None)  # type: ignore[arg-type]
        self._parser = _LenientParser(self, loop, self._read_bufsize)
        self._on_refusal = on_refusal

    def log_exception(self, *args: Any, **kwargs: Any) -> None:
        """Log nothing, since the ledger has the error."""

    def handle_error(
        self,
        request: web.BaseRequest,
        status: int = 500,
        exc: BaseException | None = None,
        message: str | None = None,
    ) -> web.StreamResponse:
        if isinstance(exc, ConnectionError):  # the client has left
            return super().handle_error(request, status, exc, message)
        was_handled = status != 400
        status, reason = refusal_of(exc)
        self._on_refusal(reason, was_handled)
        response = super().handle_error(request, 400, exc, f"tlslab's server does not take {reason}.\n")
        response.set_status(status)
        return response


class ByAlpn(asyncio.Protocol):
    """Hands a connection to HTTP/2 if its handshake agreed on that, and else to HTTP/1."""

    def __init__(self, http1: Callable[[], asyncio.Protocol], http2: Callable[[], asyncio.Protocol]) -> None:
        self._http1, self._http2 = http1, http2

    def connection_made(self, transport: Any) -> None:
        tls = transport.get_extra_info("ssl_object")
        agreed = tls.selected_alpn_protocol() if tls else transport.get_extra_info("alpn")
        protocol = self._http2() if agreed == "h2" else self._http1()
        transport.set_protocol(protocol)
        protocol.connection_made(transport)
