"""Timing cells against each other: alone, in fresh processes, in turn, after a warm-up."""

import contextlib
from collections.abc import Sequence

from tlslab.analysis import ratios
from tlslab.analysis.result import combined
from tlslab.analysis.verdict import needs_gate
from tlslab.base.progress import say
from tlslab.base.text import plural
from tlslab.base.threads import cores, parallel_map
from tlslab.engine.session import Lab
from tlslab.engine.trial import CANNOT_RUN, GateRun, failed, to_result
from tlslab.execution.launch import Rig
from tlslab.execution.process import Follower, attempt
from tlslab.results.model import CellResult
from tlslab.spec.cell import Cell


class _Side:
    """One cell of a comparison. Its sandbox lasts for all of its samples."""

    def __init__(self, lab: Lab, cell: Cell) -> None:
        self._lab = lab
        self.cell = cell
        self._rig: Rig | None = None
        self._runs: list[CellResult] = []
        self._gate_peak: int | None = None
        self._failure: Exception | None = None
        self._is_stuck = False

    def warm_up(self) -> None:
        try:
            self._rig = self._lab.rig(self.cell, self._lab.place(self.cell))
        except CANNOT_RUN as error:
            self._failure = error
        self.sample()
        if not self._is_stuck:
            self._runs.clear()

    def sample(self) -> None:
        if not self._rig or self._failure or self._is_stuck:
            return
        try:
            seen = attempt(self._rig, Follower())
            if self._gate_peak is None and needs_gate(self.cell, seen):
                self._gate_peak = GateRun(self._lab, self.cell).peak(seen)
            self._runs.append(to_result(self._lab, self.cell, self._rig.place, seen, self._gate_peak))
            self._is_stuck = seen.timed_out
        except CANNOT_RUN as error:
            self._failure = error

    def result(self) -> CellResult:
        return failed(self._lab, self.cell, self._failure) if self._failure else combined(self._runs)

    def close(self) -> None:
        if self._rig:
            self._rig.sandbox.close()


def measure(lab: Lab, cells: Sequence[Cell]) -> list[CellResult]:
    rounds = max(cell.samples for cell in cells)
    say(f"timing {plural(len(cells), 'cell')} in turn: a warm-up and {plural(rounds, 'round')}")
    sides = [_Side(lab, cell) for cell in cells]
    with contextlib.ExitStack() as closing:
        closing.callback(parallel_map, _Side.close, sides, 8)
        parallel_map(_Side.warm_up, sides, cores())
        for number in range(rounds):
            for side in sides[::-1] if number % 2 else sides:  # so that a drift favours neither
                side.sample()

    results = {side.cell.id: side.result() for side in sides}
    for cell in cells:
        result = results[cell.id]
        if cell.baseline in results:
            result.comparison = ratios.compare(result, results[cell.baseline], cell.measure or "cpu")
            if result.comparison and ratios.is_noisy(result.comparison.ratio):
                result.warnings.append(ratios.NOISE)
    return list(results.values())
