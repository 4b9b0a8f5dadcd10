"""The paths that the server answers. They follow httpbin's."""

import asyncio
import math
import random

from aiohttp import web

from tlslab_server.echo import echo, read_body
from tlslab_server.pacing import delay

MAX_BYTES = 100 * 1024 * 1024
PATHS = "/get /post /delay/SECONDS /bytes/N /status/CODE /drip?duration=&numbytes=&delay= /ledger"
_HTTPBIN_BYTES = 100 * 1024
_EMPTY_PAGE = {"Content-Type": "text/html; charset=utf-8"}
_STATUS_HEADERS = {
    **{status: {"Location": "/get"} for status in (301, 302, 303, 305, 307, 308)},
    401: {"WWW-Authenticate": 'Basic realm="tlslab"'},
    407: {"Proxy-Authenticate": 'Basic realm="tlslab"'},
}


def is_delayed(request: web.BaseRequest) -> bool:
    """Tell whether the answer takes time, so that requests to this path can overlap."""
    return request.path.startswith("/delay/") or request.path == "/drip"


def is_brief(_: web.BaseRequest) -> bool:
    """Tell whether the delay is a recording's, and too short to show overlap. Here the script chooses it."""
    return False


def name_of(request: web.BaseRequest) -> str:
    """Return the method and the route, without the arguments that may differ from run to run."""
    return f"{request.method} /{request.path.lstrip('/').partition('/')[0][:40]}"


async def answer(request: web.BaseRequest) -> web.StreamResponse:
    match request.path.split("/")[1:]:
        case ["get" | "post" | "put" | "patch" | "delete" as method]:
            if request.method == "OPTIONS":
                return web.Response(headers={"Allow": f"{method.upper()}, OPTIONS"})
            if request.method.lower() != method and (method, request.method) != ("get", "HEAD"):
                raise web.HTTPMethodNotAllowed(request.method, [method.upper()])
            return await echo(request)
        case ["delay", seconds]:
            # The body is read after the wait, as by a slow endpoint: an upload fills the send buffer.
            await delay(request, _number(seconds))
            return await echo(request)
        case ["bytes", size]:
            body = _bytes(int(_number(size, high=MAX_BYTES)), request.query.get("seed"))
            return web.Response(body=body, content_type="application/octet-stream")
        case ["status", codes]:
            if "Expect" not in request.headers:  # a client that asks first may be told not to send it
                await read_body(request, keep=0)
            return _status(codes)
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


def _bytes(size: int, seed: str | None) -> bytes:
    """Return random bytes. With a seed, the first 100 KB are httpbin's, whose way to draw them is slow."""
    if seed is None:
        return random.randbytes(size)
    try:
        generator = random.Random(int(seed))
    except ValueError:
        raise web.HTTPBadRequest(text=f"the seed {seed!r} is not a whole number\n") from None
    head = bytes(generator.randint(0, 255) for _ in range(min(size, _HTTPBIN_BYTES)))
    return head + generator.randbytes(size - len(head))


def _status(codes: str) -> web.Response:
    """Answer with a status, or with one drawn from several that may have weights: 200:9,503."""
    choices = [choice.partition(":") for choice in codes.split(",")]
    statuses = [int(_number(code, low=200, high=599)) for code, _, _ in choices]
    weights = [_number(weight) if colon else 1 for _, colon, weight in choices]
    if not any(weights):
        raise web.HTTPBadRequest(text="every weight is 0\n")
    (status,) = random.choices(statuses, weights)
    return web.Response(status=status, headers=_STATUS_HEADERS.get(status, _EMPTY_PAGE))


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
