"""Replaces the host's resolver files, CA bundles and proxies for a local sandbox in the lab's network."""

import os
import re
import shutil
import socket
from collections.abc import Collection, Mapping
from pathlib import Path

from tlslab.backends.local.namespaces.lab_network import NO_IPV6, OWN_ADDRESS, RESOLVER
from tlslab.base.errors import LabError

_NAME_CACHES = ("/var/run/nscd", "/run/systemd/resolve/io.systemd.Resolve")
"""Daemons that would look a name up on the host, when asked through a Unix socket."""


def replacements(folder: Path, bundles: Collection[Path]) -> list[tuple[str, str]]:
    """Write the resolver's files, and copy the bundles for `trust`. Return each with the one it hides."""
    pairs = _resolver_files(folder / "etc")
    (folder / "bundles").mkdir()
    for number, path in enumerate(bundles):
        pairs.append((shutil.copyfile(path, folder / f"bundles/{number}.pem"), path))
    return [(str(source), str(target)) for source, target in pairs]


def trust(folder: Path, authority: str) -> None:
    """Add a CA to the copies of the bundles, in place: a new file would not be the one that is mounted."""
    for copy in folder.glob("bundles/*"):
        with copy.open("a") as file:
            file.write(f"\n{authority}")


def without_proxies(variables: Mapping[str, str]) -> dict[str, str]:
    """Leave out the user's proxy, which is out of reach: a client that tried it would reach nothing."""
    return {name: value for name, value in variables.items() if not name.lower().endswith("_proxy")}


def refusal(cause: str) -> LabError:
    if cause.startswith(NO_IPV6):
        return LabError(
            f"dead-ipv6 needs an IPv6 link in the run's network, and this system gives none "
            f"({cause.removeprefix(NO_IPV6)}), so nothing was run. Use Docker: --backend docker."
        )
    return LabError(
        f"this system does not let the lab give a process a network of its own ({cause}), so nothing was "
        "run. Use Docker: tlslab repro --backend docker. Or allow the real network with --network host."
    )


def _resolver_files(folder: Path) -> list[tuple[Path, Path]]:
    """Write the files that lead every look-up to the lab's resolver. Return each with the one it hides."""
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
    blanks = [(folder / "empty" if os.path.isdir(at) else Path(os.devnull), Path(at)) for at in _NAME_CACHES]
    return [(folder / name, Path("/etc", name)) for name in contents] + blanks
