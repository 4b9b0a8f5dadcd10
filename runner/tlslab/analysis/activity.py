"""Reads what each greenlet, task or thread of a watched run did, and when."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from tlslab.analysis.socket_chain import MainWait, chain_of
from tlslab.execution.events import Event
from tlslab.execution.observation import Observation
from tlslab.results.model import Activity, CellResult, Frame, Lane, LaneSpan, Link, Place, State

MOST_LANES = 16
_WAITS = (State.NETWORK, State.BLOCKING, State.TURN)
_STATES = {state.value[0]: state.value for state in State}
_MARK = re.compile(r" ([0-9]{1,12})([a-z]?)([0-9]{0,6})")


class Lanes(Event):
    """A process's lanes so far."""

    KIND = "lanes"
    began: float
    lanes: list[str]
    """Each as "task 0r 12n3 200": the milliseconds, state's initial and place of each span, and the end."""
    lines: list[tuple[str, int, str, str]]
    places: dict[int, tuple[int | None, int | None]]
    """The user's line and the waiting one, as indexes into `lines`."""
    left_out: int = 0
    merged: int = 0
    wait: MainWait | None = None

    def place(self, number: int) -> Place:
        line, call = map(self._frame, self.places.get(number, (None, None)))
        return Place(line=line, call=call)

    def _frame(self, index: int | None) -> Frame | None:
        if index is None or index not in range(len(self.lines)):
            return None
        file, line, code, owner = self.lines[index]
        return Frame(file=file, line=line, code=code, owner=owner)


@dataclass(frozen=True)
class _Span:
    """In Unix time."""

    start: float
    end: float
    state: str
    place: Place


@dataclass(frozen=True)
class _Lane:
    pid: int
    kind: str
    spans: list[_Span]


def activity_in(seen: Observation, patching: Observation | None) -> Activity | None:
    """Return the lanes of a run, or None if it had no work to show."""
    reports = list({event.pid: event for event in seen.of(Lanes)}.values())
    lanes = [
        _Lane(one.pid, lane.partition(" ")[0], list(_spans(one, lane)))
        for one in reports
        for lane in one.lanes
    ]
    if not (window := _work(lanes)):
        return None
    start, end = window
    lanes = [lane for lane in lanes if any(span.start < end and span.end > start for span in lane.spans)]
    shown = _in_order(_fair_share(lanes))
    places: list[Place] = []
    drawn = [
        Lane(name=name, spans=list(_cropped(lane.spans, start, end, places)))
        for name, lane in zip(_names(shown), shown, strict=True)
    ]
    return Activity(
        seconds=round(end - start, 3),
        lanes=drawn,
        places=places,
        lanes_left_out=len(lanes) - len(shown) + sum(one.left_out for one in reports),
        spans_merged=sum(one.merged for one in reports),
        chain=_chain(reports, seen, patching),
    )


def _spans(report: Lanes, lane: str) -> Iterator[_Span]:
    for (first, initial, place), (last, _, _) in pairwise(_MARK.findall(lane)):
        start, end = (report.began + int(milliseconds) / 1000 for milliseconds in (first, last))
        if end > start:
            yield _Span(start, end, _STATES.get(initial, State.UNKNOWN.value), report.place(int(place or -1)))


def _work(lanes: Sequence[_Lane]) -> tuple[float, float] | None:
    """Return when the work began and ended: without the imports, and without a service's idle time."""
    busy, sleeps = [], []
    for lane in lanes:
        states = _WAITS if lane.kind == "main" else (*_WAITS, State.RUNNING)
        spans = [span for span in lane.spans if span.place.line] or lane.spans
        busy += [span for span in spans if span.state in states]
        sleeps += [span for span in spans if span.state == State.SLEEPING]
    busy = busy or (sleeps if lanes[1:] else [])
    return (min(span.start for span in busy), max(span.end for span in busy + sleeps)) if busy else None


def _fair_share(lanes: Sequence[_Lane]) -> list[_Lane]:
    """Return the first lanes of each process."""
    counts: Counter[int] = Counter()
    ranked = []
    for lane in lanes:
        counts[lane.pid] += 1
        ranked.append((counts[lane.pid], lane))
    return [lane for _, lane in sorted(ranked, key=lambda pair: pair[0])[:MOST_LANES]]


def _in_order(lanes: Sequence[_Lane]) -> list[_Lane]:
    """Sort each process's lanes by when their longest wait began, so that turns taken read as a staircase."""

    def key(lane: _Lane) -> tuple[int, bool, bool, float]:
        waits = [span for span in lane.spans if span.state in (State.NETWORK, State.BLOCKING)]
        longest = max(waits, key=lambda span: span.end - span.start, default=lane.spans[-1])
        return lane.pid, lane.kind != "main", bool(waits), longest.start

    return sorted(lanes, key=key)


def _names(lanes: Sequence[_Lane]) -> Iterator[str]:
    processes = list(dict.fromkeys(lane.pid for lane in lanes))
    counts: Counter[tuple[int, str]] = Counter()
    for lane in lanes:
        counts[lane.pid, lane.kind] += 1
        name = lane.kind if lane.kind == "main" else f"{lane.kind} {counts[lane.pid, lane.kind]}"
        yield f"process {processes.index(lane.pid) + 1}: {name}" if processes[1:] else name


def _cropped(spans: Sequence[_Span], start: float, end: float, places: list[Place]) -> Iterator[LaneSpan]:
    """Yield the parts of spans between two times, and add their places to the list."""
    for span in spans:
        first, last = round(max(span.start, start) - start, 3), round(min(span.end, end) - start, 3)
        if first >= last:
            continue
        has_place = span.place.line or span.place.call
        if has_place and span.place not in places:
            places.append(span.place)
        yield LaneSpan(first, last, span.state, places.index(span.place) if has_place else None)


def _chain(reports: Sequence[Lanes], seen: Observation, patching: Observation | None) -> list[Link]:
    """Return the chain of a process that blocked, or else of the first that waited."""
    waits = [(one.wait, one) for one in reports if one.wait]
    if not waits:
        return []
    wait, report = min(waits, key=lambda pair: pair[0].state != State.BLOCKING)
    return chain_of(wait, report.place(wait.place), report.pid, seen, patching)


def without_unused(cells: Sequence[CellResult]) -> list[CellResult]:
    """Return the cells, with no activity in those of the changes that did not work."""
    worked = {fix.cell for cell in cells for fix in cell.fixes if fix.worked}
    unused = {cell.id for cell in cells if cell.activity and cell.role == "remedy"} - worked
    return [cell.model_copy(update={"activity": None}) if cell.id in unused else cell for cell in cells]
