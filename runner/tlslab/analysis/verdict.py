"""From what happened to a verdict. No rule looks at a class name, a duration or an expectation."""

from dataclasses import dataclass, field

from tlslab.base.text import last_lines
from tlslab.execution.observation import Observation, frames
from tlslab.results.model import SLOW, Frame, Ledger, Verdict
from tlslab.spec.cell import Cell

QUIET_SECONDS = 2.0


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    error: str | None = None
    stack: list[Frame] = field(default_factory=list)


def full_peak(cell: Cell) -> int:
    """The peak that makes a cell concurrent."""
    return max(2, cell.count) if cell.overlap and cell.count else 2


def judge(cell: Cell, seen: Observation, gate_peak: int | None = None) -> Judgement:
    ending = seen.ending
    errors = seen.of("error")
    fatal = [event for event in errors if event["source"] == "script" and event["pid"] == ending.pid]
    error = next(iter(fatal + errors), None)
    text, stack = (error["text"], frames(error["stack"])) if error else (None, [])

    if seen.timed_out:
        progressing = _is_progressing(seen.ledger, cell.time_limit or 0)
        return Judgement(Verdict.INCONCLUSIVE if progressing else Verdict.HANG, text, stack)
    if ending.signal and not seen.stopped:
        return Judgement(Verdict.CRASH, ending.signal)
    if error:
        return Judgement(Verdict.ERROR, text, stack)
    if ending.status and not seen.stopped:
        said = last_lines(seen.output, 1)[:300]
        return Judgement(Verdict.ERROR, f"exit status {ending.status}" + (f": {said}" if said else ""))
    return Judgement(_overlap(cell, seen.ledger, gate_peak))


def needs_gate(cell: Cell, seen: Observation) -> bool:
    """A busy machine lowers the peak of a truly concurrent client, so a low peak must be confirmed."""
    return not cell.is_command and judge(cell, seen).verdict in SLOW


def _overlap(cell: Cell, ledger: Ledger, gate_peak: int | None) -> Verdict:
    if cell.traffic and not ledger.requests:
        return Verdict.INCONCLUSIVE
    if ledger.delayed < 2:
        return Verdict.OK
    peak = max(ledger.peak_in_flight, gate_peak or 0)
    if peak >= full_peak(cell):
        return Verdict.CONCURRENT
    return Verdict.PARTIAL if peak > 1 else Verdict.SERIAL


def _is_progressing(ledger: Ledger, timeout: float) -> bool:
    """A client that has had answers may be quiet for as long as one of them takes."""
    patience = max(min(QUIET_SECONDS, timeout / 2), 1.5 * ledger.longest_request)
    return ledger.answered > 0 and ledger.idle < patience
