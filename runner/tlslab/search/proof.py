"""Screens changes with one run, and confirms those that pass with fresh runs of both sides in turn."""

import math
from collections.abc import Callable, Hashable, Sequence

from tlslab.analysis.oracle import MOST_RUNS, Oracle, Outcome
from tlslab.search.runner import Runner
from tlslab.search.trials import AnyTrial, Baseline, Trial

RUNS_FOR_A_RATE = 4
_CHANCE_OF_A_MISS = 0.03
_MOST_RUNS_FOR_A_GUESS = 12


class Prover:
    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self._confirmed = 0
        """Each further change must pass a stricter test, so that many tries do not add up to a false fix."""

    def begin_rate(self, baseline: Baseline) -> Callable[[], None]:
        """Begin a few unchanged runs, to learn whether the fault is steady. Return what waits for them."""
        futures = [self.runner.start(baseline.fresh()) for _ in range(RUNS_FOR_A_RATE)]
        return lambda: baseline.unchanged.extend(future.result() for future in futures)

    def screen(self, trial: AnyTrial) -> AnyTrial:
        """Judge the trial by its one screening run."""
        trial.result = self.runner.result(trial.screening)
        trial.ruling = trial.baseline.oracle.judge(trial.result)
        if trial.ruling.outcome != Outcome.UNBUILT:
            trial.runs, trial.failures = 1, 0 if trial.ruling.passed else 1
        return trial

    def seems_cured(self, trial: Trial) -> bool:
        """Screen with as many runs as the fault's rate needs. This guides a search, and proves nothing."""
        if not self.screen(trial).is_cure or trial.doubt:
            return False
        baseline = trial.baseline
        runs = [baseline.fresh(trial.cell) for _ in range(runs_to_see(baseline) - 1)]
        for run in runs:
            self.runner.start(run)
        for run in runs:
            trial.runs += 1
            if not baseline.oracle.judge(self.runner.result(run)).bears_out(trial.ruling):
                self._fail(trial, "the fault came back")
                self.runner.abandon(runs)
                return False
        return True

    def confirm(self, trials: Sequence[Trial]) -> None:
        """Prove or reject trials of one baseline that passed their screening. They share the unchanged runs.

        The screening run is no part of the proof, since the change was picked for passing it.
        """
        groups: dict[Hashable, list[Trial]] = {}
        for trial in trials:
            if not trial.doubt:
                groups.setdefault(trial.control.key, []).append(trial)
        for group in groups.values():
            self._confirm(group)

    def _confirm(self, trials: Sequence[Trial]) -> None:
        numbers = {trial: self._confirmed + index for index, trial in enumerate(trials, 1)}
        self._confirmed += len(trials)
        undecided = list(trials)
        for trial in trials:
            trial.doubt = "its confirming runs were cut short"
        while undecided:
            needs = {t: Oracle.runs_needed(t.control_runs, t.control_failures, numbers[t]) for t in undecided}
            for trial, need in needs.items():
                if need is None:
                    trial.doubt = f"the fault is too rare for {MOST_RUNS} runs a side to rule out chance"
                elif need == 0:
                    trial.is_proven, trial.doubt = True, ""
                elif trial.control_runs and self.runner.budget.is_spent:
                    trial.doubt = "the budget ended before chance was ruled out"
                else:
                    continue
                undecided.remove(trial)
            if undecided:
                self._take_turns(undecided, min(needs[trial] or 1 for trial in undecided))

    def _take_turns(self, undecided: list[Trial], count: int) -> None:
        """Run each side `count` times more. A trial that fails once leaves the list."""
        baseline, unchanged = undecided[0].baseline, undecided[0].control
        rounds = [
            (baseline.fresh(unchanged), {t: baseline.fresh(t.cell) for t in undecided}) for _ in range(count)
        ]
        for number, (control, changed) in enumerate(rounds):
            runs = [control, *changed.values()]
            for run in runs[::-1] if number % 2 else runs:
                self.runner.start(run)
        for control, changed in rounds:
            for trial in list(undecided):
                ruling = baseline.oracle.judge(self.runner.result(changed[trial]))
                trial.runs += 1
                if not ruling.bears_out(trial.ruling):
                    why = "one of the faults came back" if ruling.passed else ruling.detail
                    self._fail(trial, why or "the fault came back")
                    undecided.remove(trial)
                    self.runner.abandon(later[trial] for _, later in rounds)
            if not undecided:
                self.runner.abandon(later for later, _ in rounds)
                return
            baseline.unchanged.append(self.runner.result(control))
            ruling = baseline.oracle.judge(baseline.unchanged[-1])
            for trial in undecided:
                trial.control_runs += 1
                is_made = ruling.outcome != Outcome.UNBUILT  # else it shows no fault
                if is_made and not ruling.bears_out(trial.ruling):
                    trial.control_failures += 1

    @staticmethod
    def _fail(trial: Trial, why: str) -> None:
        trial.failures += 1
        trial.doubt = f"it passed at first, but in run {trial.runs}: {why}"


def runs_to_see(baseline: Baseline) -> int:
    """Return how many runs are likely to show the fault if it is there."""
    runs, failures = len(baseline.unchanged), baseline.failures
    if failures == runs:
        return 1
    rate = (failures + 1) / (runs + 2)
    return min(_MOST_RUNS_FOR_A_GUESS, math.ceil(math.log(_CHANCE_OF_A_MISS) / math.log(1 - rate)))
