"""Times an answer: its delay, and a body in paced chunks, as an event stream has."""

import asyncio
from collections.abc import Sequence

from aiohttp import web

USUAL_INTERVAL = 0.05
USUAL_LENGTH = 2.0
"""In seconds. A stream that names no interval takes no longer than this."""


AT_ONCE = web.RequestKey("at_once", bool)
"""Set on a request that is to be answered without its route's delay."""


async def delay(request: web.BaseRequest, seconds: float) -> None:
    await asyncio.sleep(0 if request.get(AT_ONCE) else seconds)


async def send_paced(
    request: web.BaseRequest, response: web.StreamResponse, chunks: Sequence[str], interval: float | None
) -> web.StreamResponse:
    """Write each chunk at its time. The last comes with the body's end, since a client may leave at it."""
    is_of_events = chunks[0].startswith(("data:", "event:", "id:", "retry:", ":"))
    response.headers.setdefault(
        "Content-Type", f"text/{'event-stream' if is_of_events else 'plain'}; charset=utf-8"
    )
    if request.method == "HEAD":
        return response
    if interval is None:
        interval = min(USUAL_INTERVAL, USUAL_LENGTH / len(chunks))
    await response.prepare(request)
    clock = asyncio.get_running_loop().time
    began = clock()
    for number, chunk in enumerate(chunks[:-1], 1):
        await response.write(chunk.encode())
        await asyncio.sleep(began + number * interval - clock())
    await response.write_eof(chunks[-1].encode())
    return response
