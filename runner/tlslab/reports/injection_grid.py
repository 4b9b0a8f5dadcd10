"""The grid of `--inject all`: what one script survives, a row for each kind."""

from collections.abc import Sequence

from tlslab.analysis import sites
from tlslab.reports import findings, format, grid, injection, latency_costs, outage
from tlslab.results.model import BROKEN, NOT_RUN, SLOW, CellResult

_HINT = "`--inject KIND` on repro, doctor or explain diagnoses one, and searches for its fix."


def grids(cells: Sequence[CellResult]) -> dict[str, list[CellResult]]:
    """Return, by the id that they share, the cells that ran under several kinds and were not diagnosed."""
    groups: dict[str, list[CellResult]] = {}
    for cell in cells:
        if cell.role == "subject" and cell.settings.inject and not cell.search:
            groups.setdefault(cell.id.removesuffix(f"/{cell.settings.inject}"), []).append(cell)
    return {name: group for name, group in groups.items() if len(set(map(injection.kind_of, group))) > 1}


def survives(cell: CellResult) -> str:
    injected = cell.server.injected
    if cell.verdict in BROKEN or any(found.needs_fix for found in findings.faults(cell)):
        return "no"
    if cell.verdict in NOT_RUN or "".join(injection.sentences(cell)).startswith(outage.UNTESTED):
        return "untested"
    if not (injected and (injected.struck or injected.kept_alive)):
        return "untested"
    if latency_costs.waits_at_a_dead_address(cell):
        return "slowly"
    return "gives up" if injected.is_fatal or cell.exit_status else "yes"


def _what_happened(cell: CellResult) -> str:
    faults = (found for found in findings.faults(cell) if found.needs_fix)
    if named := [f"{found.kind} at {sites.line_of(found.stack) or 'an unknown line'}" for found in faults]:
        return "; ".join(dict.fromkeys(named))
    if cell.verdict in NOT_RUN + BROKEN:
        return ": ".join(filter(None, [cell.verdict, format.first_line(cell.error or "")]))
    is_brief = injection.moves_clock(cell) and injection.kind_of(cell) != "outage"
    said = injection.sentences(cell)[: 2 if is_brief else 1]
    return " ".join([f"{cell.verdict.capitalize()}.", *said] if cell.verdict in SLOW else said)


def lines(name: str, cells: Sequence[CellResult], width: int | None) -> list[list[str]]:
    rows = [("injection", "survives", "what happened")]
    rows += [(cell.settings.inject or "", survives(cell), _what_happened(cell)) for cell in cells]
    starts = grid.aligned([(kind, mark, "|") for kind, mark, _ in rows])
    indent, table = len(starts[0]) - 1, []
    for start, (_, _, text) in zip(starts, rows, strict=True):
        first, *rest = grid.wrapped(text or format.NONE, indent, 0, width or 1000)
        table += [start[:-1] + first[indent:], *rest]
    parts = [grid.wrapped(f"{name} on a bad network:"), table]
    return [*parts, grid.wrapped(_HINT)] if any(row[1] == "no" for row in rows) else parts
