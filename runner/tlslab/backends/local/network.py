"""The lab's network for a local sandbox: its namespaces, and the host's files that are hidden in them."""

import json
import os
import re
import shutil
import socket
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from tlslab.backends.local.child import Child
from tlslab.backends.network import Entrance, Network
from tlslab.base.errors import LabError

_SCRIPT = [sys.executable, "-I", "-S", str(Path(__file__).with_name("enter_network.py"))]
_MOST_SOCKETS = 253  # in one message
_PATIENCE = 120.0
_NAME_CACHES = ("/var/run/nscd", "/run/systemd/resolve/io.systemd.Resolve")
"""Daemons that would look a name up on the host, when asked through a Unix socket."""

Start = Callable[[Sequence[str], Sequence[int]], Child]
"""Starts a command behind a prefix, and passes it descriptors."""


def isolated(
    start: Start, network: Network, folder: Path, bundles: Collection[Path]
) -> tuple[Child, Entrance]:
    """Start a process in the lab's network. There, each bundle is a copy that `trust` can add to."""
    if sys.platform != "linux":
        raise _refusal("it needs Linux")
    from tlslab.backends.local.enter_network import SERVER_ADDRESS

    mounts = _resolver_files(folder / "etc") + _copies(bundles, folder / "bundles")
    plan = json.dumps({"ports": network.ports, "mounts": [list(map(str, pair)) for pair in mounts]})
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            child = start([*_SCRIPT, "new", str(theirs.fileno()), plan], [theirs.fileno()])
        ours.settimeout(_PATIENCE)
        said, descriptors, _, _ = socket.recv_fds(ours, 4096, _MOST_SOCKETS, socket.MSG_CMSG_CLOEXEC)
    if not descriptors:
        child.end(patience=5)
        raise _refusal(said.decode(errors="replace") or "the process that makes it died")
    return child, Entrance(SERVER_ADDRESS, sockets=tuple(socket.socket(fileno=each) for each in descriptors))


def joining(pid: int) -> list[str]:
    """Return the prefix that runs a command in the network of a process."""
    return [*_SCRIPT, "join", str(pid)]


def trust(folder: Path, authority: str) -> None:
    """Add a CA to the copies of the bundles, in place: a new file would not be the one that is mounted."""
    for copy in folder.glob("bundles/*"):
        with copy.open("a") as file:
            file.write(f"\n{authority}")


def without_proxies(variables: Mapping[str, str]) -> dict[str, str]:
    """The user's proxy is out of reach, and a client that tried it would reach nothing."""
    return {name: value for name, value in variables.items() if not name.lower().endswith("_proxy")}


def _refusal(cause: str) -> LabError:
    return LabError(
        f"this system does not let the lab give a process a network of its own ({cause}), so nothing was "
        "run. Use Docker: tlslab repro --backend docker. Or allow the real network with --network host."
    )


def _resolver_files(folder: Path) -> list[tuple[Path, Path]]:
    """Write the files that lead every look-up to the lab's resolver. Return each with the one it hides."""
    from tlslab.backends.local.enter_network import OWN_ADDRESS, RESOLVER

    switch = Path("/etc/nsswitch.conf")
    databases = switch.read_text(errors="replace") if switch.exists() else ""
    contents = {
        "resolv.conf": f"nameserver {RESOLVER[0]}\nsearch .\n",
        "hosts": f"127.0.0.1 localhost\n::1 localhost ip6-localhost\n{OWN_ADDRESS} {socket.gethostname()}\n",
        switch.name: "hosts: files dns\n" + re.sub(r"(?m)^\s*hosts\s*:.*", "", databases),
    }
    (folder / "empty").mkdir(parents=True)
    for name, text in contents.items():
        (folder / name).write_text(text)
    mounts = [(folder / name, Path("/etc", name)) for name in contents]
    mounts += [(folder / "empty" if os.path.isdir(at) else Path(os.devnull), Path(at)) for at in _NAME_CACHES]
    return [(source, target) for source, target in mounts if os.path.exists(target)]


def _copies(bundles: Collection[Path], folder: Path) -> list[tuple[Path, Path]]:
    folder.mkdir()
    return [(shutil.copyfile(path, folder / f"{number}.pem"), path) for number, path in enumerate(bundles)]
