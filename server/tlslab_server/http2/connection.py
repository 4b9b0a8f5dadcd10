"""One HTTP/2 connection: its frames, its windows, and a handler for each stream."""

import asyncio
import contextlib
from collections.abc import Callable
from typing import Any

from aiohttp import web
from aiohttp.tcp_helpers import tcp_nodelay
from h2 import events
from h2.config import H2Configuration
from h2.connection import H2Connection
from h2.errors import ErrorCodes
from h2.exceptions import DenialOfServiceError, ProtocolError
from h2.settings import SettingCodes, Settings

from tlslab_server.behaviour import LengthlessRequest
from tlslab_server.http2.link import Link
from tlslab_server.http2.stream import WINDOW, Stream
from tlslab_server.http2.writer import Writer
from tlslab_server.ledger import Ledger
from tlslab_server.protocol import MAX_LINE, refusal_of

MOST_STREAMS = 100
"""On one connection, as at many real servers. A client that forgets to reset its streams runs into it."""
_CONNECTION_WINDOW = 16 * WINDOW


def _new_state() -> H2Connection:
    state = H2Connection(H2Configuration(client_side=False))
    limits = {
        SettingCodes.MAX_CONCURRENT_STREAMS: MOST_STREAMS,
        SettingCodes.INITIAL_WINDOW_SIZE: WINDOW,
        SettingCodes.MAX_HEADER_LIST_SIZE: MAX_LINE,
    }
    state.local_settings = Settings(client=False, initial_values=limits)
    state.decoder.max_header_list_size = MAX_LINE
    state.initiate_connection()
    state.increment_flow_control_window(_CONNECTION_WINDOW)
    return state


class Http2Connection(asyncio.Protocol):
    """`on_refusal` takes a reason, and whether the request reached the handler."""

    transport: asyncio.Transport
    _task_handler = None  # aiohttp's server asks each of its connections for this

    def __init__(self, server: web.Server, ledger: Ledger, on_refusal: Callable[[str, bool], None]) -> None:
        self._server: Any = server
        self._ledger = ledger
        self._on_refusal = on_refusal
        self._handlers: dict[int, tuple[Stream, asyncio.Task[None]]] = {}
        self._owed = 0

    def connection_made(self, transport: Any) -> None:
        tcp_nodelay(transport, True)
        self.transport, self._link = transport, Link(_new_state(), transport)
        self._server.connection_made(self, transport)
        self._link.flush()

    def connection_lost(self, error: Exception | None) -> None:
        self._server.connection_lost(self, error)
        for _, handler in self._handlers.values():
            handler.cancel()

    def pause_writing(self) -> None:
        self._link.is_full = True

    def resume_writing(self) -> None:
        self._link.is_full = False
        self._link.wake()

    def data_received(self, data: bytes) -> None:
        try:
            for event in self._link.state.receive_data(data):
                self._take(event)
        except ProtocolError as error:  # h2 has queued a GOAWAY
            if isinstance(error, DenialOfServiceError):
                self._on_refusal(f"headers of over {MAX_LINE // 2**20} MB in all, over HTTP/2", False)
            else:  # its text may quote a header, which may hold a secret
                self._ledger.broke_http2(type(error).__name__)
            self._link.close()
        self._link.flush()

    def abandon(self, stream: int) -> None:
        """Stop answering a stream. It stays open, and counts toward the limit."""
        if stream in self._handlers:
            self._handlers[stream][1].cancel()

    def _take(self, event: events.Event) -> None:
        stream, _ = self._handlers.get(getattr(event, "stream_id", 0), (None, None))
        match event:
            case events.RequestReceived():
                stream = Stream(self._link, event.stream_id, event.headers, not event.stream_ended)
                handler = asyncio.create_task(self._serve(stream))
                handler.add_done_callback(lambda _: self._handlers.pop(event.stream_id))
                self._handlers[event.stream_id] = stream, handler
            case events.DataReceived():
                self._acknowledge(event.flow_controlled_length)
                if stream:
                    stream.receive(event.data, event.flow_controlled_length)
            case events.StreamEnded() if stream:
                stream.end()
            case events.StreamReset():
                self.abandon(event.stream_id)
            case events.WindowUpdated() | events.RemoteSettingsChanged():
                self._link.wake()
            case events.ConnectionTerminated():
                self._link.close()

    def _acknowledge(self, size: int) -> None:
        """Reopen the connection's window at once, so that one unread body holds up no other."""
        self._owed += size
        if self._owed >= WINDOW:
            self._link.state.increment_flow_control_window(self._owed)
            self._owed = 0

    async def _serve(self, stream: Stream) -> None:
        writer = Writer(self._link, stream.number)
        try:
            task = asyncio.current_task()
            request = self._server.request_factory(stream.message(), stream.body, stream, writer, task)
            response = await self._answer(request)
            await response.prepare(request)
            await response.write_eof()
            if isinstance(request, LengthlessRequest):  # its profile ends each answer so
                self._link.close()
            await stream.discard_body()
        except (ConnectionError, ProtocolError, ValueError):
            with contextlib.suppress(ProtocolError):
                self._link.state.reset_stream(stream.number, ErrorCodes.INTERNAL_ERROR)
            self._link.flush()

    async def _answer(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            response: web.StreamResponse = await self._server.request_handler(request)
        except web.HTTPException as status:
            return status
        except ConnectionError:
            raise
        except Exception as error:
            code, reason = refusal_of(error)
            self._on_refusal(reason, True)
            if request.writer.output_size:
                raise ConnectionError("a part of the answer has been sent") from error
            return web.Response(status=code, text=f"tlslab's server does not take {reason}.\n")
        return response
