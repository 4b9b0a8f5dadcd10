"""A report that is short enough to paste into an issue."""

import re
from collections.abc import Sequence

from tlslab.reports import (
    bisection,
    blame,
    conclusion,
    costs,
    findings,
    fixes,
    format,
    hosts,
    servers,
    terminal,
)
from tlslab.reports.document import Section
from tlslab.reports.merge import Shared
from tlslab.results.model import CellResult

MOST_ERROR = 600
_DIFF_HEADS = ("--- ", "diff ")

_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@<!-- -->", "#": "#<!-- -->"}
# An underscore inside a word is plain text already.
_MARKUP = re.compile(r"[\\`*\[\]|~$&<>@#]|(?<![^\W_])_|_(?![^\W_])|(?<=\w):(?=//)")


def text(value: str) -> str:
    """One line that renders as itself, and mentions nobody."""
    return _MARKUP.sub(lambda found: _ENTITIES.get(found[0], "\\" + found[0]), " ".join(value.split()))


def fenced(value: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", value))])
    body = value.strip("\n")  # a diff's last line of context may be one space
    return f"{fence}{language}\n{body}\n{fence}"


def _table(rows: Sequence[dict[str, str]]) -> str:
    headings = [name for name in rows[0] if any(row[name] != format.NONE for row in rows)]
    lines = [headings, ["---"] * len(headings), *([text(row[name]) for name in headings] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _grid(grid: servers.Grid) -> list[str]:
    head, *rows = ([text(value) for value in row] for row in grid.marks)
    table = "\n".join(f"| {' | '.join(line)} |" for line in [head, ["---"] * len(head), *rows])
    reasons = [f"- {text(name)}: {' <br> '.join(map(text, texts))}" for name, texts in grid.reasons.items()]
    said = text(grid.shared_failure or "") or "\n".join(reasons)
    return [f"{text(grid.caption)}:", table, *filter(None, [said])]


def _section(section: Section) -> list[str]:
    parts = [f"**{text(section.title)}**"]
    for entry in section.entries:
        if entry.text:
            parts.append("- " + " <br> ".join(map(text, [entry.text, *entry.notes])))
        if entry.verbatim:
            parts.append(fenced(entry.verbatim, "diff" if entry.verbatim.startswith(_DIFF_HEADS) else ""))
        for stack in entry.stacks:
            parts.append(fenced("\n".join([f"{stack.label}:" if stack.label else "", *stack.lines()])))
    return parts


def _account(cell: CellResult) -> list[str]:
    parts = [f"Explained: {text(f'{conclusion.opening(cell)} {conclusion.closing(cell)}')}"]
    parts += map(text, filter(None, [hosts.paragraph(cell), *cell.warnings]))
    for section in [*fixes.successes(cell), *findings.sections(cell)]:
        parts += _section(section)
    if others := [part for section in fixes.failures(cell) for part in _section(section)]:
        parts += ["<details><summary>Other changes</summary>", *others, "</details>"]
    return parts


def _details(cell: CellResult, is_diagnosed: bool) -> list[str]:
    parts = _account(cell) if is_diagnosed else []
    if cell.error:
        more = "..." if len(cell.error) > MOST_ERROR else ""
        parts.append(f"Error in {text(cell.id)}: {text(cell.error[:MOST_ERROR])}{more}")
    if handshakes := servers.handshakes(cell):
        parts.append(f"Handshakes in {text(cell.id)}: {text(handshakes)}")
    if cell.skipped_packages:
        parts.append(f"Left out of {text(cell.id)}: {text(', '.join(cell.skipped_packages))}")
    if cell.stage is None and cell.packages and not cell.variant:
        pins = "\n".join(f"{name}=={version}" for name, version in cell.packages.items())
        parts += ["<details><summary>Packages</summary>", fenced(pins), "</details>"]
    return parts


def markdown(report: Shared) -> str:
    grids = servers.grids(report.cells)
    cells = servers.outside(report.subjects or report.cells, grids)
    diagnosed = report.diagnosed
    compared = costs.compared(cells)
    plain = [cell for cell in cells if (cell.stage or "") not in compared]
    parts = ["### tlslab results"]
    parts += ["A run was interrupted, so cells may be missing."] if report.interrupted else []
    parts += [text(bisection.paragraph(file)) for file in report.files if file.bisection]
    parts += [text(blame.paragraph(file)) for file in report.files if file.culprits is not None]
    parts += [_table(terminal.rows(plain))] if plain else [] if compared or grids else ["No cell was run."]
    parts += [part for grid in grids for part in _grid(grid)]
    for stage, group in compared.items():
        parts += [f"Costs in {text(stage)}, with 95% intervals:", _table(costs.rows(group))]
    parts += [part for cell in cells for part in _details(cell, cell in diagnosed)]
    if report.commands:
        backends = " and ".join(
            dict.fromkeys(cell.backend for cell in report.subjects or report.cells if cell.backend)
        )
        parts += [f"To repeat it{f' (it ran on the {text(backends)} backend)' if backends else ''}:"]
        parts += [fenced("\n".join(report.commands))]
    return "\n\n".join(parts) + "\n"
