"""What an injection did to a run, and how the client bore it, in words."""

from tlslab.analysis.error_identity import error_type
from tlslab.analysis.findings.no_deadline import NoDeadline
from tlslab.base.text import plural
from tlslab.reports import latency_costs, outage
from tlslab.results.model import CellResult, Injected, own_frame
from tlslab.spec.injections import KINDS, rounded

_ALIKE = 1.15
"""Deadlines that are this close are one, measured twice."""
_UNSTRUCK = {
    "idle-drop": "No open connection was silent for long, so none was dropped.",
}


def kind_of(cell: CellResult) -> str:
    return (cell.settings.inject or "").partition("=")[0]


def moves_clock(cell: CellResult) -> bool:
    return kind_of(cell) in KINDS and KINDS[kind_of(cell)].moves_clock


def fails_requests(cell: CellResult) -> bool:
    """Check that the injection has struck, and is of a kind that makes requests fail."""
    return moves_clock(cell) and bool(cell.server.injected and cell.server.injected.struck)


def sentences(cell: CellResult) -> list[str]:
    """Say how the client bore the injection. The first sentence also stands in the grid."""
    injected, kind = cell.server.injected, kind_of(cell)
    if not injected or kind not in KINDS:
        return []
    if kind == "outage":
        return outage.sentences(cell)
    if costs := latency_costs.sentences(cell):
        return [*costs, _failure(cell, injected)] if injected.error else costs
    if not (injected.struck or injected.kept_alive):
        return [_UNSTRUCK.get(kind, "The injection met nothing to act on.")]
    if NoDeadline.among(cell.findings):  # what ended its waits was no deadline of the client's
        return []
    of_kind = {"reset": _of_resets, "rate-limit": _of_refusals, "idle-drop": _of_drops}
    return [*filter(None, [of_kind.get(kind, _deadlines)(injected), _failure(cell, injected)])]


def _deadlines(injected: Injected) -> str:
    seconds = sorted(wait.seconds for wait in injected.waits if wait.gave_up)
    if not seconds:
        return ""
    if len(seconds) == 1:
        return f"The call has a deadline of {rounded(seconds[0])}."
    if seconds[-1] <= _ALIKE * seconds[0] + 0.2:
        return f"Each call has a deadline of {rounded(seconds[len(seconds) // 2])}."
    return f"The calls have deadlines from {rounded(seconds[0])} to {rounded(seconds[-1])}."


def _of_resets(injected: Injected) -> str:
    again = f"{injected.asked_again or 'none'} of them asked for again"
    return f"{plural(injected.struck, 'answer')} cut off, {again}."


def _of_refusals(injected: Injected) -> str:
    waited = f", and it waited {rounded(injected.moved)} in all" if injected.moved >= 1 else ""
    return f"{plural(injected.struck, 'request')} got 429{waited}."


def _of_drops(injected: Injected) -> str:
    if not injected.struck:
        return f"TCP keepalive saved {plural(injected.kept_alive, 'idle connection')}."
    if not injected.waits:
        return f"{plural(injected.struck, 'idle connection')} dropped, and not used again."
    lost = f"{plural(len(injected.waits), 'request')} lost on a dropped connection."
    return f"{lost} {_deadlines(injected)}".strip()


def _failure(cell: CellResult, injected: Injected) -> str:
    if not injected.error:
        return f"It ended with exit status {cell.exit_status}." if cell.exit_status else ""
    own = own_frame(injected.error_stack)
    error = f"{error_type(injected.error).rpartition('.')[2]}{f' at {own}' if own else ''}"
    return f"It ended in {error}." if injected.is_fatal else f"It caught {error}."
