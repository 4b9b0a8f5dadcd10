"""The exit status that a command's results give."""

from collections.abc import Collection

from tlslab.analysis import findings
from tlslab.analysis.findings.untested import Untested, has_unobserved
from tlslab.analysis.typed_finding import ANY_KIND, TypedFinding
from tlslab.base.errors import Exit, UsageError
from tlslab.results.model import BROKEN, NOT_RUN, CellResult, Results, Verdict


def checked_verdict(word: str | None) -> str | None:
    choices = [verdict.value for verdict in Verdict if verdict not in NOT_RUN]
    if word not in (None, *choices):
        raise UsageError(f"--expect {word!r} is not a verdict. The choices are: {', '.join(choices)}")
    return word


def checked_kinds(text: str | None, is_injected: bool = True) -> list[str]:
    """Read the value of --fail-on. A kind that could never be found is refused."""
    words = [] if text is None else [word.strip().lower() for word in text.split(",") if word.strip()] or [""]
    choices = [*findings.kinds(), ANY_KIND]
    for word in words:
        if word not in choices:
            raise UsageError(
                f"--fail-on {word!r} is not a kind of finding. The choices are: {', '.join(choices)}"
            )
        if (needed := findings.kinds().get(word, TypedFinding).INJECTION) and not is_injected:
            raise UsageError(f"--fail-on {word} needs an injection, such as --inject {needed}.")
    return words


def subjects(results: Results) -> list[CellResult]:
    return [cell for cell in results.cells if cell.role == "subject"]


def status_of(results: Results, fail_on: Collection[str] = ()) -> Exit:
    """Return the exit status. A skipped cell is never a pass where something was expected of it."""
    cells = subjects(results)
    if any(cell.verdict == Verdict.UNBUILT != cell.expected for cell in cells):
        return Exit.LAB
    if any(cell.verdict == Verdict.SKIPPED and cell.as_expected is False for cell in cells):
        return Exit.LAB
    has_failed = any(cell.as_expected is False or reason_to_fail(cell, fail_on) for cell in cells)
    return Exit.UNEXPECTED if has_failed else Exit.DONE


def reason_to_fail(cell: CellResult, fail_on: Collection[str]) -> str | None:
    if not fail_on:
        return None
    if has_unobserved(cell.findings):
        return "a Python process sent requests unobserved, so its faults would not have been found"
    if any(gap.no_grid for gap in Untested.among(cell.findings)):
        return "no server profile was tried"
    if kinds := [found.kind for found in findings.typed(cell.findings) if found.is_named_by(fail_on)]:
        return f"found {', '.join(dict.fromkeys(kinds))}"
    if cell.load and cell.error_source == "service":
        return "the service failed its load"
    if cell.settings.inject and cell.verdict not in BROKEN:  # its exit status is the injection's doing
        return None
    # An error that the script caught, or that a test provoked, is a finding at most.
    if cell.verdict in (Verdict.CRASH, Verdict.HANG) or cell.exit_status or cell.error_source == "script":
        return "the run failed"
    return None
