"""`dead-ipv6`: each name also has an IPv6 address, at which the lab listens and never answers."""

import socket
import struct
import time
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import Any

from tlslab_server.injections.injection import Injection
from tlslab_server.ledger import Ledger

_IPV6_AND_TCP = struct.Struct("!6xB17x16sHHI5xB")
"""The next header and the destination; then the ports, the sequence number and the flags."""
_SYN = 0x02
_LONGEST_SILENCE = 2.5
"""The sandbox's kernel sends a SYN again after 1 s, and gives up 2 s later."""
_SOONEST_FALLBACK = 0.1
"""The least that RFC 8305 recommends."""
_ABANDONED_AFTER = 10.0


class DeadIpv6(Injection):
    IPV6_ADDRESS = "2001:2::1"  # the sandbox has a link that leads from it to `overhear`

    def __init__(self, ledger: Ledger, value: float = 0, round_: Mapping[str, Any] = {}) -> None:
        super().__init__(ledger, value, round_)
        self._dead = socket.inet_pton(socket.AF_INET6, self.IPV6_ADDRESS)
        self._sequence_numbers: dict[int, int] = {}
        """Of the last SYN from each port."""
        self.restart()

    def restart(self) -> None:
        self.struck = 0
        self._tries: defaultdict[int, list[float]] = defaultdict(list)
        """When each began, by the server's port."""
        self._connections: defaultdict[int, list[float]] = defaultdict(list)

    def overhear(self, packet: bytes) -> None:
        if len(packet) < _IPV6_AND_TCP.size:
            return
        protocol, address, own_port, port, sequence, flags = _IPV6_AND_TCP.unpack_from(packet)
        if (protocol, address) != (socket.IPPROTO_TCP, self._dead) or not flags & _SYN:
            return
        self.ledger.expect_silence(_LONGEST_SILENCE)
        if self._sequence_numbers.get(own_port) != sequence:
            self._sequence_numbers[own_port] = sequence
            self.struck += 1
            self._tries[port].append(time.monotonic())

    async def carry(self, connection: socket.socket) -> socket.socket:
        self._connections[connection.getsockname()[1]].append(time.monotonic())
        return connection

    def report(self) -> dict[str, Any]:
        lost = [
            each for port, tries in self._tries.items() for each in losses(tries, self._connections[port])
        ]
        seconds = {"least": round(min(lost, default=0), 4), "median": round(median(lost or [0]), 4)}
        return super().report() | {"fallbacks": {"count": len(lost), **seconds}}


def losses(tries: Sequence[float], connections: Sequence[float]) -> Iterator[float]:
    """Yield the seconds from each try to the connection over IPv4 that followed it, first to first.

    Where there are more connections than tries, one that comes at once had none. aiohttp, for one, starts
    every other connection with IPv4.
    """
    waiting, without_a_try = deque(tries), len(connections) - len(tries)
    for at in connections:
        while waiting and at - waiting[0] > _ABANDONED_AFTER:
            waiting.popleft()
        if not waiting or at - waiting[0] < (_SOONEST_FALLBACK if without_a_try > 0 else 0):
            without_a_try -= 1
        else:
            yield at - waiting.popleft()


INJECTION = DeadIpv6
