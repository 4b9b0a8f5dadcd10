"""The way from the user's call through the classes of its socket down to a wait, and who put each there."""

import re
from collections.abc import Sequence

from pydantic import BaseModel

from tlslab.analysis.patch_authors import up_to_the_caller
from tlslab.analysis.patches import Patcher, Rebind
from tlslab.execution.events import Event
from tlslab.execution.observation import Observation
from tlslab.results.model import Frame, Link, Place, own_frame

# Compiled functions have no frame, so only the waiting line can name them.
_NATIVE_WAITS = {
    "select.poll": re.compile(r"\b_?poll(_obj|er)?\.poll\("),
    "select.select": re.compile(r"\bselect\.select\("),
    "time.sleep": re.compile(r"\btime\.sleep\("),
}


class MainWait(BaseModel):
    state: str
    place: int
    packages: list[str]
    entry: Frame | None = None
    """The first frame in a scheduler's own code."""
    is_on_a_socket: bool = False
    """It was a wait for the network, in an HTTP client or a TLS module."""
    scheduler: str | None = None
    """The one that had the thread meanwhile."""


class SocketLayers(Event):
    KIND = "socket-layers"
    layers: list[str]
    context: str | None = None
    """The class that made the outermost."""


def chain_of(
    wait: MainWait, place: Place, pid: int, seen: Observation, patching: Observation | None
) -> list[Link]:
    rebinds = patching.of(Rebind) if patching else []
    links = [Link(kind="call", name=str(place.line), stack=[place.line])] if place.line else []
    if wait.packages:
        links.append(Link(kind="libraries", name=", ".join(wait.packages)))
    sockets = [event for event in seen.of(SocketLayers) if event.pid == pid]
    # With several kinds of socket, nothing says which one this wait was on.
    if wait.is_on_a_socket and len({tuple(event.layers) for event in sockets}) == 1:
        for depth, name in enumerate(sockets[0].layers):
            makers = [name, sockets[0].context if depth == 0 else None]
            links.append(_patched(Link(kind="socket", name=name), makers, rebinds))
    last = _wait(wait, place, rebinds, patching.of(Patcher) if patching else [])
    last.state, last.scheduler = wait.state, wait.scheduler
    return [*links, last]


def _patched(link: Link, names: Sequence[str | None], rebinds: Sequence[Rebind]) -> Link:
    """Add who put the first of these names in the place of another."""
    found = (event for name in filter(None, names) for event in rebinds if event.new == name)
    if event := next(found, None):
        asking = _with_own_line(up_to_the_caller(event.stack) or event.stack)
        return link.model_copy(update={"origin": "patched", "stack": asking})
    return link


def _with_own_line(stack: Sequence[Frame]) -> list[Frame]:
    own = own_frame(stack)
    return [*([own] if own and own != stack[-1] else []), *stack[-1:]]


def _wait(wait: MainWait, place: Place, rebinds: Sequence[Rebind], patchers: Sequence[Patcher]) -> Link:
    if entry := wait.entry:
        name = f"{entry.file.removeprefix('src/').removesuffix('.py').replace('/', '.')}.{entry.function}"
        return _patched(Link(kind="wait", name=name), [name], rebinds)
    at = place.call or place.line
    native = next((name for name, call in _NATIVE_WAITS.items() if at and call.search(at.code)), None)
    if not native:
        return Link(kind="wait", name=f"{at.code.removeprefix('return ')} at {at}" if at else "compiled code")
    if not patchers or any(event.name == native for event in rebinds):
        return Link(kind="wait", name=native)
    option = native.partition(".")[0]
    link = Link(kind="wait", name=native, origin="unpatched")
    if patcher := next((one for one in patchers if option in one.switched_off), None):
        link.option, link.stack = f"{option}=False", _with_own_line(patcher.stack)
    return link
