"""What `--compose` adds to a cell in the service's image."""

import re
from collections.abc import Callable
from urllib.parse import urlsplit

from tlslab.spec.cell import Cell
from tlslab.spec.compose.stack import Stack


def as_service(cell: Cell, stack: Stack, say: Callable[[str], None], is_own_command: bool) -> Cell:
    """Return the cell under the service's name, with its load sent to the port inside the container."""
    name, published, load = stack.subject.name, stack.subject.published, cell.load
    if is_own_command:
        cell = cell.but(label=cell.label.but(subject=name))
    if is_own_command and published and not load.is_service:
        say(f"warning: {name} has a port, and nothing will call it. Give --load URL or --drive COMMAND.")
    # A command of the user's that names the host's port listens there itself.
    typed = set() if is_own_command else _numbers(" ".join(cell.workload.command))
    moved = {host: inner for host, inner in published if host != inner and host not in typed}
    for host in sorted(moved.keys() & _numbers(load.drive or "")):
        say(f"warning: --drive runs in {name}'s container, where the port is {moved[host]} and not {host}")
    url = urlsplit(load.url or "")
    if url.port not in moved:
        return cell
    say(f"no port is published, so the load for {url.port} goes to port {moved[url.port]} of {name}")
    inner = url._replace(netloc=f"{url.netloc.rpartition(':')[0]}:{moved[url.port]}")
    return cell.but(load=load.but(url=inner.geturl()))


def _numbers(text: str) -> set[int]:
    return set(map(int, re.findall(r"\b\d{2,5}\b", text)))
