"""All that was seen of one run, as plain data."""

from collections import Counter
from dataclasses import dataclass, field

from tlslab.execution.events import E, RawEvent, Work, typed
from tlslab.execution.transcript import Transcript
from tlslab.results.model import Ledger


@dataclass(frozen=True)
class Ending:
    """How the process ended, and what it used."""

    pid: int = 0
    status: int | None = 0
    signal: str | None = None
    seconds: float = 0
    cpu_seconds: float = 0


@dataclass(frozen=True)
class Observation:
    ending: Ending = field(default_factory=Ending)
    ledger: Ledger = field(default_factory=Ledger)
    events: list[RawEvent] = field(default_factory=list)
    output: str = ""
    timed_out: bool = False
    stopped: bool = False
    """Ended on request, so that its signal or status says nothing of the script."""
    stopped_at: int | None = None
    """The length of the output when a service's load was over. The rest tells of its stop."""
    transcript: Transcript | None = None
    """None for a run that is not compared with others."""
    written: dict[str, str] | None = field(default=None, repr=False)
    """For `written_files.written_in`. It is secret."""

    def of(self, kind: type[E]) -> list[E]:
        return typed(kind, self.events)

    def first(self, kind: type[E]) -> E | None:
        return next(iter(self.of(kind)), None)

    def counted(self, kind: type[E]) -> list[E]:
        """Return the events of a kind, without those inside a named part of the work."""
        depth: Counter[int] = Counter()
        outside = []
        for event in self.events:
            if event["kind"] in ("work-start", "work") and event.get("name"):
                depth[event.get("pid", 0)] += 1 if event["kind"] == "work-start" else -1
            elif depth[event.get("pid", 0)] <= 0:
                outside.append(event)
        return typed(kind, outside)

    @property
    def was_cut_short(self) -> bool:
        """True if the lab ended it before its own end, or that of its load."""
        return self.timed_out or (self.stopped and self.stopped_at is None)

    @property
    def has_moved_clock(self) -> bool:
        """True if its clock skipped, so that the lengths of its waits mean nothing."""
        return bool(self.ledger.injected and self.ledger.injected.moved)

    @property
    def marked_cpu(self) -> list[float]:
        """The CPU seconds of each block of marked work, without the named parts."""
        return [work.cpu_seconds for work in self.of(Work) if not work.name]
