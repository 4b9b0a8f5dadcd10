"""A report that is short enough to paste into an issue."""

import re
from collections.abc import Sequence

from tlslab.reports import bisection, costs, format, terminal
from tlslab.reports.conclusion import conclusion
from tlslab.reports.merge import Shared
from tlslab.results.model import CellResult

MOST_ERROR = 600

_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@<!-- -->", "#": "#<!-- -->"}
# An underscore inside a word is plain text already.
_MARKUP = re.compile(r"[\\`*\[\]|~$&<>@#]|(?<![^\W_])_|_(?![^\W_])|(?<=\w):(?=//)")


def text(value: str) -> str:
    """One line that renders as itself, and mentions nobody."""
    return _MARKUP.sub(lambda found: _ENTITIES.get(found[0], "\\" + found[0]), " ".join(value.split()))


def fenced(value: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", value))])
    return f"{fence}\n{value.strip()}\n{fence}"


def _table(rows: Sequence[dict[str, str]]) -> str:
    headings = [name for name in rows[0] if any(row[name] != format.NONE for row in rows)]
    lines = [headings, ["---"] * len(headings), *([text(row[name]) for name in headings] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _details(cell: CellResult) -> list[str]:
    parts = [f"Explained: {text(conclusion(cell))}"] if cell.timeline is not None else []
    if cell.error:
        more = "..." if len(cell.error) > MOST_ERROR else ""
        parts.append(f"Error in {text(cell.id)}: {text(cell.error[:MOST_ERROR])}{more}")
    if cell.skipped_packages:
        parts.append(f"Left out of {text(cell.id)}: {text(', '.join(cell.skipped_packages))}")
    if cell.fixes:
        rows = [
            {
                "remedy": fix.name,
                "verdict": fix.verdict,
                "time": format.seconds(fix.seconds),
                "fixed": "yes" if fix.worked else "no",
                "why": fix.detail[:200] or format.NONE,
            }
            for fix in cell.fixes
        ]
        parts.append(_table(rows))
    for fix in [fix for fix in cell.fixes if fix.worked][:1]:
        parts += [
            f"The least invasive fix: {text(', '.join(filter(None, [fix.name, fix.where])))}",
            fenced(fix.change),
        ]
    if cell.stage is None and cell.packages and not cell.variant:
        pins = "\n".join(f"{name}=={version}" for name, version in cell.packages.items())
        parts += ["<details><summary>Packages</summary>", fenced(pins), "</details>"]
    return parts


def markdown(report: Shared) -> str:
    cells = report.subjects or report.cells
    compared = costs.compared(cells)
    plain = [cell for cell in cells if (cell.stage or "") not in compared]
    parts = ["### tlslab results"]
    parts += ["A run was interrupted, so cells may be missing."] if report.interrupted else []
    parts += [text(bisection.paragraph(file)) for file in report.files if file.bisection]
    parts += [_table(terminal.rows(plain))] if plain else [] if compared else ["No cell was run."]
    for stage, group in compared.items():
        parts += [f"Costs in {text(stage)}, with 95% intervals:", _table(costs.rows(group))]
    parts += [part for cell in cells for part in _details(cell)]
    if report.commands:
        backends = " and ".join(dict.fromkeys(cell.backend for cell in cells if cell.backend))
        parts += [f"To repeat it{f' (it ran on the {text(backends)} backend)' if backends else ''}:"]
        parts += [fenced("\n".join(report.commands))]
    return "\n\n".join(parts) + "\n"
