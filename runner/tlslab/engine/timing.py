"""Times cells against each other: alone, in fresh processes, in turn, after a warm-up."""

import contextlib
from collections.abc import Sequence

from tlslab.analysis import ratios
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.result import combined
from tlslab.analysis.verdict import UNGATED
from tlslab.base.text import plural
from tlslab.base.threads import cores, parallel_map
from tlslab.engine.builder import CANNOT_RUN
from tlslab.engine.runs import GateRuns, Runs
from tlslab.execution.launch import Launch
from tlslab.execution.process import Follower, run_process
from tlslab.search.budget import Budget, OutOfTime
from tlslab.spec.cell import Cell


class _Side:
    """One cell of a comparison. Unless it is the user's code, all its samples share a sandbox."""

    def __init__(self, runs: Runs, cell: Cell) -> None:
        self._runs = runs
        self.cell = cell
        self._launch: Launch | None = None
        self._samples: list[Judgement] = []
        self._held = UNGATED
        self._failure: Exception | None = None
        self._is_stuck = False

    def warm_up(self) -> None:
        try:
            if not self.cell.is_users_code:
                self._launch = self._runs.builder.launch(self.cell)
        except CANNOT_RUN as error:
            self._failure = error
        self.sample()
        if not self._is_stuck:
            self._samples.clear()

    def sample(self) -> None:
        if self._failure or self._is_stuck:
            return
        try:
            seen = run_process(self._launch, Follower()) if self._launch else self._runs.observe(self.cell)
            if self._held == UNGATED:
                self._held = GateRuns(self._runs, self.cell).held(seen)
            self._samples.append(self._runs.to_result(self.cell, seen, self._held))
            self._is_stuck = seen.timed_out
        except CANNOT_RUN as error:
            self._failure = error

    def result(self) -> Judgement:
        return self._runs.failed(self.cell, self._failure) if self._failure else combined(self._samples)

    def close(self) -> None:
        if self._launch:
            self._launch.sandbox.close()


def measure(runs: Runs, cells: Sequence[Cell], budget: Budget) -> list[Judgement]:
    """Time the cells. Raise OutOfTime in place of a sample that would begin after the budget."""
    rounds = max(cell.sampling.samples for cell in cells)
    what = f"{plural(len(cells), 'cell')} in turn: a warm-up and {plural(rounds, 'round')}"
    sides = [_Side(runs, cell) for cell in cells]
    with contextlib.ExitStack() as closing, runs.builder.progress.step("timing", what, rounds) as advance:
        closing.callback(parallel_map, _Side.close, sides, 8)
        parallel_map(_Side.warm_up, sides, cores())
        for number in range(rounds):
            for side in sides[::-1] if number % 2 else sides:  # so that a drift favours neither
                if budget.is_spent:
                    raise OutOfTime
                side.sample()
            advance(1)

    results = {side.cell.id: side.result() for side in sides}
    return [_compared(cell, results) for cell in cells]


def _compared(cell: Cell, results: dict[str, Judgement]) -> Judgement:
    """Return a cell's result, with its ratio to its baseline if that was timed too."""
    result, baseline = results[cell.id], cell.sampling.baseline
    if not baseline or baseline not in results:
        return result
    comparison = ratios.compare(result, results[baseline], cell.sampling.measure or "cpu", baseline)
    if comparison and ratios.is_noisy(comparison.ratio):
        result = result.with_warnings(ratios.NOISE)
    return result.but(comparison=comparison)
