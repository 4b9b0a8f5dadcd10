"""Reports each try at the address of `--inject dead-ipv6`, and whether the client waited for its end."""

import weakref

from tlslab_probe.events import emit
from tlslab_probe.type_names import Any  # noqa: F401

ADDRESS = "2001:2::1"

_under_way = []  # type: list[Any]  # weak references to the sockets of an event loop's tries


def note(sock, host, site, is_closed):
    # type: (Any, Any, int, Any) -> None
    """Hear that a call of `connect` has returned or raised.

    An event loop's returns at once. With Happy Eyeballs, its try is still open when it goes on to IPv4.
    """
    if host == ADDRESS:
        timeout = sock.gettimeout()
        emit("dead-connect", site=site, timeout=timeout)
        if timeout == 0:
            _under_way.append(weakref.ref(sock))
    elif _under_way:
        _under_way[:] = [each for each in _under_way if not is_closed(each())]
        if not _under_way:
            emit("late-fallback")
