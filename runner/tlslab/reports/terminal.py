"""The verdict table, and what goes under it."""

from collections.abc import Sequence

from tlslab.base.text import printable
from tlslab.reports import costs, findings, format, grid, injection, injection_grid, server_profiles
from tlslab.reports.waterfall import waterfalls
from tlslab.results.model import BROKEN, CellResult, own_frame

_FATES = {"request": "raised by a request, and caught", "future": "left unread in a future or a task"}
_DETAIL = ("packages", "socket", "SNI", "note")
_OPTIONAL = ("server", "inject", "survives", "expected")
_LONGEST_LABEL = 24


def verdict_rows(cells: Sequence[CellResult]) -> list[dict[str, str]]:
    without_sni = {cell.stage for cell in cells for entry in cell.server.sni if entry.name is None}
    in_grids = {id(cell) for group in injection_grid.grids(cells).values() for cell in group}
    return [
        {
            "stage": format.label(cell),
            "Python": format.python(cell),
            "OpenSSL": format.openssl(cell),
            "packages": format.packages(cell, cells),
            "server": cell.settings.server or format.NONE,
            "inject": cell.settings.inject or format.NONE,
            "time": format.seconds(cell.seconds),
            "peak": format.peak(cell),
            "socket": cell.classes.socket or format.NONE,
            "SNI": format.server_names(cell) if cell.stage in without_sni else format.NONE,
            "verdict": cell.verdict,
            "survives": injection_grid.survives(cell) if id(cell) in in_grids else format.NONE,
            "expected": format.expected(cell),
            "note": "; ".join(filter(None, [cell.note, format.tally(cell), format.peak_note(cell)]))
            or format.NONE,
        }
        for cell in cells
    ]


def table(cells: Sequence[CellResult], width: int | None) -> list[str]:
    lines = verdict_rows(cells)
    unused = [
        name
        for name in ("server", "inject", "survives", "expected")
        if all(line[name] == format.NONE for line in lines)
    ]
    lines = [{name: text for name, text in line.items() if name not in unused} for line in lines]
    return grid.table(lines, ("SNI", "socket", "packages", "note"), width)


def brief_table(cell: CellResult) -> list[str]:
    """Return the cell's row without the columns of detail, in at most three lines."""
    (row,) = verdict_rows([cell])
    kept = {name: text for name, text in row.items() if text != format.NONE and name not in _DETAIL}
    kept["note"] = format.tally(cell) or format.NONE
    kept["stage"] = format.ending(row["stage"], _LONGEST_LABEL)
    return grid.table([kept], ("server", "inject", "note"), grid.PROSE)[:3]


def remarks(cells: Sequence[CellResult]) -> list[list[str]]:
    """Return a paragraph for each group of cells that have the same remarks."""
    said: dict[tuple[str, ...], list[str]] = {}
    for cell in cells:
        if lines := _remarks(cell):
            said.setdefault(tuple(lines), []).extend(grid.wrapped(f"{cell.id}: {cell.verdict}"))
    return [[*names, *lines] for lines, names in said.items()]


def _remarks(cell: CellResult) -> list[str]:
    """Say why a cell failed or did not run, and where to read more."""
    lines = []
    if cell.error:
        lines += grid.wrapped(cell.error, indent=2, hang=2)
        frames = filter(None, [own_frame(cell.error_stack), *cell.error_stack[-1:]])
        for at in dict.fromkeys(map(format.frame, frames)):
            lines += grid.wrapped(f"at {at}", indent=4)
        lines += grid.wrapped(_FATES.get(cell.error_source or "", ""), indent=4)
    lines += grid.wrapped(" ".join(_of_injection(cell)), indent=2)
    if handshakes := server_profiles.handshakes(cell):
        lines += grid.wrapped(f"handshakes at the lab's server: {handshakes}", indent=2, hang=2)
    if cell.skipped_packages:
        lines += grid.wrapped(f"left out: {', '.join(cell.skipped_packages)}", indent=2, hang=2)
    for warning in cell.warnings:
        lines += grid.wrapped(warning, indent=2, hang=2)
    if cell.log and (cell.verdict in BROKEN or cell.as_expected is False):
        lines.append(f"  log: {printable(cell.log)}")
    return lines


def _of_injection(cell: CellResult) -> list[str]:
    if not cell.settings.inject or cell.timeline is not None:  # a diagnosis says it in its account
        return []
    faults = [found.text for found in findings.faults(cell) if found.needs_fix]
    return faults[:1] or ([] if cell.verdict in BROKEN else injection.sentences(cell))


def _profiles(cell: CellResult) -> list[list[str]]:
    return [
        [printable(text) for text in (f"{cell.id}: {name}", *(f"  {line}" for line in lines))]
        for name, lines in cell.profiles.items()
    ]


def blocks(parts: Sequence[Sequence[str]]) -> str:
    return "\n\n".join("\n".join(part) for part in parts if part)


def summary(cells: Sequence[CellResult], width: int | None) -> str:
    """Return the tables and their remarks. With no width, as for a pipe, each cell is one line."""
    grids = server_profiles.grids(cells)
    injected = injection_grid.grids(cells)
    in_those = {id(cell) for group in injected.values() for cell in group}
    others = [cell for cell in server_profiles.outside(cells, grids) if id(cell) not in in_those]
    compared = costs.compared(others)
    plain = [cell for cell in others if (cell.stage or "") not in compared]
    surprises = [cell for found in grids for cell in found.surprises]
    parts = [
        table(plain, width) if plain else [],
        waterfalls(plain, width or grid.PROSE),
        *(costs.section(stage, group, width) for stage, group in compared.items()),
        *(part for found in grids for part in server_profiles.lines(found, width)),
        *(part for name, group in injected.items() for part in injection_grid.lines(name, group, width)),
        *(part for cell in cells for part in _profiles(cell)),
        *remarks([*others, *surprises]),
    ]
    return blocks(parts)
