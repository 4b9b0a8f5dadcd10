"""Turns a trial into its entry in the result file."""

import shlex
from collections.abc import Iterator, Mapping

from tlslab.analysis.entries import entry_of
from tlslab.analysis.oracle import Outcome
from tlslab.fixes.trial import FixTrial
from tlslab.results.model import Fix, Verdict
from tlslab.spec.cell import Cell, Recipe
from tlslab.spec.change import CodeFirst, Pin
from tlslab.spec.pins import changed_pins, spelled, with_commits
from tlslab.spec.quoting import shown_diff


def fix_of(trial: FixTrial, cell_id: str | None) -> Fix:
    ruling, result = trial.ruling, trial.result
    outcome, detail = ruling.outcome.value, ruling.detail
    if trial.is_fix:
        outcome = "proven"
    elif ruling.passed and not trial.is_proven:
        outcome, detail = "not proven", trial.doubt or f"in one run, {detail}"
    places = [change.describe() for change in trial.changes if isinstance(change, CodeFirst)]
    notes, safety = [step.note for step in trial.steps if step.note], trial.safety
    weakens = [f"It weakens security: {safety.weakens}"] if safety.weakens else []
    changed = [f"It changes behaviour: {detail}"] if ruling.outcome == Outcome.CHANGED else []
    seen = ("you asked for it with --try" if step.is_users_own else step.observation for step in trial.steps)
    return Fix(
        name=trial.name,
        verdict=result.verdict if result else Verdict.SKIPPED.value,
        worked=trial.is_fix,
        helped=trial.is_proven and ruling.outcome == Outcome.HELPED,
        outcome=outcome,
        runs=trial.runs,
        failures=trial.failures,
        control_runs=trial.control_runs,
        control_failures=trial.control_failures,
        delay=trial.cell.load.delay,
        safety="safe" if safety.is_safe and not changed else "unsafe",
        cautions=list(map(_sentence, (*safety.cautions, *weakens, *changed))),
        observation="; ".join(dict.fromkeys(filter(None, seen))),
        weakens=safety.weakens,
        tests=trial.tests,
        seconds=result.seconds if result else None,
        change="\n".join(_lines(trial)),
        where=". ".join([*places, *notes]),
        detail=detail,
        cell=cell_id,
        saving=trial.saving,
    )


def _sentence(text: str) -> str:
    """End a caution with a full stop, and begin it with a capital unless it begins with a name."""
    is_a_word = text.startswith(("it ", "the ", "your ", "no "))
    return f"{text[0].upper() if is_a_word else text[0]}{text[1:].removesuffix('.')}."


def _lines(trial: FixTrial) -> Iterator[str]:
    """Yield the commands, the code and the diffs that repeat the change."""
    baseline, recipe = trial.baseline, trial.cell.environment
    if trial.changes_interpreter and isinstance(recipe, Recipe):
        openssl = f" openssl={recipe.openssl}" if recipe.openssl else ""
        yield f"conda create --name fixed --channel conda-forge python={recipe.python}{openssl}"
    yield from _package_commands(trial)
    yield from (change.code.strip() for change in trial.changes if isinstance(change, CodeFirst))
    for name, content in trial.cell.workload.edits:
        yield shown_diff(baseline.cell, entry_of(baseline.cell, baseline.result), name, content)


def _pins(cell: Cell, versions: Mapping[str, str]) -> dict[str, str]:
    recipe = cell.environment
    return with_commits(
        versions, (*recipe.requirements, *recipe.install) if isinstance(recipe, Recipe) else ()
    )


def _package_commands(trial: FixTrial) -> Iterator[str]:
    before, after, recipe = trial.baseline.result, trial.result, trial.cell.environment
    if not (after and after.lock):
        if asked := [f"'{change.requirement}'" for change in trial.changes if isinstance(change, Pin)]:
            yield f"pip install {' '.join(asked)}"
        return
    was, now = _pins(trial.baseline.cell, before.packages), _pins(trial.cell, after.packages)
    pins = changed_pins(was, now)
    if isinstance(recipe, Recipe) and recipe.lock_file:
        yield from recipe.lock_file.commands(pins, was)
        return
    if gone := [name for name, version in pins.items() if not version]:
        yield f"pip uninstall -y {' '.join(gone)}"
    if moved := [spelled(name, version) for name, version in pins.items() if version]:
        yield f"pip install {' '.join(shlex.quote(pin) if ' ' in pin else pin for pin in moved)}"
