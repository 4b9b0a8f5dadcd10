"""Reads the ledger: which process sent each request, and how the handshakes ended."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Self

from tlslab.execution.events import Event
from tlslab.execution.observation import Observation
from tlslab.results.model import Ledger

CLOCK_SLACK = 0.05


class Connect(Event):
    KIND = "connect"
    at: float
    port: int
    site: int
    replaces: bool = False
    """An event loop had closed an earlier socket to the same address."""


@dataclass(frozen=True)
class Request:
    start: float
    """In Unix time, as the probe's events are."""
    end: float
    delayed: bool
    pid: int | None
    """None if the client connects from C, where the probe cannot see its port."""


@dataclass(frozen=True)
class Traffic:
    requests: list[Request]

    @classmethod
    def of(cls, seen: Observation) -> Self:
        connects = defaultdict(list)
        for connect in seen.of(Connect):
            connects[connect.port].append(connect)
        zero, requests = seen.ledger.began or 0, []
        for span in seen.ledger.spans:
            start = zero + span.start
            earlier = [each for each in connects[span.port or 0] if each.at < start + CLOCK_SLACK]
            pid = max(earlier, key=lambda connect: connect.at).pid if earlier else None
            requests.append(Request(start, zero + span.end, span.delayed, pid))
        return cls(requests)

    def possibly_from(self, pid: int) -> "Traffic":
        return Traffic([request for request in self.requests if request.pid in (pid, None)])

    def in_flight(self, at: float) -> list[Request]:
        return [request for request in self.requests if request.start <= at < request.end]

    def levels(self) -> Iterator[tuple[float, float, int]]:
        """Yield each stretch of time, with the number of requests in flight during it."""
        steps = sorted(step for each in self.requests for step in ((each.start, 1), (each.end, -1)))
        counts = itertools.accumulate(change for _, change in steps)
        for ((start, _), (end, _)), count in zip(itertools.pairwise(steps), counts, strict=False):
            yield start, end, count

    @property
    def peak(self) -> int:
        return max((count for _, _, count in self.levels()), default=0)

    def serial_workers(self, blocked: Iterable[int] = ()) -> int:
        """Return how many processes sent delayed requests, if they overlap only with each other's, else 0.

        Where senders are unknown, the `blocked` processes stand for them.
        """
        delayed = Traffic([request for request in self.requests if request.delayed])
        senders = {request.pid for request in delayed.requests}
        if None in senders:
            workers = len(set(blocked))
            return workers if 2 <= delayed.peak <= workers < len(delayed.requests) else 0
        each = [delayed.possibly_from(pid) for pid in senders if pid]
        took_turns = any(len(worker.requests) > 1 for worker in each)
        is_serial = took_turns and all(worker.peak <= 1 for worker in each)
        return len(each) if is_serial and len(each) > 1 else 0


def each_is_serial(workers: int) -> str:
    return f"Each worker is serial: {workers} processes sent requests, and each sent one at a time."


def failed_handshakes(ledger: Ledger) -> dict[str, int]:
    return {how: count for how, count in ledger.handshake_ends.items() if how != "completed"}


def refusal(ledger: Ledger) -> str | None:
    """Say how the handshakes ended, if the client tried some and completed none."""
    ends = failed_handshakes(ledger)
    is_refused = ends and not ledger.handshakes
    return f"no TLS handshake was completed ({'; '.join(sorted(ends))})" if is_refused else None
