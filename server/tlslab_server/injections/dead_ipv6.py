"""`dead-ipv6`: each name also has an IPv6 address, at which the lab listens and never answers."""

import socket
import struct
import time
from collections import defaultdict, deque
from collections.abc import Mapping
from statistics import median
from typing import Any

from tlslab_server.injections.injection import Injection
from tlslab_server.ledger import Ledger

_IPV6_AND_TCP = struct.Struct("!6xB17x16sHHI5xB")
"""The next header and the destination; then the ports, the sequence number and the flags."""
_SYN = 0x02
_LONGEST_SILENCE = 2.5
"""The sandbox's kernel sends a SYN again after 1 s, and gives up 2 s later."""
_ABANDONED_AFTER = 6.0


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
        self._tries: defaultdict[int, deque[float]] = defaultdict(deque)
        """When each began that no connection has followed yet, by the server's port."""
        self._lost: list[float] = []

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
        """Take a connection for the sequel of the oldest try at the same port."""
        now, tries = time.monotonic(), self._tries[connection.getsockname()[1]]
        while len(tries) > 1 and now - tries[0] > _ABANDONED_AFTER:
            tries.popleft()
        if tries and (lost := now - tries.popleft()) <= _ABANDONED_AFTER:
            self._lost.append(lost)
        return connection

    def report(self) -> dict[str, Any]:
        lost = self._lost or [0.0]
        seconds = {"least": round(min(lost), 4), "median": round(median(lost), 4)}
        return super().report() | {"fallbacks": {"count": len(self._lost), **seconds}}


INJECTION = DeadIpv6
