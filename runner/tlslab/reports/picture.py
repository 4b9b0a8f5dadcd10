"""What the pictures of a run's lanes show and say, apart from how the terminal or the page draws them."""

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from tlslab.base.text import plural
from tlslab.reports import fixes, format
from tlslab.results.model import Activity, CellResult, LaneSpan, Link, Place, State

STATES: dict[str, str] = {
    State.RUNNING: "running",
    State.NETWORK: "waiting for the network",
    State.TURN: "waiting its turn",
    State.BLOCKING: "blocking all the others",
    State.SLEEPING: "sleeping",
    State.OTHERS: "waiting for others to finish",
    State.UNKNOWN: "not known",
}
MAIN_STATES = (State.RUNNING, State.NETWORK, State.TURN, State.BLOCKING)
_MOST_KEYS = 4
_NOTABLE = 0.05
"""A state or a place with a smaller share of the time is left to the table of spans."""


def state_of(span: LaneSpan) -> str:
    """Return a span's state. One that a later release wrote is unknown."""
    return span.state if span.state in STATES else State.UNKNOWN


@dataclass(frozen=True)
class Key:
    """The spans of one state at one place, which a letter marks."""

    letter: str
    state: str
    place: Place


@dataclass(frozen=True)
class Panel:
    """One run in a picture. Without lanes, it has only what the server saw."""

    title: str
    cell: CellResult

    @property
    def activity(self) -> Activity:
        return self.cell.activity or Activity()

    @property
    def seconds(self) -> float:
        if self.activity.lanes:
            return self.activity.seconds
        return max((span.end for span in self.cell.server.spans), default=0)

    @property
    def spans(self) -> list[LaneSpan]:
        return [span for lane in self.activity.lanes for span in lane.spans]

    def place(self, span: LaneSpan) -> Place | None:
        places = self.activity.places
        return places[span.place] if span.place is not None and 0 <= span.place < len(places) else None

    @cached_property
    def keys(self) -> dict[tuple[str, int | None], Key]:
        """The pairs of a state and a place that took longest, those that block first."""
        seconds: dict[tuple[str, int | None], float] = {}
        places = {}
        for span in self.spans:
            if (place := self.place(span)) and span.state != State.OTHERS:
                pair = state_of(span), span.place
                seconds[pair], places[pair] = seconds.get(pair, 0) + span.end - span.start, place
        least = _NOTABLE * max(seconds.values(), default=0)
        wide = {(state_of(s), s.place) for s in self.spans if s.end - s.start >= _NOTABLE * self.seconds}
        notable = [p for p in seconds if seconds[p] >= least or p in wide or p[0] == State.BLOCKING]
        pairs = sorted(notable, key=lambda p: (p[0] != State.BLOCKING, -seconds[p]))
        return {pair: Key("ABCD"[n], pair[0], places[pair]) for n, pair in enumerate(pairs[:_MOST_KEYS])}

    def key(self, span: LaneSpan) -> Key | None:
        return self.keys.get((state_of(span), span.place))

    @property
    def unit(self) -> str:
        kinds = Counter(lane.name.rpartition(": ")[2].partition(" ")[0] for lane in self.activity.lanes)
        alone = "worker" if kinds["main"] > 1 else "thread"
        return next((kind for kind, _ in kinds.most_common() if kind != "main"), alone)

    @property
    def summary(self) -> str:
        """Say what most of the picture shows."""
        blocked, _ = _overlap(span for span in self.spans if span.state == State.BLOCKING)
        _, together = _overlap(span for span in self.spans if span.state == State.NETWORK)
        queued, queue = _overlap(span for span in self.spans if span.state == State.TURN)
        of_all = f"of {format.seconds(self.seconds)}"
        if blocked > _NOTABLE * self.seconds:
            return (
                f"For {format.seconds(blocked)} {of_all}, one {self.unit} kept the thread while it waited, "
                "so no other could run on it."
            )
        if queued > self.seconds / 2:
            who = plural(queue, self.unit)
            return f"For {format.seconds(queued)} {of_all}, up to {who} in the picture waited for a turn."
        if together > 1:
            return (
                f"Up to {plural(together, self.unit)} in the picture waited for the network at the same time."
            )
        return ""

    @property
    def left_out(self) -> str:
        activity = self.activity
        said = []
        if activity.lanes_left_out:
            said.append(f"Not drawn: at least {plural(activity.lanes_left_out, 'more lane')}.")
        if activity.spans_merged:
            said.append(f"Merged into their neighbours: {plural(activity.spans_merged, 'short span')}.")
        return " ".join(said)


@dataclass(frozen=True)
class Picture:
    """Runs with the same delay, on one scale of time."""

    title: str
    panels: Sequence[Panel]

    @property
    def scale(self) -> float:
        return max(0.001, *(panel.seconds for panel in self.panels))

    @property
    def states(self) -> dict[str, str]:
        """The legend."""
        seen = {state_of(span) for panel in self.panels for span in panel.spans}
        return {state: words for state, words in STATES.items() if seen and state in (*MAIN_STATES, *seen)}

    @property
    def delay(self) -> float | None:
        """The server's, if the requests were held for about that long. A URL or a route may set its own."""
        cell = self.panels[0].cell
        delay = cell.settings.delay or 0
        held = [span.end - span.start for span in cell.server.spans if span.delayed and span.answered]
        return delay if held and abs(min(held) - delay) < delay / 10 else None


def _overlap(spans: Iterable[LaneSpan]) -> tuple[float, int]:
    """Return the time that any of the spans covers, and the most that do so at once."""
    steps = sorted(step for span in spans for step in ((span.start, 1), (span.end, -1)))
    depths = list(itertools.accumulate(change for _, change in steps))
    gaps = (after[0] - before[0] for before, after in itertools.pairwise(steps))
    return sum(gap for gap, depth in zip(gaps, depths, strict=False) if depth > 0), max(depths, default=0)


def fixed_cell(cell: CellResult, among: Sequence[CellResult]) -> CellResult | None:
    fix = fixes.best(cell)
    return next((other for other in among if fix and other.id == fix.cell), None)


def unchanged(cell: CellResult, fixed: CellResult, among: Sequence[CellResult]) -> CellResult | None:
    """Return the run without the fix that had the same delay: the subject's own, or a control's."""
    controls = [other for other in among if other.role == "control" and other.id.startswith(f"{cell.id}/")]
    return next((one for one in (cell, *controls) if one.settings.delay == fixed.settings.delay), None)


def before_and_after(cell: CellResult, fixed: CellResult, among: Sequence[CellResult]) -> Picture | None:
    """Return a cell without and with its fix. Both have lanes, or else both show only the server's side."""
    before, fix = unchanged(cell, fixed, among), fixes.best(cell)
    if not (before and fix):
        return None
    if not (before.activity and fixed.activity):
        before, fixed = (one.model_copy(update={"activity": None}) for one in (before, fixed))
        if not (before.server.spans and fixed.server.spans):
            return None
    panels = [Panel("Before", before), Panel(f"After: {fix.name}", fixed)]
    return Picture(f"{cell.id}, before and after its fix", panels)


def lines_of(place: Place) -> str:
    return ", in ".join(str(at) for at in (place.line, place.call) if at)


def origin(link: Link) -> str:
    """Say who put a class or a function there, or else which module defines it."""
    by = f" by {link.stack[-1]}" if link.stack else ""
    if link.origin == "patched":
        return f"patched in{by}"
    if link.origin == "unpatched":
        return f"left unpatched{by}" + (f" ({link.option})" if link.option else "")
    module = link.name.rpartition(".")[0]
    is_a_name = link.kind in ("socket", "wait") and module and " " not in link.name
    return f"defined in {module}" if is_a_name else ""


def effect(link: Link) -> str:
    """Say what the wait at the end of a chain did to the others."""
    if link.state == State.BLOCKING:
        return "keeps the thread"
    return f"hands the thread to {link.scheduler}" if link.scheduler else ""
