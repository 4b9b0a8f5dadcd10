"""What some profiles do to a request, apart from the route's answer."""

import asyncio

from aiohttp import hdrs, web

from tlslab_server.profiles import Profile
from tlslab_server.tls.transport import TlsTransport

LARGEST_BODY = 100 * 1024


class LengthlessRequest(web.BaseRequest):
    """A request whose answer has no Content-Length."""

    async def _prepare_hook(self, response: web.StreamResponse) -> None:
        response.headers.pop(hdrs.CONTENT_LENGTH, None)


async def before_answer(profile: Profile, request: web.BaseRequest, transport: TlsTransport) -> None:
    """Apply a profile to a request. Raise if the route is not to answer it."""
    if profile.asks_for_certificate and (refusal := await transport.ask_for_certificate()):
        raise web.HTTPForbidden(text=f"{refusal} This server takes the one in TLSLAB_CLIENT_CERT.\n")
    if profile.refuses_large_bodies:
        await _refuse_large_body(request, transport)
    if profile.drops_second_request:
        await _drop_second_request(transport)


async def _refuse_large_body(request: web.BaseRequest, transport: TlsTransport) -> None:
    """Answer 413 and close, with the body unread. One that does not declare its length is refused too."""
    size = request.content_length
    if request.body_exists and (size is None or size > LARGEST_BODY):
        refusal = web.HTTPRequestEntityTooLarge(LARGEST_BODY, size or 0)
        refusal.force_close()
        await refusal.prepare(request)
        await refusal.write_eof()
        transport.hang_up()
        raise refusal


async def _drop_second_request(transport: TlsTransport) -> None:
    """Close as a server does whose idle timeout ends just as the client reuses the connection."""
    transport.requests += 1
    if transport.requests > 1:
        transport.hang_up()
        await asyncio.Future()  # the connection's end cancels the handler
