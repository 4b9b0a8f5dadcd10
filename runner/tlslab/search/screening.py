"""Screens several trials side by side, with one run each."""

import math
from collections.abc import Callable, Hashable
from typing import Generic

from tlslab.analysis.judgement import Judgement
from tlslab.analysis.oracle import Outcome
from tlslab.search.runner import Runner
from tlslab.search.trials import AnyTrial

_MOST_AT_ONCE = 12
_SECONDS_TO_BUILD = 2.0
_SHARE_FOR_A_LIKELIER_CURE = 0.1
"""Of what is left of the budget."""


class Screening(Generic[AnyTrial]):
    """The trials whose runs are under way.

    A faulty run that mostly waits, as in a hang, leaves room for more than the runner's width. They join one
    by one, while nothing ends.
    """

    def __init__(self, runner: Runner, faulty: Judgement, is_awaited: Callable[[AnyTrial], bool]) -> None:
        self._runner = runner
        self._is_awaited = is_awaited
        self._width = runner.width
        idleness = (faulty.seconds or 0) / ((faulty.cpu_seconds or 0) + _SECONDS_TO_BUILD)
        self._widest = min(_MOST_AT_ONCE, round(runner.width * idleness))
        self._started: dict[Hashable, float] = {}
        self.trials: list[AnyTrial] = []
        """In the order of their starts."""

    def start(self, trial: AnyTrial) -> None:
        self.trials.append(trial)
        self._started[trial.screening.key] = self._runner.clock()
        self._runner.start(trial.screening)

    def pause(self) -> None:
        """Stop the runs that have not ended. They start again if `next_ended` is called."""
        self._runner.abandon(trial.screening for trial in self.trials)
        self._started.clear()

    def next_ended(self, refill: Callable[[], bool]) -> AnyTrial | None:
        """Take out a trial whose run has ended. Return None when the trials or the budget have run out.

        While there is room, `refill` is called to start another. It returns False if it has none.
        """
        runner = self._runner
        for trial in self.trials:
            self._started.setdefault(trial.screening.key, runner.clock())
        while True:
            while self._has_room() and refill():
                pass
            if not self.trials:
                return None
            running = {trial.screening: trial for trial in self.trials}
            patience = _SECONDS_TO_BUILD if self._width < self._widest else math.inf
            if run := runner.first_done(running, patience):
                trial = self._likeliest_cure(running[run]) if self._cures(running[run], 0) else running[run]
                self.trials.remove(trial)
                return trial
            if runner.budget.is_spent:
                return None
            self._width += 1

    def _has_room(self) -> bool:
        """Check that another may start. A run that has ended is judged first, since it may end the search."""
        if len(self.trials) >= self._width or self._runner.budget.is_spent:
            return False
        return not any(self._runner.start(trial.screening).done() for trial in self.trials)

    def _likeliest_cure(self, ended: AnyTrial) -> AnyTrial:
        """Return the cure that was started first, even if its run ends later than this one's.

        Runs differ more where they are long, so the others get as long again as this one took.
        """
        budget, took = self._runner.budget, self._runner.clock() - self._started[ended.screening.key]
        grace = budget.at_most(min(took, _SHARE_FOR_A_LIKELIER_CURE * budget.left))
        return next(trial for trial in self.trials if self._cures(trial, max(_SECONDS_TO_BUILD, grace.left)))

    def _cures(self, trial: AnyTrial, patience: float) -> bool:
        """Wait so long for the trial's run, or to its end if it is awaited, and check whether it cured."""
        run = trial.screening
        if not self._runner.first_done([run], math.inf if self._is_awaited(trial) else patience):
            return False
        return trial.baseline.oracle.judge(self._runner.result(run)).outcome == Outcome.CURED
