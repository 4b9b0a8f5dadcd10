"""The paths that the server answers. They follow httpbin's."""

import asyncio
import math
import random

from aiohttp import web

MAX_BYTES = 100 * 1024 * 1024
MAX_ECHO = 64 * 1024
PATHS = "/get /post /delay/SECONDS /bytes/N /status/CODE /drip?duration=&numbytes=&delay= /ledger"


def is_delayed(path: str) -> bool:
    """Whether the answer takes time, so that requests to this path can overlap."""
    return path.startswith("/delay/") or path == "/drip"


def name_of(request: web.BaseRequest) -> str:
    """Return the method and the route, without the arguments that may differ from run to run."""
    return f"{request.method} /{request.path.lstrip('/').partition('/')[0][:40]}"


async def answer(request: web.BaseRequest) -> web.StreamResponse:
    match request.path.split("/")[1:]:
        case ["get" | "post" | "put" | "patch" | "delete" as method]:
            if request.method.lower() != method and (method, request.method) != ("get", "HEAD"):
                raise web.HTTPMethodNotAllowed(request.method, [method.upper()])
            return await _echo(request)
        case ["delay", seconds]:
            # The body is read after the wait, as by a slow endpoint: an upload fills the send buffer.
            await asyncio.sleep(_number(seconds))
            return await _echo(request)
        case ["bytes", size]:
            return web.Response(body=random.randbytes(int(_number(size, high=MAX_BYTES))))
        case ["status", code]:
            status = int(_number(code, low=200, high=599))
            moved = status in (301, 302, 303, 307, 308)
            return web.Response(status=status, headers={"Location": "/get"} if moved else None)
        case ["drip"]:
            return await _drip(request)
        case [""]:
            return web.Response(text=f"tlslab answers {PATHS}\n")
    raise web.HTTPNotFound(text=f"No such path. tlslab answers {PATHS}\n")


def _number(text: str, low: float = 0, high: float = 1e9) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not low <= value <= high:
        raise web.HTTPBadRequest(text=f"{text!r} is not a number from {low:.0f} to {high:.0f}\n")
    return value


async def _echo(request: web.BaseRequest) -> web.Response:
    if request.headers.get("Expect", "").lower() == "100-continue":
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        request.writer.output_size = 0
    head, size = b"", 0
    async for chunk in request.content.iter_any():
        head += chunk[: MAX_ECHO - len(head)]
        size += len(chunk)
    return web.json_response(
        {
            "method": request.method,
            "url": f"{request.scheme}://{request.host}{request.raw_path}",
            "args": dict(request.query),
            "headers": dict(request.headers),
            "origin": request.remote,
            "data": head.decode(errors="replace"),
            "bytes": size,
        }
    )


async def _drip(request: web.BaseRequest) -> web.StreamResponse:
    size = int(_number(request.query.get("numbytes", "10"), low=1, high=MAX_BYTES))
    duration = _number(request.query.get("duration", "2"))
    response = web.StreamResponse(status=int(_number(request.query.get("code", "200"), 200, 599)))
    response.content_length = size
    await asyncio.sleep(_number(request.query.get("delay", "0")))
    await response.prepare(request)
    for _ in range(size):
        await asyncio.sleep(duration / size)
        await response.write(b"*")
    return response
