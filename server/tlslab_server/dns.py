"""The lab's resolver, in which every name but a database's has one address: the server's."""

import asyncio
import contextlib
import socket
import struct
from collections.abc import Callable, Collection

_TTL = 60
_LOOPBACK = "127.0.0.1"
_BUFFER_BYTES = 4 * 1024 * 1024  # a dropped query costs the client five seconds

OnName = Callable[[str, str], None]
"""Takes the address of a client, and the name that it asked for."""


def reply_to(query: bytes, address: str, on_loopback: Collection[str] = ()) -> tuple[bytes, str | None]:
    """Return the reply, which is empty if the query is not DNS, and the name if it got `address`.

    A name has no record of another type, so a client that asks for IPv6 falls back at once.
    """
    from dnslib import QTYPE, RCODE, RR, A, DNSError, DNSRecord

    try:
        request = DNSRecord.parse(query)
    except DNSError:
        return b"", None
    reply, name = request.reply(), str(request.q.qname).lower().removesuffix(".")
    is_loopback = f".{name}".endswith(".localhost") or name in on_loopback
    if name.endswith((".in-addr.arpa", ".ip6.arpa")):
        reply.header.rcode = RCODE.NXDOMAIN
    elif request.q.qtype in (QTYPE.A, QTYPE.ANY):
        reply.add_answer(RR(request.q.qname, rdata=A(_LOOPBACK if is_loopback else address), ttl=_TTL))
    return bytes(reply.pack()), name if reply.rr and not is_loopback else None


class Resolver(asyncio.DatagramProtocol):
    def __init__(
        self,
        address_for: Callable[[str], str],
        on_name: OnName,
        on_loopback: Callable[[str], Collection[str]] = lambda _: (),
    ) -> None:
        """For a client, `address_for` gives the server's address, and `on_loopback` its databases' names."""
        self._on_loopback = on_loopback
        self._address_for = address_for
        self._on_name = on_name

    async def serve(self, datagrams: socket.socket, listener: socket.socket) -> None:
        datagrams.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
        self._udp, _ = await asyncio.get_running_loop().create_datagram_endpoint(lambda: self, sock=datagrams)
        self._tcp = await asyncio.start_server(self._answer_over_tcp, sock=listener)

    def close(self) -> None:
        self._udp.close()
        self._tcp.close()

    def _reply(self, query: bytes, client: str) -> bytes:
        reply, name = reply_to(query, self._address_for(client), self._on_loopback(client))
        if name:
            self._on_name(client, name)
        return reply

    def datagram_received(self, data: bytes, addr: tuple[str, int]) -> None:
        if reply := self._reply(data, addr[0]):
            self._udp.sendto(reply, addr)

    async def _answer_over_tcp(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                (size,) = struct.unpack("!H", await reader.readexactly(2))
                reply = self._reply(await reader.readexactly(size), writer.get_extra_info("peername")[0])
                writer.write(struct.pack("!H", len(reply)) + reply)
