"""A cell's findings, and the stacks of its failure, as sections."""

import re
from collections import Counter
from typing import Any

from pydantic import TypeAdapter, ValidationError

from tlslab.analysis.findings import typed
from tlslab.analysis.findings.untested import Untested
from tlslab.analysis.typed_finding import TypedFinding
from tlslab.base.text import last_lines
from tlslab.reports import format
from tlslab.reports.document import Entry, Section, Stack, filled
from tlslab.results.model import BROKEN, CellResult, Cost, Finding, Frame, Verdict, own_frame

_MOST_HANG_STACKS = 5
_MOST_ITEMS = 5
_OLD_COSTS = {
    "ca-loads": ("ca-loads", "The CA certificates were loaded {} times"),
    "discarded-connections": ("connections", "{} connections were discarded"),
}


def of(cell: CellResult) -> list[TypedFinding]:
    """Return the findings, the worst first. A file from before they existed has them under other keys."""
    return typed(cell.findings or [*_old_stale(cell), *_old_blocking(cell), *map(_old_cost, cell.costs)])


def faults(cell: CellResult) -> list[TypedFinding]:
    return [finding for finding in of(cell) if not finding.remark and not isinstance(finding, Untested)]


def _old_blocking(cell: CellResult) -> list[Finding]:
    """Leave the seconds out: the watched run may have had a shorter delay than the cell."""
    if not (at := cell.blocked_at):
        return []
    text = (
        f"For {at.share:.0%} of a watched run the process {'waited' if at.waiting else 'computed'} in "
        f"{at.function} ({at}), where no other greenlet could run."
    )
    return [
        Finding.model_validate({"kind": "blocking", "text": text, "stack": at.stack, "waiting": at.waiting})
    ]


def _old_stale(cell: CellResult) -> list[Finding]:
    if cell.verdict not in BROKEN or cell.attempts is not None:
        return []
    for stale in cell.stale:
        if stale.name == "ssl.SSLContext" and (own := own_frame(stale.stack)):
            text = f"{own} (`{own.code}`) ran before the patch, so {stale.holder} is still the original."
            return [Finding(kind="stale-reference", text=text, stack=stale.stack)]
    return []


def _old_cost(cost: Cost) -> Finding:
    kind, wording = _OLD_COSTS.get(cost.kind, (cost.kind, "It happened {} times"))
    share = "" if cost.cpu_share is None else f", for {cost.cpu_share:.0%} of the CPU"
    own = own_frame(cost.stack)
    text = wording.format(cost.count) + share + (f", from {own} (`{own.code}`)." if own else ".")
    return Finding(kind=kind, text=text, stack=cost.stack)


def _label(finding: TypedFinding, name: str) -> str:
    field = type(finding).model_fields.get(name)
    if field and field.title:
        return field.title
    return "time" if name == "seconds" else name.replace("_", " ")


def _value(name: str, value: Any) -> str:
    if isinstance(value, dict):
        value = [f"{key} ({item})" for key, item in value.items()]
    if isinstance(value, list):
        return format.listed([str(item) for item in value], _MOST_ITEMS, ", ")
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
            try:
                stacks.append(Stack(TypeAdapter(list[Frame]).validate_python(value), _label(finding, name)))
            except ValidationError:
                continue  # a later release's key, of another shape
    return stacks


def sections(cell: CellResult) -> list[Section]:
    found = [
        Entry(f"{finding.kind}: {finding.text}", _figures(finding, cell), stacks=_stacks(finding, cell))
        for finding in faults(cell)
    ]
    remarks = [
        Entry(finding.text) for finding in of(cell) if finding.remark and not isinstance(finding, Untested)
    ]
    return filled(
        *_failure(cell),
        Section("Findings, the worst first" if found[1:] else "Finding", found, is_numbered=bool(found[1:])),
        Section("Also seen, but no fault", remarks),
        Section("What went untested", [Entry(gap.text) for gap in Untested.among(cell.findings)]),
    )


def _failure(cell: CellResult) -> list[Section]:
    stack = [Entry(stacks=[Stack(cell.error_stack)])] if cell.error_stack else []
    if cell.verdict != Verdict.CRASH:
        raised = Section("Where the error was raised", stack)
        return [raised, Section("Where it was at the timeout", _hang_stacks(cell))]
    is_old_file = cell.attempts is None and not cell.error_stack
    said = "\n".join(cell.last_words) or (last_lines(cell.output, 12) if is_old_file else "")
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
        entries.append(Entry(f"{format.listed(names, 3, ', ')}:", stacks=[Stack(stacks[key])]))
    if more := entries[_MOST_HANG_STACKS:]:
        return [*entries[:_MOST_HANG_STACKS], Entry(f"and {len(more)} more, in the result file")]
    return entries
