"""A report that stands alone, and fits in a GitHub issue."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from tlslab.base.text import last_lines
from tlslab.reports import (
    circumstances,
    conclusion,
    costs,
    findings,
    fixes,
    format,
    library_change,
    missing_route,
    server_profiles,
)
from tlslab.reports.document import Section
from tlslab.reports.grid import filled_columns
from tlslab.reports.matrix import sentences
from tlslab.reports.matrix.account import Account
from tlslab.reports.matrix.table import table_of
from tlslab.reports.merge import Shared
from tlslab.reports.terminal import verdict_rows
from tlslab.results.model import BROKEN, HEALTHY, CellResult

MOST_BYTES = 65_000
"""GitHub takes 65,536 characters. The rest is for a few words of the reporter's."""
_MOST_IN_COMMANDS = 4000
_MOST_IN_A_TABLE = 300
_LINES_OF_OUTPUT = 30
_SHORTENED = (
    "This report was shortened to fit in an issue. The result file and `--format html` have the rest."
)
_DIFF_HEADS = ("--- ", "diff ")

_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@<!-- -->", "#": "#<!-- -->"}
# An underscore inside a word is plain text already.
_MARKUP = re.compile(r"[\\`*\[\]|~$&<>@#]|(?<![^\W_])_|_(?![^\W_])|(?<=\w):(?=//)")


@dataclass(frozen=True)
class _Limits:
    """How many characters one source, patch or paragraph may take, and how long a list may be."""

    source: int
    patch: int
    prose: int
    entries: int
    rows: int
    has_extras: bool = False


_LIMITS = (
    _Limits(MOST_BYTES, MOST_BYTES, 4000, 100, 1000, has_extras=True),
    _Limits(40_000, 20_000, 2000, 5, 300),
    _Limits(12_000, 20_000, 2000, 5, 200),
    _Limits(4000, 8000, 1000, 2, 100),
    _Limits(1500, 3000, 600, 1, 50),
)


def text(value: str) -> str:
    """Escape text, as one line that renders as itself and mentions nobody."""
    return _MARKUP.sub(lambda found: _ENTITIES.get(found[0], "\\" + found[0]), " ".join(value.split()))


def fenced(value: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", value))])
    body = value.strip("\n")  # a diff's last line of context may be one space
    return f"{fence}{language}\n{body}\n{fence}"


def _table(rows: Sequence[dict[str, str]]) -> str:
    headings = filled_columns(rows)
    return _pipes(headings, *([text(_cut(row[name], _MOST_IN_A_TABLE)) for name in headings] for row in rows))


def _pipes(head: list[str], *rows: list[str]) -> str:
    return "\n".join(f"| {' | '.join(line)} |" for line in [head, ["---"] * len(head), *rows])


def _grid(grid: server_profiles.Grid) -> list[str]:
    table = _pipes(*([text(value) for value in row] for row in grid.marks))
    reasons = [f"- {text(name)}: {' <br> '.join(map(text, texts))}" for name, texts in grid.reasons.items()]
    said = text(grid.shared_failure or "") or "\n".join(reasons)
    return [f"{text(grid.caption)}:", table, *filter(None, [said])]


def _cut(value: str, most: int) -> str:
    if len(value) <= most:
        return value
    return f"{value[: most * 2 // 3]}\n[{len(value) - most} characters are left out]\n{value[-most // 3 :]}"


def _folded(summary: str, parts: Sequence[str]) -> list[str]:
    return ["\n\n".join([f"<details><summary>{summary}</summary>", *parts, "</details>"])] if parts else []


def _section(section: Section, limits: _Limits) -> list[str]:
    parts = [f"**{text(section.title)}**"]
    for entry in section.entries[: limits.entries]:
        if entry.text:
            lines = (text(_cut(line, limits.prose)) for line in [entry.text, *entry.notes])
            parts.append("- " + " <br> ".join(lines))
        if entry.verbatim:
            language = "diff" if entry.verbatim.startswith(_DIFF_HEADS) else ""
            parts.append(fenced(_cut(entry.verbatim, limits.patch), language))
        for stack in entry.stacks:
            frames = [stack.label and f"{stack.label}:", *(_cut(at, limits.prose) for at in stack.lines())]
            parts.append(fenced(_cut("\n".join(frames), 2 * limits.prose)))
    more = len(section.entries) - limits.entries
    return [*parts, f"And {more} more, in the result file."] if more > 0 else parts


def _account(cell: CellResult, limits: _Limits) -> list[str]:
    said = f"{conclusion.opening(cell)} {conclusion.closing(cell)}"
    parts = [f"Explained: {text(_cut(said, 2 * limits.prose))}"]
    remarks = filter(None, [circumstances.other_hosts(cell), *cell.warnings[: limits.entries]])
    parts += [text(_cut(remark, limits.prose)) for remark in remarks]
    evidence = findings.sections(cell, follows_the_cause=True)
    causes = [*missing_route.sections(cell), *library_change.sections(cell)]
    for section in [*causes, *fixes.successes(cell), *evidence]:
        parts += _section(section, limits)
    others = [part for section in fixes.failures(cell) for part in _section(section, limits)]
    return parts + _folded("Other changes", others if limits.has_extras else [])


def _details(cell: CellResult, is_diagnosed: bool, is_alone: bool, limits: _Limits) -> list[str]:
    name = text(_cut(cell.id, limits.prose))
    parts = _account(cell, limits) if is_diagnosed else []
    if cell.error:
        error = _cut(cell.error.strip(), limits.prose)
        intro = f"Error in {name}:"
        parts += [intro, fenced(error)] if "\n" in error else [f"{intro} {text(error)}"]
    if cell.verdict in BROKEN:
        parts += _failure(cell, is_diagnosed, limits)
    if handshakes := server_profiles.handshakes(cell):
        parts.append(f"Handshakes in {name}: {text(handshakes)}")
    if cell.skipped_packages:
        parts.append(f"Left out of {name}: {text(_cut(', '.join(cell.skipped_packages), limits.prose))}")
    if is_diagnosed or is_alone or (cell.stage is None and not cell.variant):
        parts += _circumstances(cell, name, limits)
    return parts


def _failure(cell: CellResult, is_diagnosed: bool, limits: _Limits) -> list[str]:
    sections = [] if is_diagnosed else findings.sections(cell)  # an account has them already
    parts = [part for section in sections for part in _section(section, limits)]
    if cell.output.strip() and limits.has_extras:
        output = last_lines(format.short_paths(cell.output), _LINES_OF_OUTPUT)
        parts += _folded("The end of its output", [fenced(_cut(output, limits.prose))])
    return parts


def _circumstances(cell: CellResult, name: str, limits: _Limits) -> list[str]:
    facts = circumstances.versions(cell) | circumstances.setting(cell)
    lines = [f"- {text(what)}: {text(_cut(value, limits.prose))}" for what, value in facts.items()]
    parts = [f"**What {name} ran with**", "\n".join(lines)] if lines else []
    pins = "\n".join(f"{package}=={version}" for package, version in cell.packages.items())
    return parts + _folded("Packages", [fenced(_cut(pins, limits.patch))] if pins else [])


def _source(source: circumstances.QuotedFile, limits: _Limits) -> list[str]:
    if len(source.text) <= limits.source:
        return [f"**{text(source.name)}**", fenced(source.text, "python")]
    return [f"**{text(source.name)}**, shortened", fenced(_cut(source.excerpt(), limits.source), "python")]


def _tables(cells: Sequence[CellResult], grids: Sequence[server_profiles.Grid], limits: _Limits) -> list[str]:
    compared = costs.compared(cells)
    plain = [cell for cell in cells if (cell.stage or "") not in compared]
    parts = []
    if len(plain) > limits.rows:
        parts.append(f"The table has {limits.rows} of the {len(plain)} cells, those with faults first.")
        plain = sorted(plain, key=lambda cell: (cell.as_expected is not False, cell.verdict in HEALTHY))
    if plain:
        parts.append(_table(verdict_rows(plain[: limits.rows])))
    parts += [part for grid in grids for part in _grid(grid)]
    for stage, group in compared.items():
        parts += [f"Costs in {text(stage)}, with 95% intervals:", _table(costs.rows(group))]
    return parts or ["No cell was run."]


def _rules(account: Account, most_rows: int, most_prose: int) -> list[str]:
    """Return a grid's rules, with their causes, their table and what is said beside them."""
    items = [
        f"1. **{text(_cut(sentences.headline(rule), most_prose))}**"
        + (f" <br> {text(_cut(format.short_paths(cause), most_prose))}" if cause else "")
        for rule, cause in zip(account.rules, map(account.cause_of, account.rules), strict=True)
    ]
    parts = ["\n".join(items)] if items else []
    parts += map(text, sentences.paragraphs(account))
    if table := table_of(account):
        parts.append(_pipes(*([text(mark) for mark in row] for row in table.rows[: most_rows + 1])))
        count = len(table.rows) - 1
        cut = f"The table has {most_rows} of its {count} rows." if count > most_rows else ""
        parts += [text(one) for one in (table.legend and f"({table.legend})", cut) if one]
    if impossible := [text(_cut(line, most_prose)) for line in sentences.impossible(account)]:
        parts += [impossible[0], "\n".join(f"- {reason}" for reason in impossible[1:])]
    return parts


def _examples(account: Account, limits: _Limits) -> list[str]:
    values = {cell.cell: cell.values for cell in account.grid if cell.ran}
    return [
        part
        for entry in account.examples[: limits.entries]
        if entry.id in values
        for part in (
            fenced(_cut(sentences.command_for(account.matrix, values[entry.id]), _MOST_IN_COMMANDS)),
            text(_cut(f"{entry.verdict}, on {sentences.environment(entry)}", limits.prose)),
        )
    ]


def _body(report: Shared, limits: _Limits) -> list[str]:
    grids = server_profiles.grids(report.cells)
    cells = server_profiles.outside(report.subjects or report.cells, grids)
    diagnosed = set(map(id, report.diagnosed))
    parts = ["### tlslab results"]
    parts += ["A run was interrupted, so cells may be missing."] if report.interrupted else []
    for account in report.grids:
        parts += _rules(account, limits.rows, limits.prose)
        parts += _folded("One cell of each rule", _examples(account, limits))
    parts += map(text, report.searches)
    parts += _tables(cells, grids, limits) if report.cells or not report.grids else []
    for cell in sorted(cells, key=lambda cell: id(cell) not in diagnosed):
        parts += _details(cell, id(cell) in diagnosed, len(cells) == 1, limits)
    files = [part for source in circumstances.sources(report.quoted) for part in _source(source, limits)]
    return parts + (files if diagnosed or len(cells) == 1 else _folded("The scripts", files))


def _size(parts: Sequence[str]) -> int:
    return sum(len(part.encode(errors="replace")) + len("\n\n") for part in parts)


def markdown(report: Shared) -> str:
    """Return the fullest report that fits. Whatever is cut, the commands that repeat the run stay."""
    ending = [
        part
        for words, commands in circumstances.repeating(report).items()
        for part in (text(_cut(words, 500)), fenced(_cut("\n".join(commands), _MOST_IN_COMMANDS)))
    ]
    for limits in _LIMITS:
        parts = _body(report, limits)
        ending += [_SHORTENED] if limits is _LIMITS[1] else []
        if _size([*parts, *ending]) <= MOST_BYTES:
            return "\n\n".join([*parts, *ending]) + "\n"
    kept, left = [], MOST_BYTES - _size(ending)
    for part in parts:
        if _size([part]) <= left:
            kept.append(part)
            left -= _size([part])
    return "\n\n".join([*kept, *ending]) + "\n"
