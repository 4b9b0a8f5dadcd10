"""Starts a local sandbox's agent in namespaces: the lab's network, a seal, or only some added files."""

import json
import os
import socket
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from tlslab.backends.local.child import Child
from tlslab.backends.local.namespaces.enter import Plan, Seal
from tlslab.base.data import IMAGES, PROBE

_ENTER = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from tlslab.backends.local.namespaces.enter import main; main(sys.argv[2:])"
)
_COMMAND = [sys.executable, "-I", "-S", "-c", _ENTER, str(Path(__file__).parents[3])]
_MOST_SOCKETS = 253  # in one message
_PATIENCE = 120.0
_WRITTEN = (
    *(f"/var/{name}" for name in ("tmp", "lib", "log", "cache", "spool", "www", "opt")),
    *("/run/lock", "/run/user", "/usr/local"),
)
"""Folders of root's in or below which an ordinary user may write."""

Start = Callable[[Sequence[str], Sequence[int]], Child]
"""Starts a command behind a prefix, and passes it descriptors."""


class NoNamespaces(Exception):
    """The system refused a step of the plan. The message says which."""


def isolated(start: Start, plan: Plan) -> tuple[Child, tuple[socket.socket, ...], int | None]:
    """Start a process as the plan says.

    Return it, the sockets by which it comes to the server, and a descriptor of its layers if it is sealed.
    """
    if sys.platform != "linux":
        raise NoNamespaces("it needs Linux")
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            child = start([*_COMMAND, "new", str(theirs.fileno()), json.dumps(plan)], [theirs.fileno()])
        ours.settimeout(_PATIENCE)
        said, descriptors, _, _ = socket.recv_fds(ours, 4096, _MOST_SOCKETS, socket.MSG_CMSG_CLOEXEC)
    if said != b".":
        child.end(patience=5)
        raise NoNamespaces(said.decode(errors="replace") or "the process that makes it died")
    layers = descriptors.pop() if plan["seal"] else None
    return child, tuple(socket.socket(fileno=each) for each in descriptors), layers


def joining(pid: int) -> list[str]:
    """Return the prefix that runs a command in the network of a process."""
    return [*_COMMAND, "join", str(pid)]


def beside(pid: int) -> list[str]:
    """Return the prefix that runs a server beside a process, with its working folder in memory."""
    return [*_COMMAND, "beside", str(pid)]


def seal_around(folder: Path, hidden: Sequence[Path]) -> Seal:
    """Describe the seal of the sandbox in `folder`, which must not see into the `hidden` folders."""
    usual = [os.getcwd(), os.path.expanduser("~"), tempfile.gettempdir(), *_WRITTEN]
    return {
        "own": str(folder),
        "hidden": list(map(str, hidden)),
        "written": list(map(os.path.realpath, usual)),
        "needed": [sys.executable, str(IMAGES), str(PROBE), os.getcwd()],
    }
