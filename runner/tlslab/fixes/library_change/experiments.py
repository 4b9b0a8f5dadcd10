"""Runs mixtures of two releases, to find the fewest hunks that make a fault come or go.

A mixture is one end with some hunks of the other. It holds if the faulty end is cured by them, or if the
fixed end gets the very same fault. One that breaks in another way shows nothing.
"""

import ast
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from tlslab.analysis.judgement import Judgement
from tlslab.analysis.oracle import Outcome
from tlslab.fixes.library_change import mixing
from tlslab.fixes.library_change.ends import Ends
from tlslab.fixes.library_change.helpers import Helpers
from tlslab.fixes.library_change.hunks import FAULTY, FIXED, SIDES, Hunk, Module, Unit, units_of
from tlslab.fixes.library_change.relevance import Clues, ranked
from tlslab.search.proof import runs_to_see
from tlslab.search.reduction import needed
from tlslab.search.runner import Run, Runner, Watch
from tlslab.search.trials import Baseline

_LONGEST_FAULTY_RUN = 5.0
"""In seconds. A fault that takes longer to show, such as a hang, is only made to go."""
_SECONDS_TO_START = 4.0
_MOST_SIDE_BY_SIDE = 5


@dataclass(frozen=True)
class Mixture:
    base: int
    """The side of the end that runs."""
    hunks: tuple[Hunk, ...]
    helpers: tuple[Hunk, ...]


class Experiments:
    def __init__(
        self, runner: Runner, baseline: Baseline, ends: Ends, hunks: Sequence[Hunk], clues: Clues
    ) -> None:
        self._runner = runner
        self._baseline = baseline
        self._ends = ends
        self._hunks = hunks
        self._clues = clues
        self._weights = clues.weights(hunks)
        self._helpers = [Helpers(hunks, 1 - base) for base in SIDES]
        self._is_steady = baseline.failures == len(baseline.unchanged)
        self._is_quick = (ends[FAULTY].result.seconds or 0) <= _LONGEST_FAULTY_RUN
        self._started: list[Run] = []
        self._tried: set[Hashable] = set()
        self._left_at_last_start = runner.budget.left
        """What was left of the budget when a run last began."""
        self.least: Mixture | None = None
        """The smallest mixture that has held so far."""
        self.is_reduced = False
        self.is_cut_short = False
        """The time ran out."""
        self.without_effect: set[Hunk] = set()
        """Those with which the faulty end kept its fault."""

    def run(self) -> None:
        try:
            for choices in self._choices() if self._bases else ():
                if self._any_holds([self._mixture(base, one) for one in choices for base in self._bases]):
                    self._reduce()
                    break
        finally:
            self._runner.abandon(self._started)

    @property
    def _bases(self) -> list[int]:
        """The ends to run. A race that does not show proves little, so a race is only made to come."""
        return [*([FAULTY] if self._is_steady else []), *([FIXED] if self._is_quick else [])]

    def _choices(self) -> Iterator[list[list[Unit]]]:
        """Yield ever wider choices of units, a few at a time: those pointed at, those that ran, and all."""
        units = ranked(self._hunks, self._weights)
        pointed_at = [unit for unit in units if self._weights[unit[0]]]
        if pointed_at:
            yield [pointed_at[:1], pointed_at]
        entered = self._entered() if units[1:] else {}
        others = sorted(
            (unit for unit in units if unit not in pointed_at), key=lambda unit: -_when(unit, entered)
        )
        ran = [unit for unit in others if _when(unit, entered)]
        functions = [unit for unit in ran if unit[0].is_in_function]
        statements = [unit for unit in ran if unit not in functions and not _only_names(unit)]
        on_the_path = [*pointed_at, *functions, *statements]
        yield [[*pointed_at, *functions], on_the_path]
        yield [[*on_the_path, *(unit for unit in others if unit not in on_the_path)]]

    def _entered(self) -> dict[ast.AST | Module, int]:
        """Run the ends with marks, and return the order in which the changed code was first reached."""
        places = [hunk.module for hunk in self._hunks]
        functions = [part.function for hunk in self._hunks for part in hunk.parts if part.function]
        numbers: dict[ast.AST | Module, int] = {one: at for at, one in enumerate((*places, *functions))}
        sides = [FIXED, FAULTY] if self._is_quick else [FIXED]
        runs = [
            self._run(side, mixing.marked_files(side, numbers, self._hunks), 0, Watch.NOTHING)
            for side in sides
        ]
        order: dict[ast.AST | Module, int] = {
            place: 1 for place in places if self._clues.is_on_a_stack(place.name)
        }
        for run in self._start(runs):
            notes = result.notes if (result := self._result(run)) else {}
            order |= {one: int(when) for one, at in numbers.items() if (when := notes.get(f"entered {at}"))}
        return order

    def _mixture(self, base: int, units: Sequence[Unit]) -> Mixture:
        hunks = tuple(hunk for unit in units for hunk in unit)
        return Mixture(base, hunks, tuple(self._helpers[base].of(hunks)))

    def _reduce(self) -> None:
        assert self.least
        base = self.least.base

        def holds(units: list[Unit]) -> bool:
            return bool(units) and self._holds(self._mixture(base, units))

        units = needed(units_of(self.least.hunks), holds)
        self.is_reduced = not self.is_cut_short
        singles: list[Unit] = [(hunk,) for unit in units for hunk in unit]
        if not self._is_quick and 1 < len(singles) <= _MOST_SIDE_BY_SIDE:  # those that fail only wait
            self._any_holds([self._mixture(base, [single]) for single in singles])
        else:
            needed(singles, holds)

    def _any_holds(self, mixtures: Sequence[Mixture]) -> bool:
        """Run the mixtures that are new side by side, until one holds. The first is preferred."""
        new = {(one.base, one.hunks): one for one in mixtures if one.hunks}
        mixtures = [one for key, one in new.items() if key not in self._tried]
        self._tried |= new.keys()
        runs = self._start([self._runs_of(one)[0] for one in mixtures])
        found = any(map(self._holds, mixtures))
        self._abandon(runs)
        return found

    def _holds(self, mixture: Mixture) -> bool:
        if self.least and (mixture.base, mixture.hunks) == (self.least.base, self.least.hunks):
            return True
        runs = self._runs_of(mixture)
        if not self._is_steady:
            self._start(runs)
        answers = (self._has_effect(mixture, self._result(run)) for run in runs)
        holds = all(answers) if self._is_steady else any(answers)
        self._abandon(runs)
        if holds and (not self.least or len(mixture.hunks) < len(self.least.hunks)):
            self.least = mixture
        return holds

    def _has_effect(self, mixture: Mixture, result: Judgement | None) -> bool:
        oracle = self._baseline.oracle
        if not result:
            return False
        if mixture.base == FIXED:
            return oracle.shows_all(result, self._baseline.result)
        outcome = oracle.judge(result).outcome
        if outcome == Outcome.SAME:
            self.without_effect.update(mixture.hunks)
        return outcome == Outcome.CURED

    def _runs_of(self, mixture: Mixture) -> list[Run]:
        files = mixing.mixed_files(mixture.base, mixture.hunks, mixture.helpers)
        count = runs_to_see(self._baseline)
        return [self._run(mixture.base, files, number, self._baseline.watch) for number in range(count)]

    def _run(self, side: int, files: mixing.Files, number: int, watch: Watch) -> Run:
        cell = self._ends[side].cell
        workload = cell.workload.but(library_edits=tuple(sorted(files.items())))
        return Run(cell.but(workload=workload), number, watch)

    def _start(self, runs: list[Run]) -> list[Run]:
        for run in runs:
            self.is_cut_short |= self._runner.budget.is_spent
            if not self.is_cut_short:
                self._started.append(run)
                self._runner.start(run)
                self._left_at_last_start = self._runner.budget.left
        return runs

    def _abandon(self, runs: Sequence[Run]) -> None:
        self._runner.abandon(runs)
        self._started = [run for run in self._started if run not in runs]

    def _result(self, run: Run) -> Judgement | None:
        """Wait for a run. Return None if the time runs out, or if it takes far longer than it should."""
        if run not in self._started:
            self._start([run])
        ends = self._ends if self._is_quick else [self._ends[FIXED]]
        patience = _SECONDS_TO_START + 2 * max(end.result.seconds or 0 for end in ends)
        if not self._is_quick:  # runs that were begun together have waited together
            patience = max(0, patience - (self._left_at_last_start - self._runner.budget.left))
        if run in self._started and self._runner.first_done([run], patience):
            return self._runner.result(run)
        self.is_cut_short |= self._runner.budget.is_spent
        return None


def _when(unit: Unit, entered: dict[ast.AST | Module, int]) -> int:
    """Return how late a unit was first reached, or 0 if it was not."""
    hunk = unit[0]
    places = [part.function for part in hunk.parts if part.function] or [hunk.module]
    return max(entered.get(place, 0) for place in places)


def _only_names(unit: Unit) -> bool:
    """Check for an import, or a class or a file of one side only. What uses one brings it as a helper."""
    hunk = unit[0]
    nodes = [node for part in hunk.parts for node in part.nodes]
    return hunk.is_import or (len(nodes) == 1 and isinstance(nodes[0], ast.ClassDef | ast.Module))
