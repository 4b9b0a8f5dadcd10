"""Follows the TCP connections of a driver, from the kernel's tables: how long it waits, and whom it calls."""

import socket
import struct

from tlslab_probe.events import wall_clock
from tlslab_probe.type_names import Any, Iterator  # noqa: F401

_SOCK_DIAG, _BY_FAMILY, _DUMP, _INFO = 4, 20, 0x301, 2
_ESTABLISHED = 1 << 1
_MESSAGE = 72
"""The size of an inet_diag_msg."""


class Connection(object):
    def __init__(self, message):
        # type: (bytes) -> None
        self.port, self.far_port = struct.unpack_from("!HH", message, 4)
        self.cookie, self.inode = message[44:52], struct.unpack_from("I", message, 68)[0]
        self.since_sent = self.since_received = 0.0
        self.sent = self.received = 0
        at = _MESSAGE
        while at + 4 <= len(message):
            size, kind = struct.unpack_from("HH", message, at)
            if kind == _INFO and size >= 4 + 136:
                sent, _, received = struct.unpack_from("III", message, at + 4 + 44)
                self.since_sent, self.since_received = sent / 1000.0, received / 1000.0
                self.sent, self.received = struct.unpack_from("QQ", message, at + 4 + 120)
            at += max(4, (size + 3) & ~3)


def _dump(link, family):
    # type: (Any, int) -> Iterator[Connection]
    request = struct.pack("BBBxI48x", family, socket.IPPROTO_TCP, 1 << (_INFO - 1), _ESTABLISHED)
    link.send(struct.pack("IHHII", 16 + len(request), _BY_FAMILY, _DUMP, 0, 0) + request)
    while True:
        data, at = link.recv(1 << 16), 0
        while at < len(data):
            size, kind = struct.unpack_from("IH", data, at)
            if kind != _BY_FAMILY:
                return
            yield Connection(data[at + 16 : at + size])
            at += (size + 3) & ~3


def connections():
    # type: () -> list[Connection]
    """Return those that are established in this network, or none if the kernel does not say."""
    try:
        link = socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _SOCK_DIAG)
        try:
            return [one for family in (socket.AF_INET, socket.AF_INET6) for one in _dump(link, family)]
        finally:
            link.close()
    except EnvironmentError:
        return []


class Waits(object):
    """Times each request at a service's ports, from its last byte to the start of the answer.

    One that comes and goes between two looks is missed.
    """

    def __init__(self):
        # type: () -> None
        self.seconds = []  # type: list[float]
        self.most_at_once = 0
        self._counts = {}  # type: dict[bytes, tuple[int, int]]
        self._asked = {}  # type: dict[bytes, float]

    def look(self, accepted):
        # type: (list[Connection]) -> None
        """Take the service's ends of its callers' connections."""
        now, counts = wall_clock(), dict((one.cookie, (one.sent, one.received)) for one in accepted)
        for cookie in [cookie for cookie in self._asked if cookie not in counts]:
            self.seconds.append(now - self._asked.pop(cookie))
        for one in accepted:
            sent, received = self._counts.get(one.cookie, (0, 0))
            if one.sent > sent and one.cookie in self._asked:
                self.seconds.append(max(0.0, now - one.since_sent - self._asked.pop(one.cookie)))
            if one.received > received and (one.sent == sent or one.since_received < one.since_sent):
                self._asked[one.cookie] = now - one.since_received
        self._counts, self.most_at_once = counts, max(self.most_at_once, len(self._asked))
