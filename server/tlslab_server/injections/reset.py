"""`reset`: the first answer to each URL is cut off by a TCP reset, in the middle of its body."""

import asyncio
import contextlib
import socket
import struct
from collections.abc import Mapping
from typing import Any

from aiohttp import web

from tlslab_server.echo import read_body
from tlslab_server.injections.clocked import ClockedInjection
from tlslab_server.injections.injection import Answer
from tlslab_server.ledger import Ledger

_HALF = b'{"ok": true, "items": ['
_FOR_THE_HALF_TO_ARRIVE = 0.05
_LINGER_NOT = struct.pack("ii", 1, 0)


class Reset(ClockedInjection):
    def __init__(self, ledger: Ledger, value: float = 0, round_: Mapping[str, Any] = {}) -> None:
        super().__init__(ledger, value, round_)
        self._cut: set[tuple[str, str, str]] = set()
        self._retried: set[tuple[str, str, str]] = set()

    async def answer(self, request: web.BaseRequest, usual: Answer) -> web.StreamResponse:
        asked, transport = (request.method, request.host, request.raw_path), request.transport
        if asked in self._cut:
            self._retried.add(asked)
        if asked in self._cut or request.method == "HEAD" or not transport:
            return await usual(request)
        self._cut.add(asked)
        self.struck += 1
        await read_body(request, keep=0)
        response = web.StreamResponse(headers={"Content-Type": "application/json"})
        response.content_length = 2 * len(_HALF)
        await response.prepare(request)
        await response.write(_HALF)
        await asyncio.sleep(_FOR_THE_HALF_TO_ARRIVE)
        with contextlib.suppress(OSError, AttributeError):  # the client has left
            transport.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _LINGER_NOT)
        transport.abort()
        raise ConnectionResetError

    def report(self) -> dict[str, Any]:
        return super().report() | {"asked_again": len(self._retried)}


INJECTION = Reset
