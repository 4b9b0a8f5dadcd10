"""The addresses of this process's open sockets, whoever made them."""

import os
import stat
import sys

from tlslab_probe.type_names import Any  # noqa: F401


def _numbers():
    # type: () -> list[int]
    found = []
    for name in os.listdir("/dev/fd"):
        try:
            if int(name) > 2 and stat.S_ISSOCK(os.fstat(int(name)).st_mode):
                found.append(int(name))
        except OSError:
            pass  # the listing's own descriptor
    return found


def _ends_of(number):
    # type: (int) -> tuple[Any, Any]
    native = __import__("_socket")
    # Any family's address fits where a Unix socket's does.
    if sys.version_info[0] == 2:
        copy = native.fromfd(number, native.AF_UNIX, native.SOCK_STREAM)
    else:
        copy = native.socket(native.AF_UNIX, native.SOCK_STREAM, 0, native.dup(number))
    try:
        local = copy.getsockname()
        try:
            return local, copy.getpeername()
        except native.error:
            return local, None
    finally:
        copy.close()


def ends():
    # type: () -> list[tuple[Any, Any]]
    """Return the local address and the peer of each socket. One that is not connected has None for a peer."""
    numbers = _numbers()
    # With a default timeout, a new socket object would make the descriptor non-blocking.
    if not numbers or __import__("_socket").getdefaulttimeout() is not None:
        return []
    return [_ends_of(number) for number in numbers]


def port_or_path(address):
    # type: (Any) -> Any
    return address[1] if isinstance(address, tuple) else address


def peers(bound_ports):
    # type: (set[int]) -> list[Any]
    """Return what the process is connected to, without the clients that it accepted."""
    found = ends()
    served = bound_ports | set(port_or_path(local) for local, peer in found if local and peer is None)
    return [peer for local, peer in found if peer and port_or_path(local) not in served]
