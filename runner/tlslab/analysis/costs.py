"""TLS set-up that is paid again and again: which line pays, and how much of the CPU it takes."""

from collections import Counter

from tlslab.execution.observation import Event, Observation, frames
from tlslab.results.model import Cost, Frame

# Ten requests that each load the CAs are what every plain script does, and are not worth a finding.
MANY = 20
DEAR_SECONDS = 0.5
NOTABLE_SHARE = 0.1


def counted(seen: Observation, kind: str) -> list[Event]:
    """The events of a kind, without those inside a named part of the work."""
    depth: Counter[int] = Counter()
    found = []
    for event in seen.events:
        if event["kind"] in ("work-start", "work") and event.get("name"):
            depth[event.get("pid", 0)] += 1 if event["kind"] == "work-start" else -1
        elif event["kind"] == kind and depth[event.get("pid", 0)] <= 0:
            found.append(event)
    return found


def findings(seen: Observation) -> list[Cost]:
    marked = seen.marked_cpu
    cpu = max(sum(marked) if marked else seen.ending.cpu_seconds, 1e-6)
    found = []

    loads = counted(seen, "ca-load")
    spent = sum(event["cpu_seconds"] for event in loads)
    repeated = len(loads) >= MANY or (len(loads) > 2 and spent >= DEAR_SECONDS)
    if repeated and spent / cpu >= NOTABLE_SHARE:
        found.append(
            Cost(kind="ca-loads", count=len(loads), cpu_share=min(1, spent / cpu), stack=_site(seen, loads))
        )

    if discards := counted(seen, "discard") or _closed_after_one_use(seen):
        connects = [event["cpu_seconds"] for event in seen.of("connect")]
        share = min(1, sum(connects) / len(connects) * len(discards) / cpu) if connects else None
        stack = _site(seen, discards)
        found.append(Cost(kind="discarded-connections", count=len(discards), cpu_share=share, stack=stack))
    return found


def _closed_after_one_use(seen: Observation) -> list[Event]:
    """A client that sends one request at a time, yet keeps opening connections."""
    spare = seen.ledger.connections - max(1, seen.ledger.peak_in_flight)
    return seen.of("connect")[-spare:] if spare >= MANY - 1 and seen.ledger.peak_in_flight <= 1 else []


def _site(seen: Observation, events: list[Event]) -> list[Frame]:
    """The call stack that most of the events came from."""
    site = Counter(event["site"] for event in events).most_common(1)[0][0]
    return next((frames(event["stack"]) for event in seen.of("site") if event["site"] == site), [])
