"""What one screen says beside the cause and the fix: all that limits the verdict, and what it left out."""

import re
from collections.abc import Sequence
from enum import IntEnum, auto

from tlslab.analysis.findings import obstacle_of
from tlslab.analysis.findings.stale_reference import StaleReference
from tlslab.analysis.findings.untested import Untested
from tlslab.analysis.typed_finding import TypedFinding
from tlslab.base.text import plural, printable
from tlslab.reports import circumstances, conclusion, findings, fixes, format, real_runs, server_profiles
from tlslab.reports.fitting import Part, Rows, fixed, items, prose
from tlslab.results.model import BROKEN, NOT_RUN, CellResult, Fix, Sealing

_MOST_IDEAS = 5
_LONGEST_NAME = 40
_NO_OUTCOME = "no outcome of its own"
_OTHER_GUESSES = re.compile(r"[Nn]o request reached|^A connection was refused|was waiting for work")
"""Advice for a run with no requests, which would mislead where it is known what is in the way."""


class Rank(IntEnum):
    """The order in which parts get their rows."""

    LEFT_OUT = auto()
    CAUSE = auto()
    CAUTIONS = auto()
    FIX = auto()
    IDEAS = auto()
    LIMITS = auto()
    SEARCH = auto()
    FAULTS = auto()
    ADVICE = auto()
    CHANGE = auto()
    HUNK = auto()
    DETAIL = auto()
    LOG = auto()


def of_error(cell: CellResult, said: str) -> Part:
    """Return what the verdict and the cause have not said of the error."""
    error = cell.error or ""
    if cell.verdict in NOT_RUN:
        return prose(error, Rows(1, 20, 30), Rank.CAUSE)
    texts = []
    if cell.error_stack and not conclusion.quotes_the_error(said, cell):
        texts.append(f"The error: {format.first_line(error)}")
    if cell.error_stack and cell.error_stack[-1].owner != "script" and not cell.cause:
        texts.append(f"Its stack ends at {format.frame(cell.error_stack[-1])}.")
    texts += [f"Its last output: {format.short_paths(line)}" for line in cell.last_words[-1:]]
    return items(texts, Rows(1, 3, 5), Rank.SEARCH)


def of_search(cell: CellResult) -> list[Part]:
    helped = [] if fixes.best(cell) else [fix for fix in cell.fixes if fix.helped]
    partial = [f"Helped, but left a fault: {format.full_stop(fix.name)} {_cautions(fix)}" for fix in helped]
    return [
        prose(conclusion.effort(cell), Rows(1, 5, 8), Rank.SEARCH),
        items(conclusion.problems(cell), Rows(1, 5, 8), Rank.SEARCH),
        items(partial, Rows(0, 2, 5), Rank.FAULTS),
    ]


def _cautions(fix: Fix) -> str:
    return " ".join(fixes.cautions(fix))


def of_ideas(cell: CellResult, ideas: Sequence[str]) -> list[Part]:
    """Return the fate of each --try: a line for each or, if they are many, for each outcome."""
    tried = {fix.name: fix for fix in reversed(cell.fixes)}
    fates = {idea: tried.get(idea) for idea in ideas} if cell.search or cell.fixes else {}
    if len(fates) <= _MOST_IDEAS:
        texts = [
            f"--try {format.ending(idea, _LONGEST_NAME)}: {_fate(fix)}.{_why(fix, cell)}"
            for idea, fix in fates.items()
        ]
    else:
        alike: dict[str, list[str]] = {}
        for idea, fix in fates.items():
            alike.setdefault(_fate(fix), []).append(idea)
        texts = [f"--try, {fate} ({len(names)}): {'; '.join(names)}" for fate, names in alike.items()]
    return [items(texts, Rows(min(3, len(fates)), max(3, len(texts)), 12), Rank.IDEAS)]


def _fate(fix: Fix | None) -> str:
    if not fix:
        return _NO_OUTCOME
    return f"{fix.outcome}, but unsafe" if fix.worked and fixes.is_unsafe(fix) else fix.outcome


def _why(fix: Fix | None, cell: CellResult) -> str:
    if not fix or fix is fixes.best(cell):
        return ""
    why = _cautions(fix) if fix.worked else format.first_line(fix.detail)
    return f" {format.as_sentence(why)}" if why else ""


def of_run(cell: CellResult) -> list[Part]:
    """Return the other faults, what went untested, the warnings and the remarks."""
    others = [f"Also ({one.kind}): {one.text}" for one in findings.faults(cell) if not _is_told(one, cell)]
    gaps, notes = [gap.text for gap in Untested.among(cell.findings)], cell.warnings
    if obstacle_of(cell.verdict, cell.findings):
        gaps, notes = ([text for text in texts if not _OTHER_GUESSES.search(text)] for texts in (gaps, notes))
    warnings = [*(f"Note: {text}" for text in notes), *circumstances.limits_of_hosts(cell)]
    if cell.skipped_packages:
        warnings.append(f"Packages left out: {', '.join(cell.skipped_packages)}.")
    if handshakes := server_profiles.handshakes(cell):
        warnings.append(f"Handshakes at the lab's server: {handshakes}.")
    return [
        items(others, Rows(1, min(4, len(others)), 9), Rank.FAULTS),
        items(gaps, Rows(1, 4, 10), Rank.LIMITS),
        items(warnings, Rows(1, min(4, 2 * len(warnings)), 12), Rank.LIMITS),
        items([f"No fault: {one.text}" for one in findings.remarks(cell)], Rows(1, 1, 6), Rank.DETAIL),
        items(circumstances.hosts_answered(cell), Rows(0, 1, 3), Rank.DETAIL),
    ]


def _is_told(finding: TypedFinding, cell: CellResult) -> bool:
    """Check that the cause has the finding's sentence, or tells of the same stale name."""
    cause = conclusion.cause(cell)
    is_same_name = (
        isinstance(finding, StaleReference) and f"{finding.holder.removeprefix('__main__.')}`" in cause
    )
    return is_same_name or finding.text in cause


def of_lab(cell: CellResult, sealing: Sealing | None) -> list[Part]:
    """Return how often the code ran unsealed, and where the rest is."""
    log = printable(f"log: {cell.log}").splitlines() if cell.log and cell.verdict in BROKEN else []
    return [
        fixed(log, Rank.LOG),
        prose(real_runs.paragraph(sealing, is_brief=True), Rows(1, 4, 5), Rank.LIMITS),
        prose(_left_out(cell), Rows(1, 2, 2), Rank.LEFT_OUT),
    ]


def _left_out(cell: CellResult) -> str:
    best = fixes.best(cell)
    others = [fix for fix in cell.fixes if fix is not best]
    stacks = [cell.error_stack, *cell.hang_stacks, *(found.stack for found in cell.findings)]
    counts = {
        "more proven change": sum(fix.worked for fix in others),
        "other change": sum(not fix.worked for fix in others),
        "stack": len({str(stack) for stack in stacks if stack}),
    }
    rest = [plural(count, noun) for noun, count in counts.items() if count]
    rest += ["the patch timeline"] if cell.timeline else []
    return f"--verbose gives the whole account{', with ' if rest else ''}{', '.join(rest)}."
