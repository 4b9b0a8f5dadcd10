"""A cell's findings, and the stacks of its failure, as sections."""

import re
from collections import Counter
from contextlib import suppress
from typing import Any

from pydantic import TypeAdapter, ValidationError

from tlslab.analysis.findings import typed
from tlslab.analysis.findings.untested import Untested
from tlslab.analysis.typed_finding import TypedFinding
from tlslab.reports import format
from tlslab.reports.document import Entry, Section, Stack, filled
from tlslab.results.model import CellResult, Frame, Verdict, own_frame

_MOST_HANG_STACKS = 5
_MOST_ITEMS = 5


def faults(cell: CellResult) -> list[TypedFinding]:
    return [found for found in typed(cell.findings) if not found.remark and not isinstance(found, Untested)]


def remarks(cell: CellResult) -> list[TypedFinding]:
    return [found for found in typed(cell.findings) if found.remark and not isinstance(found, Untested)]


def _label(finding: TypedFinding, name: str) -> str:
    field = type(finding).model_fields.get(name)
    return field.title if field and field.title else name.replace("_", " ")


def _value(name: str, value: Any) -> str:
    if isinstance(value, dict):
        value = [f"{key} ({item})" for key, item in value.items()]
    if isinstance(value, list):
        return format.listed([str(item) for item in value], _MOST_ITEMS)
    if isinstance(value, float):
        is_share, is_time = name.endswith("share"), name.endswith(("seconds", "longest"))
        return f"{value:.0%}" if is_share else format.seconds(value) if is_time else f"{value:g}"
    return format.first_line(str(value))


def _figures(finding: TypedFinding, cell: CellResult) -> list[str]:
    """Return the figures that the finding's own sentence does not give."""
    share = finding.share if finding.seconds else None  # a share of a count adds nothing to the count
    values = {"seconds": finding.seconds, "share": share, "count": finding.count}
    shown = []
    for name, value in (values | finding.figures).items():
        if name.endswith("stack") or isinstance(value, bool) or value in (None, "", [], {}, cell.error):
            continue
        if (name, value) == ("processes", 1):
            continue
        if isinstance(value, dict) and all(str(key) in finding.text for key in value):
            continue
        text = _value(name, value)
        if not re.search(rf"(?<![\w:]){re.escape(text)}(?!\w|\.\d)", finding.text):
            shown.append(f"{_label(finding, name)}: {text}")
    return ["; ".join(shown)] if shown else []


def _stacks(finding: TypedFinding, cell: CellResult) -> list[Stack]:
    stacks = [Stack(finding.stack)] if finding.stack and finding.stack != cell.error_stack else []
    for name, value in finding.figures.items():
        if name.endswith("stack") and value:
            with suppress(ValidationError):  # a later release's key, of another shape
                stacks.append(Stack(TypeAdapter(list[Frame]).validate_python(value), _label(finding, name)))
    return stacks


def _entry(finding: TypedFinding, cell: CellResult, said: str) -> Entry:
    text = "the one described above." if finding.text and finding.text in said else finding.text
    return Entry(f"{finding.kind}: {text}", _figures(finding, cell), stacks=_stacks(finding, cell))


def sections(cell: CellResult, follows_the_cause: bool = False) -> list[Section]:
    """Return the evidence. After a cause that quotes it, a finding gets only its figures and stacks."""
    said = cell.cause.text if cell.cause and follows_the_cause else ""
    found = [_entry(finding, cell, said) for finding in faults(cell)]
    return filled(
        *_failure(cell),
        Section("Findings, the worst first" if found[1:] else "Finding", found, is_numbered=bool(found[1:])),
        Section("Also seen, but no fault", [Entry(one.text) for one in remarks(cell)]),
        Section("What went untested", [Entry(gap.text) for gap in Untested.among(cell.findings)]),
    )


def _failure(cell: CellResult) -> list[Section]:
    stack = [Entry(stacks=[Stack(cell.error_stack)])] if cell.error_stack else []
    if cell.verdict != Verdict.CRASH:
        raised = Section("Where the error was raised", stack)
        return [raised, Section("Where it was at the timeout", _hang_stacks(cell))]
    said = "\n".join(cell.last_words)
    return [
        Section("Its last output", [Entry(verbatim=format.short_paths(said))] if said else []),
        Section("The thread that crashed", stack),
    ]


def _hang_stacks(cell: CellResult) -> list[Entry]:
    """Show equal stacks once, and those that pass through the user's code first."""
    stacks: dict[str, list[Frame]] = {}
    owners: dict[str, Counter[str]] = {}
    for number, stack in enumerate(cell.hang_stacks):
        owner = cell.hang_owners[number] if number < len(cell.hang_owners) else "a thread or greenlet"
        stacks[str(stack)] = stack
        owners.setdefault(str(stack), Counter())[owner] += 1
    entries = []
    for key in sorted(stacks, key=lambda key: not own_frame(stacks[key])):
        names = [name if count == 1 else f"{name} ({count} alike)" for name, count in owners[key].items()]
        entries.append(Entry(f"{format.listed(names, 3)}:", stacks=[Stack(stacks[key])]))
    if more := entries[_MOST_HANG_STACKS:]:
        return [*entries[:_MOST_HANG_STACKS], Entry(f"and {len(more)} more, in the result file")]
    return entries
