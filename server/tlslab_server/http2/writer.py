"""Sends one of aiohttp's responses as the frames of a stream."""

import contextlib
import zlib
from collections.abc import Iterator

from aiohttp.abc import AbstractStreamWriter
from h2.exceptions import ProtocolError
from multidict import CIMultiDict

from tlslab_server.echo import CONTINUE
from tlslab_server.http2.link import Link


class Writer(AbstractStreamWriter):
    def __init__(self, link: Link, stream: int) -> None:
        self._link = link
        self._stream = stream
        self._unsent: list[tuple[bytes, bytes]] = []
        self._has_begun = False
        self._packer: zlib._Compress | None = None

    def enable_chunking(self) -> None:
        """Do nothing, since frames take the place of chunks."""

    def enable_compression(self, encoding: str = "deflate", strategy: int | None = None) -> None:
        self._packer = zlib.compressobj(wbits=zlib.MAX_WBITS + (16 if encoding == "gzip" else 0))

    async def write_headers(self, status_line: str, headers: CIMultiDict[str]) -> None:
        """Keep the head until it is due. h2 drops the headers that only HTTP/1 has."""
        fields = [(":status", status_line.split()[1]), *headers.items()]
        self._unsent = [(name.encode(), value.encode(errors="surrogateescape")) for name, value in fields]
        self._has_begun = True

    def send_headers(self, is_last: bool = False) -> None:
        if fields := self._unsent:
            self._unsent = []
            self.output_size += sum(len(name) + len(value) for name, value in fields)
            with self._sending():
                self._link.state.send_headers(self._stream, fields, end_stream=is_last)

    async def write(self, chunk: bytes | bytearray | memoryview) -> None:
        if not self._has_begun and chunk == CONTINUE:
            self._unsent = [(b":status", b"100")]
            chunk = b""
        self.send_headers()
        await self._send(self._packer.compress(chunk) if self._packer else chunk, is_last=False)

    async def write_eof(self, chunk: bytes = b"") -> None:
        if self._packer:
            chunk = self._packer.compress(chunk) + self._packer.flush()
        if chunk:
            self.send_headers()
            await self._send(chunk, is_last=True)
        elif self._unsent:
            self.send_headers(is_last=True)
        else:
            with self._sending():
                self._link.state.end_stream(self._stream)

    async def drain(self) -> None:
        """Do nothing, since each write waits until it is sent."""

    async def _send(self, data: bytes | bytearray | memoryview, is_last: bool) -> None:
        rest = memoryview(data)
        while rest:
            with self._sending():
                size = await self._link.room_for(self._stream)
                frame, rest = bytes(rest[:size]), rest[size:]
                self._link.state.send_data(self._stream, frame, end_stream=is_last and not rest)
                self.output_size += len(frame)

    @contextlib.contextmanager
    def _sending(self) -> Iterator[None]:
        """Flush what is sent inside, and fail on a closed stream as HTTP/1 does on a closed connection."""
        try:
            yield
        except ProtocolError as error:
            raise ConnectionResetError("the stream has closed") from error
        self._link.flush()
