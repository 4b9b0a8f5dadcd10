"""Looks in sealed runs for the fault that the one unsealed run showed."""

import re
from collections.abc import Iterator

from tlslab.analysis.failures import error_type, steady_text
from tlslab.analysis.faults import faults_of, with_close_look
from tlslab.backends.network import LAB_NAME
from tlslab.engine import problems
from tlslab.engine.session import Session
from tlslab.results.model import BROKEN, NOT_RUN, CellResult, own_frame
from tlslab.search.runner import Run, Watch
from tlslab.search.trials import Baseline
from tlslab.spec.cell import Cell

RUNS_FOR_A_RACE = 20
"""These catch a fault of one run in six 97 times in 100. A rarer one allows no proof."""
_AT_ONCE = 5
_OF_A_SEAL = re.compile(r"Errno|connect|refused|unreachable", re.IGNORECASE)


def shows_fault_of(real: CellResult, sealed: CellResult) -> bool:
    """True if a sealed run has the fault that the account of the real run leads with."""
    if sealed.verdict in NOT_RUN or (sealed.verdict in BROKEN) != (real.verdict in BROKEN):
        return False
    if real.verdict in BROKEN:
        return _failed_alike(real, sealed)
    faults = faults_of(real)
    leading = faults[:2] if faults[0].kind == "slow" else faults[:1]
    return bool(faults_of(sealed)) and all(fault.is_in(sealed) for fault in leading)


def _failed_alike(real: CellResult, sealed: CellResult) -> bool:
    """True for the same error, or one of its type at the same line of the user's.

    The text may quote data that the real run used up. But a seal causes errors of its own, whose types are
    those of any failed connection or missing file, so for these the text must agree.
    """
    errors = [(run.error or "").replace(LAB_NAME, "localhost") for run in (real, sealed)]
    if steady_text(errors[0]) == steady_text(errors[1]):
        return real.verdict == sealed.verdict
    lines = [own_frame(run.error_stack) for run in (real, sealed)]
    is_same_place = lines[0] is not None and lines[0] == lines[1]
    return (
        is_same_place and error_type(errors[0]) == error_type(errors[1]) and not _OF_A_SEAL.search(errors[1])
    )


def sealed_baseline(
    session: Session, cell: Cell, real: CellResult
) -> tuple[Baseline | None, list[CellResult]]:
    """Return a baseline of sealed runs with the real run's fault, if one shows it, and those that did not."""
    short = cell.with_short_delay()
    if short != cell and shows_fault_of(real, twin := problems.looked_at(session, short)):
        return problems.baseline_of(short, twin), []
    look = Run(cell, watch=Watch.CLOSELY)
    session.start(look)
    # Watchers could hide a race that fails, and no other fault shows without them.
    watch = Watch.NOTHING if real.verdict in BROKEN else Watch.CLOSELY
    runs: list[CellResult] = []
    for results in batches(session, cell, watch):
        runs += results
        if found := next((result for result in results if shows_fault_of(real, result)), None):
            seen = found if watch == Watch.CLOSELY else with_close_look(found, session.result(look))
            baseline = problems.baseline_of(cell, seen)
            baseline.unchanged += [result for result in runs if result is not found]
            return baseline, []
    return None, runs


def batches(session: Session, cell: Cell, watch: Watch = Watch.NOTHING) -> Iterator[list[CellResult]]:
    """Yield sealed runs of a cell, enough to catch a race. The first are its samples, if it has several."""
    total = max(RUNS_FOR_A_RACE, cell.sampling.samples)
    first, end = 0, max(1, cell.sampling.samples - 1) if watch == Watch.NOTHING else 1
    while first < total:
        # A search numbers its fresh runs upwards, so it never meets these.
        yield (results := session.results(Run(cell, -number, watch) for number in range(first, end)))
        if all(result.verdict in NOT_RUN for result in results):
            return
        first, end = end, min(end + _AT_ONCE, total)
