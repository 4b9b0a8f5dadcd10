"""What some profiles do to a request, apart from the route's answer."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from aiohttp import hdrs, web

if TYPE_CHECKING:
    from tlslab_server.wire import Wire

Step = Callable[[web.BaseRequest, "Wire"], Awaitable[None]]
"""Runs before the route, and raises if the route is not to answer."""

LARGEST_BODY = 100 * 1024


class UnmeasuredRequest(web.BaseRequest):
    """A request whose answer does not say how long it is."""

    async def _prepare_hook(self, response: web.StreamResponse) -> None:
        response.headers.pop(hdrs.CONTENT_LENGTH, None)


async def demand_certificate(request: web.BaseRequest, wire: "Wire") -> None:
    if refusal := await wire.ask_for_certificate():
        raise web.HTTPForbidden(text=f"{refusal} This server takes the one in TLSLAB_CLIENT_CERT.\n")


async def refuse_large_body(request: web.BaseRequest, wire: "Wire") -> None:
    """Answer 413 and close, with the body unread. One that does not declare its length is refused too."""
    size = request.content_length
    if request.body_exists and (size is None or size > LARGEST_BODY):
        refusal = web.HTTPRequestEntityTooLarge(LARGEST_BODY, size or 0)
        refusal.force_close()
        await refusal.prepare(request)
        await refusal.write_eof()
        wire.hang_up()
        raise refusal


async def drop_second_request(request: web.BaseRequest, wire: "Wire") -> None:
    """Close as a server does whose idle timeout ends just as the client reuses the connection."""
    wire.requests += 1
    if wire.requests > 1:
        wire.hang_up()
        await asyncio.Future()  # the connection's end cancels the handler
