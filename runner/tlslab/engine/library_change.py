"""The step after a fix by version: it looks for the change in the library that did it."""

from collections.abc import Sequence

from tlslab.analysis.entries import DiagnosisResult
from tlslab.engine.builder import Builder
from tlslab.engine.session import Session
from tlslab.environments.release_files import Differences, differences
from tlslab.fixes.library_change.comparison import ReleaseComparison
from tlslab.fixes.library_change.ends import End, Ends, ends_of, fix_by_version, moved
from tlslab.fixes.trial import FixTrial

_USUAL_SECONDS = 20.0
_SHARE_OF_A_BUDGET = 1 / 6


def seconds_for_it(budget: float | None, left: float) -> float:
    """Return how long the step may take: its usual time or its share of a large budget, if that is left."""
    return min(left, max(_USUAL_SECONDS, _SHARE_OF_A_BUDGET * (budget or 0)))


def add_library_change(
    session: Session, fixes: Sequence[FixTrial], seconds: float, found: DiagnosisResult
) -> None:
    """Set `found.library_change`, if a fix by version leads.

    With no time left, the releases are only read. After Ctrl-C, what was known by then is kept.
    """
    if not (fix := fix_by_version(fixes)):
        return
    budget = session.budget
    session.limit_to(seconds)
    try:
        if ends := ends_of(fix, (End(*pair) for pair in session.ended(fix.baseline.watch))):
            with session.progress.task("comparing", f"the releases of {', '.join(moved(ends))}"):
                _compare(session, fix, ends, found)
    except Exception as error:  # the fix stands without it
        session.progress.say(f"warning: the releases could not be compared ({type(error).__name__})")
    finally:
        session.budget = budget


def _compare(session: Session, fix: FixTrial, ends: Ends, found: DiagnosisResult) -> None:
    asked_for = {change.target for change in fix.changes}
    names = sorted(moved(ends), key=lambda name: name not in asked_for)
    if not (files := read_differences(session.builder, ends, names)):
        return
    comparison = ReleaseComparison(session, fix.baseline, ends, files)
    try:
        comparison.confirm()
    finally:
        found.library_change = comparison.result


def read_differences(builder: Builder, ends: Ends, names: list[str]) -> dict[str, Differences]:
    """Compare the packages as they are installed in the cache."""
    environments = list(filter(None, (builder.build(end.cell).environment for end in ends)))
    return {name: differences(name, *environments) for name in names}
