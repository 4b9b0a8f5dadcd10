"""The proof of a fix: the fault is gone, chance cannot explain that, and nothing else has changed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from tlslab.analysis.behaviour import callers, comparison
from tlslab.analysis.oracle import Outcome, Ruling
from tlslab.fixes.trial import FixTrial
from tlslab.results.model import BROKEN
from tlslab.search.budget import OutOfTime
from tlslab.search.proof import Prover
from tlslab.search.runner import Run, Runner
from tlslab.search.trials import AnyTrial, Trial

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
        except OutOfTime:
            trial.cut_short("it was checked for harm")
            mark_unchecked([trial])

    def seems_cured(self, trial: Trial) -> bool:
        is_cured = super().seems_cured(trial)
        mark_unchecked([trial])
        return is_cured

    def confirm(self, trials: Sequence[Trial]) -> None:
        own = [trial for trial in trials if isinstance(trial, FixTrial)]
        provoking = {trial: self._provoking_runs(trial) for trial in own if not trial.doubt}
        for run in (run for runs in provoking.values() for run in runs):
            self.runner.start(run)
        try:
            super().confirm(trials)
        finally:  # also at Ctrl-C, after which a proven fix is written
            proven = [trial for trial in provoking if trial.is_proven]
            for trial in proven:
                trial.is_proven, trial.doubt = False, _CUT_SHORT
        for trial in proven:
            self.vet(trial)
            if not trial.is_cut_short:
                trial.is_proven, trial.doubt = True, ""
        mark_unchecked(own)
        self.runner.abandon(run for runs in provoking.values() for run in runs)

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
        if found := comparison.difference(
            trial.controls, trial.changed, self._checks.source(trial), is_trusted
        ):
            return found
        runs = self._provoking_runs(trial)
        for run in runs:
            self.runner.start(run)
        return callers.difference(*map(self.runner.result_in_time, runs)) if runs else None

    def _provoking_runs(self, trial: FixTrial) -> list[Run]:
        """Return a run of each side with cookies and callers that differ, if the change could mix them."""
        if not (trial.cell.is_users_code and trial.changes_code):
            return []
        if not (trial.cell.load.is_service or trial.is_users_own or _may_share(trial)):
            return []
        source = self._checks.source(trial)
        return [Run(callers.provoking(cell, source)) for cell in (trial.control, trial.cell)]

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


def _may_share(trial: FixTrial) -> bool:
    """Check for fewer connections or other contexts. A failed run shows neither, but may show cookies."""
    before, after = trial.baseline.result, trial.result
    assert after
    if before.verdict in BROKEN:
        return before.server.answered > 1
    return after.server.connections < before.server.connections or after.contexts != before.contexts
