"""Connections that were closed, only for others to be opened in their place."""

from statistics import fmean

from tlslab.analysis import sites
from tlslab.analysis.findings.ca_loads import CaLoads
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.slow_network import RoundTrips
from tlslab.analysis.traffic import Connect
from tlslab.analysis.typed_finding import CostFinding, Evidence
from tlslab.base.text import plural
from tlslab.execution.events import Event
from tlslab.execution.observation import Observation
from tlslab.results.model import Frame, Ledger

MANY = 19
"""Fewer are what every plain script opens, and are not worth a finding."""
FEW = 5
"""So many count where a full pool discarded some, or where the network has latency."""
SLIGHT_SHARE = 0.02
SLIGHT_WAIT = 0.1
"""Of the time that the requests took, under latency."""
NEVER_SLIGHT = 200
"""On a real network each costs round trips too, which only `--inject latency` shows."""


class Discard(Event):
    """urllib3 closed a connection because its pool was full."""

    KIND = "discard"
    site: int


class Handshake(sites.Spending):
    KIND = "handshake"
    replaces: bool
    """An earlier connection to the same host had been closed."""


class Connections(CostFinding):
    KIND = "connections"
    RANK = 70
    WATCHERS = ("connections",)
    QUOTES_ONLY_CODE = True
    NOUN = "connections"
    COST_NAME = "discarded-connections"
    COUNT_NEEDS_WATCHERS = False

    discarded: bool = False
    """A full pool closed them."""
    peak: int = 0
    """The most requests in flight at once."""
    round_trips: int = 0
    """Those that opening them took, under `--inject latency`. `seconds` and `share` are then of that wait."""

    @property
    def cpu_share(self) -> float | None:
        return None if self.round_trips else self.share

    @classmethod
    def count_in(cls, run: Judgement) -> int:
        return run.server.connections

    @classmethod
    def find(cls, evidence: Evidence) -> list["Connections"]:
        seen = evidence.seen
        discards, handshakes = seen.counted(Discard), seen.counted(Handshake)
        count, opened = _replaced_and_opened(seen, handshakes)
        round_trips, waited, waited_share = _wait_to_connect(seen.ledger, count)
        is_dear = count >= FEW and waited_share >= SLIGHT_WAIT
        is_fault = is_dear or count >= (FEW if discards else MANY)
        if not is_fault and not discards:
            return []
        again = [handshake for handshake in handshakes if handshake.replaces]
        events = discards or again or handshakes or seen.of(Connect)
        stack = sites.commonest_stack(seen, [event.site for event in events])
        text = _sentence(stack, len(discards), count, opened)
        if seen.timed_out:
            text += " Those counts are of a watched run that the timeout cut short."
        seconds = share = None
        if count and handshakes:
            seconds = count * fmean(each.cpu_seconds for each in handshakes)
            share = sites.cpu_share(seen, seconds)
            text += f" Their handshakes took {sites.duration(seconds)}, {share:.0%} of the CPU."
            is_fault = is_fault and bool(discards or is_dear or not _is_slight(evidence, count, seconds))
        found = cls(
            text=text,
            stack=stack,
            seconds=seconds,
            share=share,
            count=max(count, len(discards)),
            remark=not is_fault,
            discarded=bool(discards),
            peak=seen.ledger.peak_in_flight,
        )
        if round_trips:
            found.text += f" Opening them took {round_trips} round trips: {sites.duration(waited)}, or "
            found.text += f"{waited_share:.0%} of the time that the requests took."
            found.round_trips, found.seconds, found.share = round_trips, waited, waited_share
        return [found]


def _wait_to_connect(ledger: Ledger, count: int) -> tuple[int, float, float]:
    """Return the round trips that so many connections cost, their seconds, and those as a share."""
    counted = RoundTrips.of(ledger)
    if not (counted and counted.total and ledger.spans):
        return 0, 0, 0
    round_trips = min(count, counted.new.requests) * counted.to_connect
    at_the_server = ledger.requests * fmean(span.end - span.start for span in ledger.spans)
    seconds = round_trips * counted.seconds
    return (
        round_trips,
        round(seconds, 4),
        round(seconds / (at_the_server + counted.total * counted.seconds), 4),
    )


def _is_slight(evidence: Evidence, count: int, seconds: float) -> bool:
    """Check that the handshakes cost little after start-up, and that no dear CA loads may come with them."""
    share = sites.cpu_share(evidence.seen, seconds, since=evidence.seen.counted(Handshake))
    is_cheap = share < SLIGHT_SHARE and count < NEVER_SLIGHT
    return is_cheap and not CaLoads.faults_among(CaLoads.find(evidence))


def _replaced_and_opened(seen: Observation, handshakes: list[Handshake]) -> tuple[int, int]:
    """Count the connections from the probe's events, or from the ledger if the probe missed most."""
    ledger = seen.ledger
    if 2 * len(seen.of(Handshake)) <= ledger.connections:
        return _spare(seen), ledger.connections
    served = {span.port for span in ledger.spans}  # which leaves out the attempts that failed
    sockets = [connect for connect in seen.counted(Connect) if connect.replaces and connect.port in served]
    replaced = max(len([handshake for handshake in handshakes if handshake.replaces]), len(sockets))
    missed = max(0, ledger.connections - len(seen.of(Handshake)))
    return replaced, max(replaced, len(handshakes) + missed)


def _sentence(stack: list[Frame], discarded: int, replaced: int, opened: int) -> str:
    if not discarded:
        closed = f"{replaced} replaced one that had been closed"
        where = f", from {sites.quoted(stack)}" if stack else ""
        return f"Connections were not reused: of {opened} opened, {closed}{where}."
    after = (
        f"Of {opened} opened, {replaced} replaced a closed one." if replaced else "None had to be replaced."
    )
    lost = plural(discarded, "connection")
    return f"The pool made at {sites.quoted(stack)} was full, and discarded {lost}. {after}"


def _spare(seen: Observation) -> int:
    """Count, from the server's side alone, the connections beyond those that were needed at once.

    One burst on a busy machine also has more connections than its peak, so the excess must be large.
    """
    ledger = seen.ledger
    needed = max(1, ledger.peak_in_flight)
    return ledger.connections - needed if ledger.requests >= ledger.connections >= 3 * needed else 0
