"""The lab's resolver, in which every name but a database's has the server's address."""

import asyncio
import contextlib
import socket
import struct
from collections.abc import Callable, Collection
from typing import Protocol

from tlslab_server.injections.injection import Injection

_TTL = 60
_LOOPBACK = "127.0.0.1"
_BUFFER_BYTES = 4 * 1024 * 1024  # a dropped query costs the client five seconds


class Asker(Protocol):
    """The sandbox that a query comes from."""

    on_loopback: Collection[str]
    """The names of its databases."""

    @property
    def injection(self) -> Injection: ...

    def asked_for(self, name: str) -> None:
        """Hear that a name was given the server's address."""


def reply_to(query: bytes, address: str, asker: Asker | None) -> tuple[bytes, float]:
    """Return the reply, which is empty if the query is not DNS, and the seconds for which to hold it.

    Unless an injection adds one, a name has no AAAA record, so a client falls back to IPv4 at once.
    """
    from dnslib import AAAA, QTYPE, RCODE, RR, A, DNSError, DNSRecord

    try:
        request = DNSRecord.parse(query)
    except DNSError:
        return b"", 0
    reply, kind = request.reply(), request.q.qtype
    name = str(request.q.qname).lower().removesuffix(".")
    is_loopback = f".{name}".endswith(".localhost") or bool(asker and name in asker.on_loopback)
    if name.endswith((".in-addr.arpa", ".ip6.arpa")):
        reply.header.rcode = RCODE.NXDOMAIN
    elif kind in (QTYPE.A, QTYPE.ANY):
        reply.add_answer(RR(request.q.qname, rdata=A(_LOOPBACK if is_loopback else address), ttl=_TTL))
        if asker and not is_loopback:
            asker.asked_for(name)
    elif kind == QTYPE.AAAA and asker and not is_loopback and (other := asker.injection.IPV6_ADDRESS):
        reply.add_answer(RR(request.q.qname, QTYPE.AAAA, rdata=AAAA(other), ttl=_TTL))
    return bytes(reply.pack()), asker.injection.look_up(QTYPE.get(kind)) if asker else 0


class Resolver(asyncio.DatagramProtocol):
    def __init__(self, address_for: Callable[[str], str], asker_at: Callable[[str], Asker | None]) -> None:
        """For a client's address, `address_for` gives the server's."""
        self._address_for = address_for
        self._asker_at = asker_at

    async def serve(self, datagrams: socket.socket, listener: socket.socket) -> None:
        datagrams.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, _BUFFER_BYTES)
        self._udp, _ = await asyncio.get_running_loop().create_datagram_endpoint(lambda: self, sock=datagrams)
        self._tcp = await asyncio.start_server(self._answer_over_tcp, sock=listener)

    def close(self) -> None:
        self._udp.close()
        self._tcp.close()

    def _answer(
        self, query: bytes, client: str, transport: asyncio.BaseTransport, send: Callable[[bytes], None]
    ) -> None:
        """Send the reply when it is due. Queries wait side by side, as those for A and AAAA must."""
        reply, seconds = reply_to(query, self._address_for(client), self._asker_at(client))

        def send_if_open() -> None:
            if reply and not transport.is_closing():
                send(reply)

        if seconds:
            asyncio.get_running_loop().call_later(seconds, send_if_open)
        else:
            send_if_open()

    def datagram_received(self, data: bytes, addr: tuple[str, int]) -> None:
        self._answer(data, addr[0], self._udp, lambda reply: self._udp.sendto(reply, addr))

    async def _answer_over_tcp(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        def send(reply: bytes) -> None:
            writer.write(struct.pack("!H", len(reply)) + reply)

        with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            client = writer.get_extra_info("peername")[0]
            while True:
                (size,) = struct.unpack("!H", await reader.readexactly(2))
                self._answer(await reader.readexactly(size), client, writer.transport, send)
