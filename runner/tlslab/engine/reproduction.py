"""Looks in sealed runs for the fault that the one unsealed run showed."""

from collections.abc import Iterator

from tlslab.analysis.faults import with_close_look
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.seal_effects import shows_fault_of
from tlslab.engine import problems
from tlslab.engine.session import Session
from tlslab.results.model import BROKEN, NOT_RUN
from tlslab.search.runner import Run, Watch
from tlslab.search.trials import Baseline
from tlslab.spec.cell import Cell

RUNS_FOR_A_RACE = 20
"""These catch a fault of one run in six 97 times in 100. A rarer one allows no proof."""
_AT_ONCE = 5


def sealed_baseline(session: Session, cell: Cell, real: Judgement) -> tuple[Baseline | None, list[Judgement]]:
    """Return a baseline of sealed runs with the real run's fault, if one shows it, and those that did not."""
    short = cell.with_short_delay()
    if short != cell and shows_fault_of(real, twin := problems.looked_at(session, short)):
        return problems.baseline_of(short, twin), []
    look = Run(cell, watch=Watch.CLOSELY)
    session.start(look)
    # Watchers could hide a race that fails, and no other fault shows without them.
    watch = Watch.NOTHING if real.verdict in BROKEN else Watch.CLOSELY
    runs: list[Judgement] = []
    for results in batches(session, cell, watch):
        runs += results
        if found := next((result for result in results if shows_fault_of(real, result)), None):
            seen = found if watch == Watch.CLOSELY else with_close_look(found, session.result(look))
            baseline = problems.baseline_of(cell, seen)
            baseline.unchanged += [result for result in runs if result is not found]
            return baseline, []
    return None, runs


def batches(session: Session, cell: Cell, watch: Watch = Watch.NOTHING) -> Iterator[list[Judgement]]:
    """Yield sealed runs of a cell, enough to catch a race. The first are its samples, if it has several."""
    total = max(RUNS_FOR_A_RACE, cell.sampling.samples)
    first, end = 0, max(1, cell.sampling.samples - 1) if watch == Watch.NOTHING else 1
    while first < total:
        # A search numbers its fresh runs upwards, so it never meets these.
        yield (results := session.results(Run(cell, -number, watch) for number in range(first, end)))
        if all(result.verdict in NOT_RUN for result in results):
            return
        first, end = end, min(end + _AT_ONCE, total)
