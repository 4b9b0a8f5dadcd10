"""Connections that are discarded, or never used again."""

from tlslab.analysis import sites
from tlslab.analysis.evidence import Evidence
from tlslab.execution.events import Event
from tlslab.results.model import Finding

KIND = "connections"
RANK = 70
WATCHERS = ("sampler",)
FAULT = "cost"

MANY = 19


class Discard(Event):
    KIND = "discard"
    site: int


class Connect(Event):
    KIND = "connect"
    site: int
    cpu_seconds: float


def find(evidence: Evidence) -> list[Finding]:
    seen = evidence.seen
    connects = seen.of(Connect)
    places = [event.site for event in seen.counted(Discard)]
    discarded = bool(places)
    spare = seen.ledger.connections - max(1, seen.ledger.peak_in_flight)
    if not places and spare >= MANY and seen.ledger.peak_in_flight <= 1:
        places = [event.site for event in connects[-spare:]]
    if not places:
        return []
    spent = sum(event.cpu_seconds for event in connects) / max(1, len(connects)) * len(places)
    share = sites.cpu_share(seen, spent) if connects else None
    stack = sites.commonest_stack(seen, places)
    text = sites.sentence(f"{len(places)} connections were discarded", share, stack)
    return [Finding(kind=KIND, text=text, stack=stack, count=len(places), share=share, discarded=discarded)]
