"""Screens changes with one run, and confirms those that pass with fresh runs of both sides in turn.

No wait here outlasts the runner's budget and its overtime. A trial that is undecided by then is cut short.
"""

import math
from collections.abc import Callable, Hashable, Sequence

from tlslab.analysis.oracle import MOST_RUNS, Oracle, Outcome, Ruling
from tlslab.search.budget import OutOfTime
from tlslab.search.runner import Run, Runner
from tlslab.search.trials import AnyTrial, Baseline, Trial

RUNS_FOR_A_RATE = 4
_CAME_BACK = "the fault came back"
_CHANCE_RULED_OUT = "chance was ruled out"
_CHANCE_OF_A_MISS = 0.03
_MOST_RUNS_FOR_A_GUESS = 12


class Prover:
    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self._for_rates: list[tuple[Baseline, Run]] = []
        self._confirmed = 0
        """Each further change must pass a stricter test, so that many tries do not add up to a false fix."""

    def begin_rate(self, baseline: Baseline) -> Callable[[], None]:
        """Begin a few unchanged runs, to learn whether the fault is steady. Return what waits for them."""
        for run in [baseline.fresh() for _ in range(RUNS_FOR_A_RATE)]:
            self.runner.start(run)
            self._for_rates.append((baseline, run))
        return self.finish_rates

    def finish_rates(self) -> None:
        """Wait for the runs that `begin_rate` began. Those that outlast the budget are not counted."""
        while self._for_rates:
            baseline, run = self._for_rates.pop(0)
            if self.runner.first_done([run]):
                baseline.unchanged.append(self.runner.result(run))
            self.runner.abandon([run])

    def screen(self, trial: AnyTrial) -> AnyTrial:
        """Judge the trial by its one screening run."""
        try:
            trial.result = self.runner.result_in_time(trial.screening)
        except OutOfTime:
            trial.cut_short("its run did")
            trial.ruling = Ruling(Outcome.UNBUILT, trial.doubt)
            return trial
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
        try:
            return all(self._passes_again(trial, run, _CAME_BACK) for run in runs)
        except OutOfTime:
            trial.cut_short(_CHANCE_RULED_OUT)
            return False
        finally:
            self.runner.abandon(runs)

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
                elif self.runner.budget.with_overtime.is_spent:
                    trial.cut_short(_CHANCE_RULED_OUT)
                else:
                    continue
                undecided.remove(trial)
            if undecided:
                self._take_turns(undecided, min(needs[trial] or 1 for trial in undecided))

    def _take_turns(self, undecided: list[Trial], count: int) -> None:
        """Run each side `count` times more. A trial that fails once, or is cut short, leaves the list."""
        baseline, unchanged = undecided[0].baseline, undecided[0].control
        rounds = [
            (baseline.fresh(unchanged), {t: baseline.fresh(t.cell) for t in undecided}) for _ in range(count)
        ]
        for number, (control, changed) in enumerate(rounds):
            runs = [control, *changed.values()]
            for run in runs[::-1] if number % 2 else runs:
                self.runner.start(run)
        try:
            self._judge_rounds(undecided, rounds)
        except OutOfTime:
            while undecided:
                undecided.pop().cut_short(_CHANCE_RULED_OUT)
        self.runner.abandon(run for control, changed in rounds for run in (control, *changed.values()))

    def _judge_rounds(self, undecided: list[Trial], rounds: Sequence[tuple[Run, dict[Trial, Run]]]) -> None:
        for control, changed in rounds:
            for trial in list(undecided):
                if not self._passes_again(trial, changed[trial]):
                    undecided.remove(trial)
                    self.runner.abandon(later[trial] for _, later in rounds)
            if not undecided:
                return
            self._count_control(undecided, control)

    def _passes_again(self, trial: Trial, run: Run, why: str = "") -> bool:
        """Count a further run of a trial, and check that it did as well as the screening run."""
        result = self.runner.result_in_time(run)
        ruling = trial.baseline.oracle.judge(result)
        trial.runs += 1
        if ruling.bears_out(trial.ruling):
            trial.changed.append(result)
            return True
        why = why or ("one of the faults came back" if ruling.passed else ruling.detail) or _CAME_BACK
        trial.failures += 1
        trial.doubt = f"it passed at first, but in run {trial.runs}: {why}"
        return False

    def _count_control(self, trials: Sequence[Trial], run: Run) -> None:
        baseline = trials[0].baseline
        baseline.unchanged.append(self.runner.result_in_time(run))
        ruling = baseline.oracle.judge(baseline.unchanged[-1])
        for trial in trials:
            trial.control_runs += 1
            trial.controls.append(baseline.unchanged[-1])
            # A run that the lab could not make shows no fault.
            if ruling.outcome != Outcome.UNBUILT and not ruling.bears_out(trial.ruling):
                trial.control_failures += 1


def runs_to_see(baseline: Baseline) -> int:
    """Return how many runs are likely to show the fault if it is there."""
    runs, failures = len(baseline.unchanged), baseline.failures
    if failures == runs:
        return 1
    rate = (failures + 1) / (runs + 2)
    return min(_MOST_RUNS_FOR_A_GUESS, math.ceil(math.log(_CHANCE_OF_A_MISS) / math.log(1 - rate)))
