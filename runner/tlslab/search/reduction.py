"""Makes a change that seems to cure smaller: only the parts that are needed, and the least move of each."""

from collections.abc import Sequence
from dataclasses import replace

from tlslab.fixes.candidate import Candidate
from tlslab.search import ddmin
from tlslab.search.boundary import first_true
from tlslab.search.proof import Prover
from tlslab.search.runner import Runner
from tlslab.search.trials import Trial
from tlslab.spec.change import Change, Conflict


def reduced(runner: Runner, prover: Prover, whole: Trial) -> Trial:
    """Return the smallest trial that was seen to cure before the budget ended. That may be the one given."""
    cures = {whole.steps: whole}

    def cures_too(steps: Sequence[Candidate]) -> bool:
        if not steps or runner.budget.is_spent:
            return False
        try:
            trial = Trial.of(whole.baseline, steps)
        except Conflict:
            return False
        is_as_good = prover.seems_cured(trial) and _conflicts(trial) <= _conflicts(whole)
        if is_as_good := is_as_good and trial.rank <= whole.rank:
            cures[trial.steps] = trial
        return is_as_good

    kept = whole.changes
    if len(kept) > 1:
        kept = ddmin.needed(kept, lambda changes: cures_too(_steps_with(whole.steps, changes)))
    steps = _steps_with(whole.steps, kept)
    for index, step in enumerate(steps):
        options = [(*steps[:index], lesser, *steps[index + 1 :]) for lesser in step.smaller]
        least = first_true(len(options), lambda at, options=options: cures_too(options[at]))  # type: ignore[misc]
        steps = options[least] if least < len(options) else steps
    return cures[steps]


def _conflicts(trial: Trial) -> int:
    """A pin that the fault does not need stays if pip would refuse the others without it."""
    return len(trial.result.conflicts) if trial.result else 0


def _steps_with(steps: Sequence[Candidate], changes: Sequence[Change]) -> tuple[Candidate, ...]:
    found = []
    for step in steps:
        kept = tuple(change for change in step.changes if change in changes)
        if kept == step.changes:
            found.append(step)
        elif kept:
            name = " and ".join(dict.fromkeys(change.describe() for change in kept))
            targets = {change.target for change in kept}
            smaller = tuple(
                one for one in step.smaller if {change.target for change in one.changes} == targets
            )
            found.append(replace(step, name=name, changes=kept, note="", smaller=smaller))
    return tuple(found)
