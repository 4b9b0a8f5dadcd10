"""Looks in sealed runs for the fault that the one unsealed run showed."""

from collections.abc import Iterator, Sequence

from tlslab.analysis.faults import faults_of
from tlslab.backends.network import LAB_NAME
from tlslab.engine import problems
from tlslab.engine.session import Session
from tlslab.results.model import BROKEN, NOT_RUN, CellResult
from tlslab.search.runner import Run, Watch
from tlslab.search.trials import Baseline
from tlslab.spec.cell import Cell

RUNS_FOR_A_RACE = 20
"""These catch a fault of one run in six 97 times in 100. A rarer one allows no proof."""
_AT_ONCE = 5


def shows_fault_of(real: CellResult, sealed: CellResult) -> bool:
    """True if a sealed run has the fault that the account of the real run leads with."""
    if sealed.verdict in NOT_RUN or (sealed.verdict in BROKEN) != (real.verdict in BROKEN):
        return False
    faults = faults_of(_with_one_server_name(real))
    leading = faults[:2] if faults[0].kind == "slow" else faults[:1]
    return bool(faults_of(sealed)) and all(fault.is_in(_with_one_server_name(sealed)) for fault in leading)


def _with_one_server_name(result: CellResult) -> CellResult:
    """On the host's network, an error calls the lab's server by another name."""
    return result.model_copy(update={"error": result.error and result.error.replace(LAB_NAME, "localhost")})


def sealed_baseline(
    session: Session, cell: Cell, real: CellResult
) -> tuple[Baseline | None, list[CellResult]]:
    """Return a baseline of sealed runs with the real run's fault, if one shows it, and those that did not."""
    short = cell.with_short_delay()
    others: list[CellResult] = []
    if short != cell and shows_fault_of(real, twin := problems.looked_at(session, short)):
        return problems.baseline_of(short, twin), others
    for results in _batches(session, cell):
        if found := next((result for result in results if shows_fault_of(real, result)), None):
            baseline = problems.baseline_of(cell, found)
            baseline.unchanged += [result for result in [*others, *results] if result is not found]
            return baseline, others
        others += results
        if all(result.verdict in NOT_RUN for result in results):
            break
    return None, others


def _batches(session: Session, cell: Cell) -> Iterator[Sequence[CellResult]]:
    yield [problems.looked_at(session, cell)]
    numbers = range(1, max(RUNS_FOR_A_RACE, cell.sampling.samples))
    for first in numbers[::_AT_ONCE]:
        # A search numbers its fresh runs upwards, so it never meets these.
        batch = [Run(cell, -number, Watch.CLOSELY) for number in numbers[first - 1 :][:_AT_ONCE]]
        yield session.results(batch)
