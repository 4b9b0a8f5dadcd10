"""Searches over the lines of a freeze: which to put back to cure a fault, and which the fault needs."""

import contextlib
from collections.abc import Callable, Mapping, Sequence

from tlslab.analysis.judgement import Judgement
from tlslab.fixes.candidate import Candidate
from tlslab.fixes.trial import FixTrial
from tlslab.search.budget import OutOfTime
from tlslab.search.proof import Prover, runs_to_see
from tlslab.search.reduction import needed
from tlslab.search.runner import Run, Runner
from tlslab.search.trials import Baseline
from tlslab.spec.change import FreezeLine, applied
from tlslab.spec.pins import changed_pins


def differences(good: Mapping[str, str], bad: Mapping[str, str]) -> list[FreezeLine]:
    """Return the changes that turn the bad packages into the good ones."""
    return [FreezeLine(name, version) for name, version in changed_pins(bad, good).items()]


def _suspects_first(lines: Sequence[FreezeLine], faulty: Judgement) -> list[FreezeLine]:
    stacks = [faulty.error_stack, *faulty.hang_stacks, *(finding.stack for finding in faulty.findings)]
    files = (frame.file for stack in stacks for frame in stack)
    seen = " ".join([faulty.error or "", *files, *faulty.modules]).lower().replace("_", "-")
    return sorted(lines, key=lambda line: line.target not in seen)


def culprits(
    prover: Prover,
    baseline: Baseline,
    lines: Sequence[FreezeLine],
    on_trial: Callable[[FixTrial], object] = lambda _: None,
) -> FixTrial:
    """Return the trial of the fewest lines that cure, confirmed if it can be. All together must cure.

    A mixture that cannot be built, or that fails in another way, counts as no cure.
    """

    def trial_of(chosen: Sequence[FreezeLine]) -> FixTrial:
        seen = "it differs between the good packages and the bad"
        return FixTrial.of(baseline, [Candidate(one.describe(), (one,), observation=seen) for one in chosen])

    def cures(chosen: list[FreezeLine]) -> bool:
        if not chosen or prover.runner.budget.is_spent:
            return False
        is_cured = prover.seems_cured(trial := trial_of(chosen))
        on_trial(trial)
        return is_cured

    found = needed(_suspects_first(lines, baseline.result), cures, coupled=True)
    trial = prover.screen(trial_of(sorted(found, key=lambda line: line.target)))
    if trial.ruling.passed:
        prover.confirm([trial])
    return trial


def needless(runner: Runner, baseline: Baseline) -> list[FreezeLine]:
    """Return the removals of all the packages without which the cell still shows each of its faults."""
    faulty = baseline.result
    removals = _suspects_first([FreezeLine(name, None) for name in faulty.packages], faulty)

    def shows_fault(kept: list[FreezeLine]) -> bool:
        if runner.budget.is_spent:
            return False
        cell = applied(baseline.cell, (line for line in removals if line not in kept))
        runs = (Run(cell, number, baseline.watch) for number in range(runs_to_see(baseline)))
        with contextlib.suppress(OutOfTime):
            return any(baseline.oracle.shows_all(seen, faulty) for seen in map(runner.result_in_time, runs))
        return False

    kept = needed(removals, shows_fault)
    return [line for line in removals if line not in kept]
