"""Lines that held the hub while other greenlets could have run."""

from collections import defaultdict

from tlslab.analysis.evidence import Evidence
from tlslab.execution.events import Event
from tlslab.results.model import Finding, Frame

KIND = "blocking"
RANK = 30
WATCHERS = ("sampler",)
FAULT = "waiting"

WAITING_SECONDS = 0.1
# Every greenlet computes a little. It is only blocking when one line takes much of the run.
COMPUTING_SECONDS = 0.5
COMPUTING_SHARE = 0.3


class Blocked(Event):
    KIND = "blocked"
    key: int
    waiting: bool
    seconds: float
    stack: list[Frame]


class Sampled(Event):
    KIND = "sampled"
    seconds: float


def find(evidence: Evidence) -> list[Finding]:
    seen = evidence.seen
    latest = {(event.pid, event.key): event for event in seen.of(Blocked) if event.stack}
    sampled = {event.pid: event.seconds for event in seen.of(Sampled)}
    lines: dict[tuple[str, bool], list[Blocked]] = defaultdict(list)
    for event in latest.values():  # workers of one service block on the same line
        lines[str(event.stack[-1]), event.waiting].append(event)

    found = []
    for (_, waiting), events in lines.items():
        seconds = sum(event.seconds for event in events)
        share = min(1, seconds / max(seconds, sum(sampled.get(event.pid, 0) for event in events)))
        computed_long = seconds >= COMPUTING_SECONDS and share >= COMPUTING_SHARE
        if seconds >= WAITING_SECONDS if waiting else computed_long:
            stack = max(events, key=lambda event: event.seconds).stack
            text = (
                f"For {share:.0%} of the time the process {'waited' if waiting else 'computed'} in "
                f"{stack[-1].function} ({stack[-1]}), where no other greenlet could run."
            )
            found.append(
                Finding(kind=KIND, text=text, stack=stack, seconds=seconds, share=share, waiting=waiting)
            )
    return sorted(found, key=lambda finding: -(finding.seconds or 0))
