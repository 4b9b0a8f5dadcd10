"""The proof of a fix: the fault is gone, chance cannot explain that, and nothing else has changed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from tlslab.analysis.oracle import Outcome, Ruling
from tlslab.fixes.trial import FixTrial
from tlslab.search.proof import Prover
from tlslab.search.runner import Runner
from tlslab.search.trials import AnyTrial, Trial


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
    tests: Callable[[FixTrial], TestsOutcome] = lambda _: TestsOutcome()


class FixProver(Prover):
    def __init__(self, runner: Runner, checks: Checks) -> None:
        super().__init__(runner)
        self._checks = checks

    def screen(self, trial: AnyTrial) -> AnyTrial:
        super().screen(trial)
        if isinstance(trial, FixTrial) and trial.ruling.passed:
            trial.cautions = tuple(self._checks.cautions(trial))
        return trial

    def confirm(self, trials: Sequence[Trial]) -> None:
        unvetted = [trial for trial in trials if isinstance(trial, FixTrial)]
        try:
            super().confirm(trials)
            while unvetted:
                if unvetted[0].is_proven:
                    self.vet(unvetted[0])
                del unvetted[0]
        finally:  # after Ctrl-C, what is proven is still written
            for trial in (trial for trial in unvetted if trial.is_proven):
                trial.is_proven, trial.doubt = False, "its checks were cut short"

    def vet(self, trial: FixTrial) -> None:
        """Reject a proven change that alters more than the fault."""
        tests = self._checks.tests(trial)
        trial.tests = tests.passed
        trial.cautions += (tests.caution,) if tests.caution else ()
        if tests.broken:
            trial.ruling = Ruling(Outcome.CHANGED, tests.broken)
