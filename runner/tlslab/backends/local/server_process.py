"""The local backend's server. It can be started early, so that it loads while the runner does."""

import contextlib
import socket
from collections.abc import Iterator, Sequence

from tlslab.backends.local.child import Child
from tlslab.backends.network import LAB_NAME
from tlslab.base.python_path import module_command

NAMES = ("localhost", LAB_NAME)


class ServerProcess(Child):
    def __init__(self) -> None:
        self._ours, theirs = socket.socketpair()
        self._descriptor = theirs.fileno()
        names = [word for name in NAMES for word in ("--name", name)]
        with theirs:
            super().__init__([*module_command("tlslab_server"), *names], descriptors=[self._descriptor])

    def pass_sockets(self, sockets: Sequence[socket.socket]) -> int:
        """Send sockets to the server, and return the descriptor from which it can take them."""
        with contextlib.suppress(ConnectionError):  # the request that follows tells that it died
            socket.send_fds(self._ours, [b"."], [each.fileno() for each in sockets])
        return self._descriptor

    def close(self) -> None:
        self.end(patience=0)
        self._ours.close()


_early: list[ServerProcess] = []


@contextlib.contextmanager
def started_early() -> Iterator[None]:
    """Start a server for `take` to return. If nothing takes it, it ends with the block."""
    with contextlib.suppress(OSError):  # `take` tries again, and then it is reported
        _early.append(ServerProcess())
    try:
        yield
    finally:
        while _early:
            _early.pop().close()


def take() -> ServerProcess:
    return _early.pop() if _early else ServerProcess()
