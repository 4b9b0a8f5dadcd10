"""Looks at what a client has sent, and leaves it in the socket for whoever serves the connection."""

import asyncio
import select
import socket
import ssl
from collections.abc import Callable

_HANDSHAKE = b"\x16"
MOST_BYTES = 32 * 1024
_RECORD_HEADER = 5
_PAUSE = 0.005


async def first_bytes(connection: socket.socket, is_enough: Callable[[bytes], bool] = bool) -> bytes:
    """Wait until enough has come, and return it. Return less if the client has closed, or sends too much."""
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(connection, readable.set)
    try:
        await readable.wait()
    finally:
        loop.remove_reader(connection)
    while True:
        data = connection.recv(MOST_BYTES, socket.MSG_PEEK)
        if is_enough(data) or len(data) == MOST_BYTES or _has_ended(connection):
            return data
        await asyncio.sleep(_PAUSE)  # a socket with unread bytes is always readable


def _has_ended(connection: socket.socket) -> bool:
    watch = select.poll()
    watch.register(connection, select.POLLRDHUP)
    return bool(watch.poll(0))


async def is_tls(connection: socket.socket) -> bool:
    return (await first_bytes(connection)).startswith(_HANDSHAKE)


async def server_name(connection: socket.socket) -> str | None:
    """Return the name in the client's TLS hello, if it has one."""
    hello = await first_bytes(
        connection, lambda data: len(data) >= _RECORD_HEADER + int.from_bytes(data[3:_RECORD_HEADER])
    )
    names: list[str | None] = [None]
    context, incoming = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.MemoryBIO()
    context.sni_callback = lambda _, name, __: names.append(name)
    incoming.write(hello)
    try:
        context.wrap_bio(incoming, ssl.MemoryBIO(), server_side=True).do_handshake()
    except ssl.SSLError:  # always, since the context has no certificate
        return names[-1]
    return None
