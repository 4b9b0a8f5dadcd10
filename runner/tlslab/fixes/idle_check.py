"""Checks a change that makes connections live longer on a network that silently forgets idle ones."""

from collections.abc import Iterator

from tlslab.analysis.behaviour.comparison import failures
from tlslab.analysis.judgement import Judgement
from tlslab.fixes.trial import FixTrial
from tlslab.results.model import BROKEN, NOT_RUN, Ledger, Verdict
from tlslab.search.runner import Run, Runner
from tlslab.spec.cell import Cell
from tlslab.spec.injections import read_injection

_IDLE_DROP = read_injection("idle-drop")
_PAUSE = 0.95
"""The injection stretches a pause of a second. Without one, it has nothing to drop."""
_KEEPS = "It keeps a connection open through a pause"


def apply(runner: Runner, trial: FixTrial, before: Judgement, after: Judgement) -> None:
    """Give the trial a caution if only the change makes idle-drop harm it. The runs had no injection."""
    if not _waits_on_more_connections(before, after) or trial.cell.server.inject == _IDLE_DROP:
        return
    runs = [Run(_dropping(cell)) for cell in (trial.control, trial.cell)]
    for run in runs:
        runner.start(run)
    was, now = map(runner.result_in_time, runs)
    if unbuilt := next((run for run in (was, now) if run.verdict in NOT_RUN), None):
        trial.cautions += (f"{_KEEPS}, and could not be checked under idle-drop: {unbuilt.error}",)
    elif harm := _harm(was, now):
        trial.dropped = now
        trial.cautions += (
            f"{_KEEPS}. Where a NAT forgets idle connections (--inject idle-drop), the program then {harm}, "
            "and without the change it does not",
        )


def _dropping(cell: Cell) -> Cell:
    return cell.but(server=cell.server.but(inject=_IDLE_DROP, network="lab"))


def _waits_on_more_connections(before: Judgement, after: Judgement) -> bool:
    """Check that more requests go on a connection that was idle. A run that failed early shows too few."""
    if before.verdict in BROKEN and before.server.requests < after.server.requests:
        return False
    was, now = (sum(gap >= _PAUSE for gap in _gaps(run.server)) for run in (before, after))
    return now > was


def _gaps(ledger: Ledger) -> Iterator[float]:
    """Yield how long each connection was idle before each of its later requests."""
    ends: dict[int, float] = {}
    for span in sorted(ledger.spans, key=lambda span: span.start):
        if span.port in ends:
            yield span.start - ends[span.port]
        if span.port:
            ends[span.port] = max(span.end, ends.get(span.port, 0))


def _harm(was: Judgement, now: Judgement) -> str:
    """Say how the changed run fared worse, if it sent on a connection that had been dropped."""
    if not (now.server.injected and now.server.injected.waits):
        return ""
    if now.verdict == Verdict.HANG and was.verdict != Verdict.HANG:
        return "hangs"
    is_lost = now.server.answered < was.server.answered or not failures(now) <= failures(was)
    return "loses a request" if is_lost else ""
