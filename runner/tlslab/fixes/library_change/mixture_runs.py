"""Runs and judges mixtures of two releases, within the runner's budget.

A mixture holds if the faulty end is cured by it, or if the fixed end gets the very same fault.
One that breaks in another way shows nothing.
"""

from collections.abc import Hashable, Sequence

from tlslab.analysis.judgement import Judgement
from tlslab.analysis.oracle import Outcome
from tlslab.fixes.library_change.ends import Ends
from tlslab.fixes.library_change.helpers import Helpers, Mixture
from tlslab.fixes.library_change.hunks import FAULTY, FIXED, SIDES, Hunk, Unit
from tlslab.fixes.library_change.mixing import Files, Place, marked_files, mixed_files
from tlslab.search.proof import runs_to_see
from tlslab.search.runner import Run, Runner, Watch
from tlslab.search.trials import Baseline

_LONGEST_QUICK_RUN = 5.0
_SECONDS_TO_START = 4.0
_SHARE_FOR_A_RUN = 1 / 3


class TimeIsUp(Exception):
    pass


class MixtureRuns:
    def __init__(self, runner: Runner, baseline: Baseline, ends: Ends, hunks: Sequence[Hunk]) -> None:
        self._runner = runner
        self._baseline = baseline
        self._ends = ends
        self._hunks = hunks
        self._helpers = [Helpers(hunks, base) for base in SIDES]
        self._is_steady = baseline.failures == len(baseline.unchanged)
        self._started: list[Run] = []
        self._left_at_the_start = runner.budget.left
        """What was left of the budget when the latest runs began."""
        self._answers: dict[Hashable, bool] = {}
        self.is_quick = (ends[FAULTY].result.seconds or 0) <= _LONGEST_QUICK_RUN
        """There is time to wait for the fault. There is none for a hang."""
        self.least: Mixture | None = None
        """The smallest mixture that has held."""
        self.without_effect: set[Hunk] = set()
        """Those with which the faulty end kept its fault."""

    @property
    def bases(self) -> list[int]:
        """The ends worth running. A race that does not show proves little, so it is only made to come."""
        return [*([FAULTY] if self._is_steady else []), *([FIXED] if self.is_quick else [])]

    def any_holds(self, bases: Sequence[int], choices: Sequence[Sequence[Unit]]) -> bool:
        """Run each choice on each end side by side, until one holds. An earlier one is preferred."""
        chosen = [[hunk for unit in units for hunk in unit] for units in choices if units]
        wanted = {(base, frozenset(hunks)): (base, hunks) for hunks in chosen for base in bases}
        if any(self._answers.get(key) for key in wanted):
            return True
        new = {key: self._helpers[base].mixture(hunks) for key, (base, hunks) in wanted.items()}
        runs = {key: self._runs_of(one) for key, one in new.items() if key not in self._answers}
        self._start([run for some in runs.values() for run in some])
        for key, some in runs.items():
            self._answers[key] = any(self._has_effect(new[key], self._result(run)) for run in some)
            if self._answers[key]:
                self.least = min(filter(None, [self.least, new[key]]), key=lambda one: len(one.hunks))
                break
        self.close()
        return any(self._answers.get(key) for key in wanted)

    def reached(self) -> dict[Place, int]:
        """Run the ends with marks, and return the turn in which each changed function or module first ran."""
        functions = (part.function for hunk in self._hunks for part in hunk.parts if part.function)
        places: list[Place] = [*(hunk.module for hunk in self._hunks), *functions]
        numbers = {place: number for number, place in enumerate(places)}
        sides = [FIXED, FAULTY] if self.is_quick else [FIXED]
        runs = [self._run(side, marked_files(side, numbers, self._hunks), 0, Watch.NOTHING) for side in sides]
        self._start(runs)
        turns: dict[Place, int] = {}
        for result in filter(None, map(self._result, runs)):
            noted = {place: result.notes.get(f"entered {number}") for place, number in numbers.items()}
            turns |= {place: int(turn) for place, turn in noted.items() if turn}
        self.close()
        return turns

    def close(self) -> None:
        """Stop the runs that have not ended."""
        self._runner.abandon(self._started)
        self._started = []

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
        """Return one run, or as many as a race needs to show."""
        files, baseline = mixed_files(mixture), self._baseline
        return [self._run(mixture.base, files, n, baseline.watch) for n in range(runs_to_see(baseline))]

    def _run(self, side: int, files: Files, number: int, watch: Watch) -> Run:
        cell = self._ends[side].cell
        workload = cell.workload.but(library_edits=tuple(sorted(files.items())))
        return Run(cell.but(workload=workload), number, watch)

    def _start(self, runs: Sequence[Run]) -> None:
        for run in runs:
            if self._runner.budget.is_spent:
                raise TimeIsUp
            self._started.append(run)
            self._runner.start(run)
        self._left_at_the_start = self._runner.budget.left

    def _result(self, run: Run) -> Judgement | None:
        """Wait for a run. Return None if it takes far longer than one with the outcome that is sought."""
        runner, ends = self._runner, self._ends if self.is_quick else [self._ends[FIXED]]
        patience = _SECONDS_TO_START + 2 * max(end.result.seconds or 0 for end in ends)
        if self.is_quick:  # on a busy machine a container starts slowly
            patience = max(patience, _SHARE_FOR_A_RUN * self._left_at_the_start)
        else:  # runs that began together have waited together
            patience = max(0, patience - (self._left_at_the_start - runner.budget.left))
        if runner.first_done([run], patience):
            return runner.result(run)
        if runner.budget.is_spent:
            raise TimeIsUp
        return None
