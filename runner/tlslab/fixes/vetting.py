"""The proof of a fix: the fault is gone, chance cannot explain that, and nothing else has changed."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from tlslab.analysis.behaviour import callers, comparison
from tlslab.analysis.faults import signature
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.oracle import Outcome, Ruling
from tlslab.fixes import idle_check
from tlslab.fixes.trial import FixTrial
from tlslab.results.model import BROKEN, NOT_RUN
from tlslab.search.budget import OutOfTime
from tlslab.search.proof import Prover
from tlslab.search.runner import Run, Runner
from tlslab.search.trials import AnyTrial, Trial
from tlslab.spec.cell import Cell

_RUNS_TO_COMPARE = 7
_CUT_SHORT = "the checks of its behaviour were cut short"
_UNCHECKED = "the budget ended before it was checked for harm"


@dataclass(frozen=True)
class TestsOutcome:
    """What the user's own tests say of a fix."""

    broken: str = ""
    """Names what passed without the fix and fails with it."""
    caution: str = ""
    """Says why the tests could not judge it."""
    passed: str = ""
    """Says how many passed on both sides."""


@dataclass(frozen=True)
class Checks:
    """The checks of a fix that need more than its runs."""

    cautions: Callable[[FixTrial], Sequence[str]] = lambda _: ()
    source: Callable[[FixTrial], str] = lambda _: ""
    """Gives all of the user's code, unchanged."""
    tests: Callable[[FixTrial], TestsOutcome] | None = None


class FixProver(Prover):
    def __init__(self, runner: Runner, checks: Checks) -> None:
        super().__init__(runner)
        self._checks = checks

    def screen(self, trial: AnyTrial) -> AnyTrial:
        super().screen(trial)
        if isinstance(trial, FixTrial) and trial.ruling.passed:
            self.find_cautions(trial)
        return trial

    def find_cautions(self, trial: FixTrial) -> None:
        """Read the change for the harm that it may do. That can take look-ups at the package index."""
        try:
            trial.cautions = self.runner.in_time(lambda: tuple(self._checks.cautions(trial)))
            if trial.result and not trial.cell.server.inject:
                idle_check.apply(self.runner, trial, trial.baseline.result, trial.result)
        except OutOfTime:
            trial.cut_short("it was checked for harm")
            mark_unchecked([trial])

    def seems_cured(self, trial: Trial) -> bool:
        is_cured = super().seems_cured(trial)
        mark_unchecked([trial])
        return is_cured

    def confirm(self, trials: Sequence[Trial]) -> None:
        own = [trial for trial in trials if isinstance(trial, FixTrial)]
        further = {trial: self._further_runs(trial) for trial in own if not trial.doubt}
        for run in (run for runs in further.values() for run in runs):
            self.runner.start(run)
        try:
            super().confirm(trials)
        finally:  # also at Ctrl-C, after which a proven fix is written
            proven = [trial for trial in further if trial.is_proven]
            for trial in proven:
                trial.is_proven, trial.doubt = False, _CUT_SHORT
        for trial in proven:
            self.vet(trial)
            if not trial.is_cut_short:
                trial.is_proven, trial.doubt = True, ""
        mark_unchecked(own)
        self.runner.abandon(run for runs in further.values() for run in runs)

    def vet(self, trial: FixTrial) -> None:
        """Reject a change that passed its proof, if it alters more than the fault."""
        undone = "its behaviour was compared"
        try:
            if not (difference := self._difference(trial)):
                undone = "your tests had checked it"
                difference = self._broken_tests(trial)
        except OutOfTime:
            trial.cut_short(undone)
            mark_unchecked([trial])
            return
        if difference:
            trial.ruling = Ruling(Outcome.CHANGED, difference)

    def _difference(self, trial: FixTrial) -> str | None:
        is_trusted = not trial.is_users_own
        for run in self._further_runs(trial):
            self.runner.start(run)
        before, after = trial.controls, trial.changed
        if trial.cell.server.inject:
            before, after = ([*map(self.runner.result_in_time, runs)] for runs in _uninjected_runs(trial))
            if found := _new_failure(before, after):
                return found
            idle_check.apply(self.runner, trial, before[0], after[0])
        if found := comparison.difference(before, after, self._checks.source(trial), is_trusted):
            return found
        runs = self._provoking_runs(trial)
        return callers.difference(*map(self.runner.result_in_time, runs)) if runs else None

    def _further_runs(self, trial: FixTrial) -> list[Run]:
        """Return the runs that the checks of a trial need, beside those of its proof."""
        in_turn = zip(*_uninjected_runs(trial), strict=True) if trial.cell.server.inject else ()
        return [*itertools.chain(*in_turn), *self._provoking_runs(trial)]

    def _provoking_runs(self, trial: FixTrial) -> list[Run]:
        """Return a run of each side with cookies and callers that differ, if the change could mix them."""
        if not (trial.cell.is_users_code and trial.changes_code):
            return []
        if not (trial.cell.load.is_service or trial.is_users_own or _may_share(trial)):
            return []
        source = self._checks.source(trial)
        return [Run(callers.provoking(_uninjected(cell), source)) for cell in (trial.control, trial.cell)]

    def _broken_tests(self, trial: FixTrial) -> str:
        check = self._checks.tests
        tests = self.runner.in_time(partial(check, trial)) if check else TestsOutcome()
        trial.tests = tests.passed
        trial.lacks_only_tests = bool(tests.caution) and trial.safety.is_safe and not trial.is_users_own
        trial.cautions += (tests.caution,) if tests.caution else ()
        return tests.broken


def mark_unchecked(trials: Sequence[Trial]) -> None:
    """Give each trial that the budget cut short a caution, so that none is called safe."""
    for trial in trials:
        if isinstance(trial, FixTrial) and trial.is_cut_short and _UNCHECKED not in trial.cautions:
            trial.cautions += (_UNCHECKED,)


def _uninjected(cell: Cell) -> Cell:
    return cell.but(server=cell.server.but(inject=None))


def _uninjected_runs(trial: FixTrial) -> tuple[list[Run], list[Run]]:
    """Return runs without and with the change on a sound network, where both have the same work to do."""
    before, after = map(_uninjected, (trial.control, trial.cell))
    numbers = range(_RUNS_TO_COMPARE)
    return [Run(before, number) for number in numbers], [Run(after, number) for number in numbers]


def _new_failure(before: Sequence[Judgement], after: Sequence[Judgement]) -> str | None:
    """Describe a changed run that fails in a way in which no unchanged one does."""
    known = {signature(run) for run in before}
    failed = (run for run in after if run.verdict in (*BROKEN, *NOT_RUN) and signature(run) not in known)
    return next((f"with no injection, it ends in {run.error or f'a {run.verdict}'}" for run in failed), None)


def _may_share(trial: FixTrial) -> bool:
    """Check for fewer connections or other contexts. A failed run shows neither, but may show cookies."""
    before, after = trial.baseline.result, trial.result
    assert after
    if before.verdict in BROKEN:
        return before.server.answered > 1
    return after.server.connections < before.server.connections or after.contexts != before.contexts
