"""Connections that were closed, only for others to be opened in their place."""

from statistics import fmean

from tlslab.analysis import sites
from tlslab.analysis.evidence import Evidence
from tlslab.analysis.traffic import Connect
from tlslab.base.text import plural
from tlslab.execution.events import Event
from tlslab.execution.observation import Observation
from tlslab.results.model import Finding

KIND = "connections"
RANK = 70
WATCHERS = ("connections",)
FAULT = "cost"

MANY = 19
"""Fewer are what every plain script opens, and are not worth a finding."""
MANY_FROM_A_FULL_POOL = 5


class Discard(Event):
    """urllib3 closed a connection because its pool was full."""

    KIND = "discard"
    site: int


class Handshake(Event):
    KIND = "handshake"
    site: int
    cpu_seconds: float
    replaces: bool
    """An earlier connection to the same host had been closed."""


def find(evidence: Evidence) -> list[Finding]:
    seen, ledger = evidence.seen, evidence.seen.ledger
    discards, handshakes = seen.counted(Discard), seen.counted(Handshake)
    again = [handshake for handshake in handshakes if handshake.replaces]
    is_seen_inside = 2 * len(seen.of(Handshake)) > ledger.connections
    served = {span.port for span in ledger.spans}  # which leaves out the attempts that failed
    sockets = sum(connect.replaces and connect.port in served for connect in seen.counted(Connect))
    count = max(len(again), sockets) if is_seen_inside else _spare(seen)
    opened = max(count, len(handshakes)) if is_seen_inside else ledger.connections
    is_fault = count >= (MANY_FROM_A_FULL_POOL if discards else MANY)
    if not is_fault and not discards:
        return []

    stack = sites.commonest_stack(
        seen, [event.site for event in discards or again or handshakes or seen.of(Connect)]
    )
    seconds = count * fmean(each.cpu_seconds for each in handshakes) if count and handshakes else None
    share = None if seconds is None else sites.cpu_share(seen, seconds)
    if discards:
        text = f"The pool made at {sites.quoted(stack)} was full, and discarded "
        text += f"{plural(len(discards), 'connection')}."
        text += (
            f" Of {opened} opened, {count} replaced a closed one." if count else " None had to be replaced."
        )
    else:
        text = f"Connections were not reused: of {opened} opened, {count} replaced one that had been closed"
        text += f", from {sites.quoted(stack)}." if stack else "."
    if seconds is not None:
        text += f" Their handshakes took {sites.duration(seconds)}, {share:.0%} of the CPU."
    figures = {"seconds": seconds, "share": share, "discarded": bool(discards), "peak": ledger.peak_in_flight}
    count = max(count, len(discards))
    return [Finding(kind=KIND, text=text, stack=stack, count=count, remark=not is_fault, **figures)]


def _spare(seen: Observation) -> int:
    """Count, from the server's side alone, the connections beyond those that were needed at once.

    One burst on a busy machine also has more connections than its peak, so the excess must be large.
    """
    ledger = seen.ledger
    needed = max(1, ledger.peak_in_flight)
    return ledger.connections - needed if ledger.requests >= ledger.connections >= 3 * needed else 0
