"""Asks the lab's PostgreSQL whether it is at work. A worker that waits for a query looks idle."""

import socket
import struct

from tlslab_probe.type_names import Any  # noqa: F401

_PROTOCOL = 3 << 16
_LOGIN = b"user\0postgres\0database\0template1\0\0"
_QUESTION = (
    b"SELECT 1 FROM pg_stat_activity WHERE state = 'active' AND client_addr IS NOT NULL"
    b" AND pid <> pg_backend_pid()\0"
)
_PATIENCE = 2.0


def _kinds_until_ready(answers):
    # type: (Any) -> list[bytes]
    """Read the server's messages up to ReadyForQuery, and return the letter of each."""
    kinds = []  # type: list[bytes]
    while kinds[-1:] != [b"Z"]:
        kind, size = struct.unpack("!cI", answers.read(5))
        answers.read(size - 4)
        kinds.append(kind)
    return kinds


def has_any(port):
    # type: (int) -> bool
    """Check for a client's query that has not ended. A server that does not say has none."""
    link = socket.socket()
    link.settimeout(_PATIENCE)
    answers = link.makefile("rb")
    try:
        link.connect(("127.0.0.1", port))
        link.sendall(struct.pack("!II", 8 + len(_LOGIN), _PROTOCOL) + _LOGIN)
        _kinds_until_ready(answers)
        link.sendall(struct.pack("!cI", b"Q", 4 + len(_QUESTION)) + _QUESTION + struct.pack("!cI", b"X", 4))
        return b"D" in _kinds_until_ready(answers)
    except (EnvironmentError, struct.error):
        return False
    finally:
        answers.close()
        link.close()
