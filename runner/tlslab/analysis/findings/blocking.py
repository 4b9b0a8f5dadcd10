"""Lines that held a hub or an event loop while others could have run."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from pydantic import Field

from tlslab.analysis import patches, sites
from tlslab.analysis.traffic import Traffic
from tlslab.analysis.typed_finding import Evidence, OverlapFinding
from tlslab.base.text import plural
from tlslab.execution.events import Event
from tlslab.execution.observation import Observation
from tlslab.results.model import BlockedAt, CellResult, Finding, Frame, Verdict

WAITING_SECONDS = 0.05
# Short waits add up in any long run, so they count only as a share of it.
SHORT_WAITS_SHARE = 0.03
# Every task computes and reads files a little. That blocks only where one line takes much of the run.
WORKING_SECONDS = 0.3
WORKING_SHARE = 0.2
HUNG_SECONDS = 1.0
MOST_TESTS_NAMED = 3

GREEN = ("gevent", "eventlet")


class Blocked(Event):
    """A process's totals so far, for one line in one state."""

    KIND = "blocked"
    key: int
    site: int
    scheduler: str
    state: str
    seconds: float
    held: float
    """The part of `seconds` in which another unit could have run. Of computing, that part's CPU seconds."""
    longest: float
    count: int
    in_unit: bool
    is_ongoing: bool = False
    tests: list[str]


class Sampled(Event):
    KIND = "sampled"
    seconds: float


@dataclass(frozen=True)
class _BlockedLine:
    """One line in one state, in all the processes that ran it."""

    events: list[Blocked]
    stack: list[Frame]
    sampled: float

    @property
    def seconds(self) -> float:
        return sum(event.seconds for event in self.events)

    @property
    def longest(self) -> float:
        return max(event.longest for event in self.events)

    @property
    def share(self) -> float:
        return self.seconds / max(self.seconds, self.sampled)

    @property
    def state(self) -> str:
        return self.events[0].state

    @property
    def held_others(self) -> bool:
        held = sum(event.held for event in self.events)
        if self.state == "waiting":
            is_notable = self.longest >= WAITING_SECONDS or self.share >= SHORT_WAITS_SHARE
            return held >= WAITING_SECONDS and is_notable
        return held >= WORKING_SECONDS and self.share >= WORKING_SHARE

    @property
    def never_returned(self) -> bool:
        return any(each.is_ongoing and each.in_unit and each.longest >= HUNG_SECONDS for each in self.events)


class Blocking(OverlapFinding):
    KIND = "blocking"
    RANK = 30
    WATCHERS = ("sampler", "connections")
    IS_FIXABLE = True
    QUOTES_ONLY_CODE = True
    ONLY_SLOWS = True

    count: int | None = Field(None, title="times blocked")
    longest: float | None = None
    waiting: bool = True
    """False if the line computed."""
    scheduler: str | None = None
    samples: int | None = None
    """How many were taken, if the process was sampled from outside."""
    processes: int = 1
    tests: list[str] = Field([])

    @property
    def needs_fix(self) -> bool:
        return super().needs_fix and self.waiting  # no fix removes computing

    def background(self, cell: CellResult) -> str:
        """Name the argument that left a blocking function unpatched."""
        left = [item for item in cell.unpatched if item.option and item.stack]
        if not any(patches.RESOLVER in frame.code for frame in self.stack[-1:]):
            left = [item for item in left if item.name != patches.RESOLVER]
        if not (self.waiting and left):
            return ""
        names = " and ".join(item.name for item in left if item.option == left[0].option)
        return f"{names} stayed unpatched: {left[0].stack[-1]} passes {left[0].option}."

    @classmethod
    def find(cls, evidence: Evidence) -> list["Blocking"]:
        hung = evidence.result.verdict == Verdict.HANG
        lines = [line for line in _lines(evidence.seen) if line.held_others or (hung and line.never_returned)]
        found = [_finding(line, hung and line.never_returned) for line in lines]
        if found:
            blocked = (event.pid for event in lines[0].events)
            found[0].note_serial_workers(Traffic.of(evidence.seen).serial_workers(blocked))
        return found


def blocked_at(findings: Iterable[Finding]) -> BlockedAt | None:
    """Return the worst line that blocked, as the result file's `blocked_at` has it."""
    found = next((found for found in Blocking.faults_among(findings) if found.stack), None)
    if not found:
        return None
    seconds, share = found.seconds or 0, found.share or 0
    return BlockedAt(
        **dict(found.stack[-1]), seconds=seconds, share=share, waiting=found.waiting, stack=found.stack
    )


def _lines(seen: Observation) -> list[_BlockedLine]:
    stacks = sites.stacks(seen)
    sampled = {event.pid: event.seconds for event in seen.of(Sampled)}
    latest = {(event.pid, event.key): event for event in seen.of(Blocked) if stacks.get(event.site)}
    groups = defaultdict(list)
    for event in sorted(latest.values(), key=lambda event: -event.seconds):
        groups[str(sites.line_of(stacks[event.site])), event.state].append(event)
    lines = []
    for events in groups.values():
        seconds = sum(sampled.get(pid, 0) for pid in {event.pid for event in events})
        lines.append(_BlockedLine(events, stacks[events[0].site], seconds))
    return sorted(lines, key=lambda line: -line.seconds)


def _finding(line: _BlockedLine, hung: bool) -> Blocking:
    scheduler, turns = line.events[0].scheduler, sum(event.count for event in line.events)
    processes = len({event.pid for event in line.events})
    what, units = (f"{scheduler}'s hub", "greenlet") if scheduler in GREEN else ("the event loop", "task")
    text = f"{sites.quoted(line.stack)} blocked {what} for {sites.duration(line.seconds)}"
    text += f" over {plural(processes, 'worker')}" if processes > 1 else ""
    text += f", {line.share:.0%} of the time, {activity(line.stack, line.state)}."
    text += " It had not returned at the timeout." if hung else f" No other {units} could run meanwhile."
    if tests := list(dict.fromkeys(test for event in line.events for test in event.tests)):
        more = f" and {len(tests) - MOST_TESTS_NAMED} more" if tests[MOST_TESTS_NAMED:] else ""
        text += f" It happened in {', '.join(tests[:MOST_TESTS_NAMED])}{more}."
    return Blocking(
        text=text,
        stack=line.stack,
        seconds=round(line.seconds, 4),
        share=round(line.share, 4),
        count=turns,
        longest=round(line.longest, 4),
        waiting=line.state != "computing",
        scheduler=scheduler,
        processes=processes,
        tests=tests,
    )


def activity(stack: list[Frame], state: str) -> str:
    """Say what the thread was doing, and in which library's function."""
    doing = {"disk": "waiting for the disk"}.get(state, state)
    innermost = stack[-1]
    if innermost is not sites.line_of(stack):
        return f"{doing} in {innermost.function} at {innermost}"
    return "asleep in a call into C" if state == "waiting" else doing
