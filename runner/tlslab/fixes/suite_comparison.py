"""Judges a fix by runs of the user's own tests: what passes without it must pass with it."""

from collections.abc import Callable, Collection, Sequence

from tlslab.analysis.suite_run import THE_COMMAND, SuiteRun
from tlslab.base.masking.secrets import redact
from tlslab.base.text import plural
from tlslab.fixes.vetting import TestsOutcome

RUNS_TO_REJECT = 3
"""On each side. A test that fails half the time rejects a good fix once in 64."""
MOST_RUNS = 5
_MOST_NAMED = 3

Side = Callable[[int], SuiteRun]
"""Gives the run of this number, from 0."""


def compare(without: Side, with_fix: Side) -> TestsOutcome:
    """Run each side once, and again only while something that passed without the fix is in doubt."""
    before, after = [without(0)], [with_fix(0)]
    first = before[0]
    doubted = {name for name in first.passes if not after[0].still_passes(name, first)}
    flaky = set(doubted)

    def failures(name: str, runs: Sequence[SuiteRun]) -> int:
        return sum(not run.still_passes(name, first) for run in runs)

    while doubted and len(after) < MOST_RUNS:
        after.append(with_fix(len(after)))
        before.append(without(len(before)))
        # One that fails without the fix too, and can pass with it, says nothing of the fix.
        doubted -= {name for name in doubted if failures(name, before) and failures(name, after) < len(after)}
        broken = {
            name for name in doubted if failures(name, after) == len(after) and not failures(name, before)
        }
        if broken and len(after) >= RUNS_TO_REJECT:
            return TestsOutcome(broken=_broken(broken, after))
    if unsteady := {name for name in doubted if failures(name, after) > 1}:
        name = min(unsteady - {THE_COMMAND} or unsteady)
        return TestsOutcome(
            caution=f"{_named([name])} failed in {failures(name, after)} of {len(after)} runs with it and in "
            f"{failures(name, before)} without, so it may be flaky or the fix may have made it so"
        )
    best = max(after, key=lambda run: len(run.passes))
    if why := _why_unjudged(first, best):
        return TestsOutcome(
            caution=f"Your tests could not check it: {why}{_quoted(best)}; {_advice(first, best)}"
        )
    return TestsOutcome(passed=_passed(first, best, flaky - {THE_COMMAND}))


def _why_unjudged(before: SuiteRun, after: SuiteRun) -> str:
    if after.has_runner and not (after.passed or after.failed or after.is_cut_short):
        return "no test ran, or each was skipped"
    if not after.failure:
        return "no test passes" if after.has_runner and not after.passed else ""
    is_explained = before.passed and after.failed and not (before.is_cut_short or after.is_cut_short)
    if is_explained:
        return ""
    if before.failure == after.failure:
        return f"the command {after.failure}, with the fix and without"
    return f"the command {after.failure} with the fix, and {before.failure or 'passes'} without"


def _advice(before: SuiteRun, after: SuiteRun) -> str:
    if before.is_cut_short or after.is_cut_short:
        return "give --test fewer tests, or give a longer --timeout"
    if after.has_runner:
        return "give --test a command whose tests can pass in this folder"
    return "correct the command, or add what it needs, such as pytest, to your requirements"


def _broken(names: Collection[str], runs: Sequence[SuiteRun]) -> str:
    last, times = runs[-1], f"in {len(runs)} runs of each"
    if not (tests := sorted(set(names) - {THE_COMMAND})):
        return f"your tests pass without it, and with it the command {last.failure}, {times}{_quoted(last)}"
    failed, skipped = ([name for name in tests if name in those] for those in (last.failed, last.skipped))
    gone = [name for name in tests if name not in last.failed | last.skipped]
    groups = {"failed": failed, "skipped": skipped, "not run": gone}
    listed = "; ".join(f"{how}: {_named(those)}" for how, those in groups.items() if those)
    ending = f"; the command {last.failure or 'passes'}{_quoted(last)}" if gone else ""
    return f"it breaks {len(tests)} of your tests, which passed without it, {times} ({listed}){ending}"


def _passed(before: SuiteRun, after: SuiteRun, flaky: Collection[str]) -> str:
    steady = before.passed.difference(flaky)
    if not steady:
        return f"your test command passes with it, and {'fails' if before.failure else 'also'} without"
    parts = [f"{plural(len(steady), 'test')} of yours passed with it and without"]
    if cured := after.passed & before.failed:
        parts.append(f"{len(cured)} only with it")
    if failing := after.failed & before.failed:
        parts.append(f"{len(failing)} failed either way")
    if flaky:
        parts.append(f"{len(flaky)} passed only at times ({_named(sorted(flaky))})")
    return "; ".join(parts)


def _named(names: Sequence[str]) -> str:
    shown = ", ".join(redact(name, True) or "your test command" for name in names[:_MOST_NAMED])
    return f"{shown} and {len(names) - _MOST_NAMED} more" if names[_MOST_NAMED:] else shown


def _quoted(run: SuiteRun) -> str:
    return f' (its output ends "{run.last_words}")' if run.last_words else ""
