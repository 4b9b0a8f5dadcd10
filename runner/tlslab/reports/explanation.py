"""The account of an explained cell: the conclusion, the fixes, and then the evidence."""

import itertools
from collections.abc import Sequence

from tlslab.base.text import printable
from tlslab.reports import format, grid
from tlslab.reports.conclusion import conclusion, cost_sentence
from tlslab.reports.terminal import blocks, remarks, table
from tlslab.results.model import CellResult, Frame

_CHAIN_ENDS = 4
_MOST_STALE = 8


def _verbatim(text: str, indent: int) -> list[str]:
    return [" " * indent + line for line in printable(text).splitlines()]


def _chain(stack: Sequence[Frame]) -> list[str]:
    """The script's frames and the last few, which is where the story is."""
    lines = []
    for is_shown, group in itertools.groupby(
        enumerate(stack), lambda pair: pair[1].owner == "script" or pair[0] >= len(stack) - _CHAIN_ENDS
    ):
        frames = [at for _, at in group]
        if is_shown or len(frames) == 1:
            lines += [line for at in frames for line in _verbatim(format.frame(at), 2)]
        else:
            through = ", ".join(dict.fromkeys(at.file.partition("/")[0].removesuffix(".py") for at in frames))
            lines += grid.wrapped(f"... {len(frames)} calls through {through}", indent=2, hang=4)
    return lines + (_verbatim(stack[-1].code, 6) if stack else [])


def _fixes(cell: CellResult, control: CellResult | None) -> list[list[str]]:
    if not cell.fixes:
        return []
    worked = ["Fixes that worked, the least invasive first"]
    for number, fix in enumerate((fix for fix in cell.fixes if fix.worked), 1):
        worked += grid.wrapped(
            f"{number}. {fix.name}" + (f": {fix.where}" if fix.where else ""), indent=2, hang=3
        )
        worked += _verbatim(fix.change, 7)
    rows = (
        [
            {
                "remedy": "(unchanged)",
                "verdict": control.verdict,
                "time": format.seconds(control.seconds),
                "fixed": "-",
                "why": "-",
            }
        ]
        if control
        else []
    )
    for fix in cell.fixes:
        saving = f"CPU saved: {format.ratio(fix.saving)}" if fix.saving else ""
        why = "; ".join(filter(None, [fix.detail.partition("\n")[0][:200], saving])) or "-"
        row = {"remedy": fix.name, "verdict": fix.verdict, "time": format.seconds(fix.seconds)}
        rows.append(row | {"fixed": "yes" if fix.worked else "no", "why": why})
    hastened = control and control.settings.delay != cell.settings.delay
    tried = [
        "Every remedy that was run"
        + (f", with a delay of {control.settings.delay} s" if control and hastened else "")
    ]
    tried += [f"  {line}" for line in grid.table(rows, ("why",), grid.PROSE - 2)]
    return [worked if len(worked) > 1 else [], tried]


def _blocked(cell: CellResult) -> list[str]:
    at = cell.blocked_at
    return (
        [f"The blocked line: {format.seconds(at.seconds)}, {at.share:.0%} of the time", *_chain(at.stack)]
        if at
        else []
    )


def _timeline(cell: CellResult) -> list[str]:
    if cell.timeline is None:
        return []
    lines = ["Patch timeline" + ("" if cell.timeline else ": nothing was rebound")]
    for own, steps in itertools.groupby(cell.timeline, lambda step: format.own_frame(step.stack)):
        lines += grid.wrapped(format.line(own) if own else "outside the script", indent=2, hang=6)
        for author, its_steps in itertools.groupby(steps, lambda step: format.author(step.stack)):
            lines += grid.wrapped(f"by {author}", indent=4, hang=4)
            for step in its_steps:
                lines += grid.wrapped(format.rebinding(step), indent=6, hang=2)
    return lines


def _unpatched(cell: CellResult) -> list[str]:
    lines = []
    for item in cell.unpatched:
        why = f": {item.option} at {format.line(item.stack[-1])}" if item.option and item.stack else ""
        lines += grid.wrapped(item.name + why, indent=2, hang=2)
    return ["Left unpatched", *lines] if lines else []


def _stale(cell: CellResult) -> list[str]:
    lines = []
    for item in cell.stale[:_MOST_STALE]:
        own = format.own_frame(item.stack)
        since = f", imported through {format.line(own)}" if own else ""
        lines += grid.wrapped(f"{item.holder} is the original {item.name}{since}", indent=2, hang=2)
    more = (
        [f"  and {len(cell.stale) - _MOST_STALE} more, in the result file"]
        if cell.stale[_MOST_STALE:]
        else []
    )
    return ["Stale references", *lines, *more] if lines else []


def _import_order(cell: CellResult) -> list[str]:
    rows = [(f"after {first}", owner) for first, owner in cell.import_order.items()]
    head = "Import order: urllib3.util.ssl_.SSLContext, each in a fresh process"
    return [head, *(f"  {line}" for line in grid.aligned(rows))] if rows else []


def _stacks(cell: CellResult) -> list[list[str]]:
    found = [["Where it failed", *_chain(cell.error_stack)]] if cell.error_stack else []
    own = [stack for stack in cell.hang_stacks if format.own_frame(stack)] or cell.hang_stacks
    distinct = {str(stack): stack for stack in own}
    found += [["Where it was at the timeout", *_chain(stack)] for stack in list(distinct.values())[:3]]
    if cell.verdict == "crash" and cell.output.strip():
        found.append(["Its last output", *_verbatim("\n".join(cell.output.strip().splitlines()[-12:]), 2)])
    return found + [[*grid.wrapped(cost_sentence(cost)), *_chain(cost.stack)] for cost in cell.costs]


def account(
    cell: CellResult, others: Sequence[CellResult], width: int | None, with_table: bool = True
) -> str:
    control = next((other for other in others if other.id == f"{cell.id}/unchanged"), None)
    return blocks(
        [
            grid.wrapped(conclusion(cell)),
            *([table([cell], width), *remarks([cell])] if with_table else []),
            *_fixes(cell, control),
            _blocked(cell),
            *_stacks(cell),
            _timeline(cell),
            _unpatched(cell),
            _stale(cell),
            _import_order(cell),
        ]
    )
