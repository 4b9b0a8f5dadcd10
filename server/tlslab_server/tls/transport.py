"""The TLS layer of a profile: the protocol of the TCP socket, and the transport of the HTTP handler.

asyncio's own TLS layer takes only the standard library's contexts, sends no alert when it refuses a
handshake, and cannot close without a close_notify.
"""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

from tlslab_server.ledger import Ledger
from tlslab_server.profiles import Profile
from tlslab_server.tls.connection import TlsFailure, TlsSession

_RECORD_HEADER = 5
_HANDSHAKE_RECORD = 22


class TlsTransport(asyncio.Protocol, asyncio.Transport):
    _tcp: asyncio.Transport

    def __init__(
        self, profile: Profile, session: TlsSession, ledger: Ledger, handler: Callable[[], asyncio.Protocol]
    ) -> None:
        asyncio.Transport.__init__(self)
        self._profile = profile
        self._session = session
        self._ledger = ledger
        self._new_handler = handler
        self._handler: asyncio.Protocol | None = None
        self._hello: bytearray | None = bytearray()
        """The first record, until all of it has come."""
        self._has_failed = False
        self._answered = asyncio.Event()
        self.requests = 0

    def connection_made(self, transport: Any) -> None:
        self._tcp = transport

    def data_received(self, data: bytes) -> None:
        if self._has_failed or not (data := self._screen_hello(data)):
            return
        session = self._session
        try:
            plain = session.receive(data)
        except TlsFailure as failure:
            self._fail(str(failure))
            self.hang_up()
            return
        self._flush()
        if session.version and not self._handler:
            self._ledger.handshake(session.version, session.resumed)
            self._handler = self._new_handler()
            self._handler.connection_made(self)
        if plain and self._handler:
            self._handler.data_received(plain)
        if not session.is_asking:
            self._answered.set()
        if session.is_over:
            self.close()

    def _screen_hello(self, data: bytes) -> bytes:
        """Return the bytes to pass on: none until the hello is whole, or if the profile refuses it."""
        hello, profile = self._hello, self._profile
        if hello is None:
            return data
        hello += data
        size = _RECORD_HEADER + int.from_bytes(hello[3:_RECORD_HEADER])
        if hello[0] == _HANDSHAKE_RECORD and len(hello) < size:
            return b""
        self._hello = None
        if profile.hangs_up_on_hello:
            self._fail("server hung up on the hello")
            self.hang_up()
        elif profile.longest_hello and len(hello) > profile.longest_hello:
            self._fail(f"server ignored a hello of {len(hello)} bytes")
        return b"" if self._has_failed else bytes(hello)

    def _fail(self, how: str) -> None:
        if not (self._handler or self._has_failed):
            self._ledger.handshake_failed(how)
        self._has_failed = True

    def connection_lost(self, error: Exception | None) -> None:
        self._fail("client hung up")
        if self._handler:
            self._handler.connection_lost(error)

    def pause_writing(self) -> None:
        if self._handler:
            self._handler.pause_writing()

    def resume_writing(self) -> None:
        if self._handler:
            self._handler.resume_writing()

    async def ask_for_certificate(self) -> str | None:
        """Ask the client for its certificate, unless it has shown one. Return why there is none."""
        session = self._session
        if not session.has_certificate and session.version == "TLSv1.3":
            if not session.ask_for_certificate():
                return "The client did not offer post-handshake authentication."
            self._flush()
            self._answered.clear()
            self.resume_reading()
            await self._answered.wait()
        return None if session.has_certificate else "The client sent no certificate."

    def hang_up(self) -> None:
        """Close with no close_notify. If data is unread, the client sees the end before it sees the reset."""
        self._flush()
        with contextlib.suppress(OSError):
            self._tcp.write_eof()
        self._tcp.close()

    def _flush(self) -> None:
        if (data := self._session.outgoing()) and not self.is_closing():
            self._tcp.write(data)

    def write(self, data: bytes | bytearray | memoryview) -> None:
        if data and not self.is_closing():
            self._session.send(bytes(data))
            self._flush()

    def close(self) -> None:
        if not (self.is_closing() or self._profile.ends_by_closing):
            self._session.send_close_notify()
        self.hang_up()

    def abort(self) -> None:
        if hasattr(self, "_tcp"):  # asyncio connects a protocol one turn after making it
            self._tcp.abort()

    def set_protocol(self, protocol: Any) -> None:
        self._handler = protocol

    def is_closing(self) -> bool:
        return self._tcp.is_closing()

    def pause_reading(self) -> None:
        if not self._session.is_asking:  # the certificate comes after the whole of the request's body
            self._tcp.pause_reading()

    def resume_reading(self) -> None:
        self._tcp.resume_reading()

    def get_extra_info(self, name: str, default: Any = None) -> Any:
        """Answer as the socket does, but with an `sslcontext`, which aiohttp takes to mean HTTPS."""
        own = {"sslcontext": self._session, "alpn": self._session.alpn}
        return own[name] if name in own else self._tcp.get_extra_info(name, default)
