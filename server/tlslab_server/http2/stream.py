"""The request of one stream, in the form in which aiohttp's requests take it from an HTTP/1 connection."""

import asyncio
import contextlib
import zlib
from collections.abc import Sequence

from aiohttp import StreamReader, hdrs
from aiohttp.base_protocol import BaseProtocol
from aiohttp.http import HttpVersion, RawRequestMessage
from aiohttp.streams import EMPTY_PAYLOAD
from aiohttp.web_protocol import RequestPayloadError
from h2.exceptions import ProtocolError
from multidict import CIMultiDict, CIMultiDictProxy
from yarl import URL

from tlslab_server.http2.link import Link
from tlslab_server.protocol import DECODED

WINDOW = 1024 * 1024
"""How much of a body a client may send before a route reads it."""
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


class Stream(BaseProtocol):
    """The `protocol` of a request. Its `transport` is that of the whole connection."""

    def __init__(
        self, link: Link, number: int, fields: Sequence[tuple[bytes, bytes]], has_body: bool
    ) -> None:
        super().__init__(asyncio.get_running_loop())
        self.number = number
        self.transport = link.transport
        self.ssl_context, self.peername, self.sockname = map(
            link.transport.get_extra_info, ("sslcontext", "peername", "sockname")
        )
        self.body = StreamReader(self, WINDOW // 4, loop=self._loop) if has_body else EMPTY_PAYLOAD
        self._link = link
        self._pseudo = {_text(name): _text(value) for name, value in fields if name.startswith(b":")}
        self._fields = tuple((name, value) for name, value in fields if not name.startswith(b":"))
        self._headers = CIMultiDict((_text(name), _text(value)) for name, value in self._fields)
        is_packed = has_body and self._headers.get(hdrs.CONTENT_ENCODING, "").lower() in DECODED
        self._unpacker = zlib.decompressobj(_GZIP_OR_ZLIB) if is_packed else None
        self._owed = 0
        self._ended = asyncio.Event() if has_body else None
        self._is_wanted = True

    def message(self) -> RawRequestMessage:
        host = {} if hdrs.HOST in self._headers else {hdrs.HOST: self._pseudo.get(":authority", "")}
        target = self._pseudo.get(":path", "/")
        path, _, query = target.partition("?")
        return RawRequestMessage(
            method=self._pseudo[":method"].upper(),
            path=target,
            version=HttpVersion(2, 0),
            headers=CIMultiDictProxy(CIMultiDict([*host.items(), *self._headers.items()])),
            raw_headers=self._fields,
            should_close=False,
            compression=None,
            upgrade=False,
            chunked=False,
            url=URL.build(path=path, query_string=query, encoded=True),
        )

    def receive(self, data: bytes, share_of_the_window: int) -> None:
        if self._is_wanted:
            try:
                self.body.feed_data(self._unpacker.decompress(data) if self._unpacker else data)
            except zlib.error as error:
                self.body.set_exception(RequestPayloadError(error))
                self._is_wanted = False
        self._owed += share_of_the_window
        self._acknowledge()

    def end(self) -> None:
        if self._ended:
            self._ended.set()
            self.body.feed_eof()

    async def discard_body(self) -> None:
        """Let the client finish sending a body that no route has read."""
        self._is_wanted = False
        self.resume_reading()
        if self._ended:
            await self._ended.wait()

    def pause_reading(self) -> None:
        self._reading_paused = True

    def resume_reading(self, resume_parser: bool = True) -> None:
        self._reading_paused = False
        self._acknowledge()

    def _acknowledge(self) -> None:
        if self._owed >= WINDOW // 4 and not self._reading_paused:
            with contextlib.suppress(ProtocolError, KeyError):  # the stream has closed
                self._link.state.increment_flow_control_window(self._owed, self.number)
            self._owed = 0
            self._link.flush()
