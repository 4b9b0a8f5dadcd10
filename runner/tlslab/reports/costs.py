"""Cells that were timed against each other: counts first, then ratios, bars and published figures."""

from collections.abc import Sequence
from dataclasses import dataclass

from tlslab.reports import format, grid
from tlslab.results.model import NOT_RUN, CellResult, Ratio

_BAR = 30


def compared(cells: Sequence[CellResult]) -> dict[str, list[CellResult]]:
    """Return the cells of each stage that has a comparison."""
    stages: dict[str, list[CellResult]] = {}
    for cell in cells:
        stages.setdefault(cell.stage or "", []).append(cell)
    return {stage: own for stage, own in stages.items() if any(c.comparison or c.published for c in own)}


def _name(cell: CellResult, among: Sequence[CellResult]) -> str:
    is_ambiguous = [other.variant for other in among].count(cell.variant) > 1
    return cell.id.partition("/")[2] if is_ambiguous or not cell.variant else cell.variant


def _against(cell: CellResult, among: Sequence[CellResult]) -> str:
    if not cell.comparison:
        return format.NONE
    baseline_id = cell.comparison.baseline
    baseline = next((_name(other, among) for other in among if other.id == baseline_id), baseline_id)
    measure = {"wall": "time", "fastest": "CPU of the fastest"}.get(cell.comparison.measure, "CPU")
    return f"{format.ratio(cell.comparison.ratio)}, {measure} over {baseline}"


def _count(cell: CellResult, value: int | None) -> str:
    return format.NONE if value is None or cell.verdict in NOT_RUN else str(value)


def _reported(cell: CellResult) -> str:
    """Return what the script said of itself: its notes, and the named parts of its work."""
    found = [
        f"{name} {value:.3g}" if isinstance(value, float) else f"{name} {value}"
        for name, value in cell.notes.items()
    ]
    for name, part in cell.parts.items():
        relative = f" ({format.times(part.seconds / cell.seconds)})" if cell.seconds else ""
        found.append(f"{name} {format.seconds(part.seconds)}{relative}")
    return ", ".join(found) or format.NONE


def rows(cells: Sequence[CellResult]) -> list[dict[str, str]]:
    return [
        {
            "variant": _name(cell, cells),
            "Python": format.python(cell),
            "OpenSSL": format.openssl(cell),
            "loads": _count(cell, cell.ca_loads),
            "conns": _count(cell, cell.server.connections),
            "handshakes": _count(cell, cell.server.handshakes or None),
            "time": format.seconds(cell.seconds),
            "CPU": format.seconds(cell.cpu_seconds),
            "verdict": cell.verdict + ("" if cell.as_expected is not False else f", NOT {cell.expected}"),
            "ratio": _against(cell, cells),
            "published": f"{cited.figure} ({cited.source})" if (cited := cell.published) else format.NONE,
            "also": _reported(cell),
            "note": cell.note or format.NONE,
        }
        for cell in cells
    ]


@dataclass(frozen=True)
class Bar:
    name: str
    ratio: Ratio
    text: str


def bars(cells: Sequence[CellResult]) -> list[Bar]:
    """Return a bar for each cell that has a baseline. Where all share one baseline, it has a bar too."""
    baselines = {cell.comparison.baseline for cell in cells if cell.comparison}
    found = []
    for cell in cells:
        if cell.comparison and cell.comparison.ratio:
            found.append(Bar(_name(cell, cells), cell.comparison.ratio, format.ratio(cell.comparison.ratio)))
        elif baselines == {cell.id}:
            found.append(Bar(_name(cell, cells), Ratio(value=1), "1x, the baseline"))
    return found


def _heading(stage: str, cells: Sequence[CellResult], shared: dict[str, str]) -> str:
    facts = [f"{name} {value}" for name, value in shared.items() if value != format.NONE]
    count, *others = {cell.settings.count for cell in cells}
    if count is not None and not others:
        facts.append(f"count {count}")
    facts.append(f"medians of {max(len(cell.samples) for cell in cells)} samples")
    return f"{stage}: {', '.join(facts)}. Loads are CA loads; intervals are 95%."


def _chart(chart: Sequence[Bar], width: int | None) -> list[str]:
    top = max(bar.ratio.value for bar in chart)
    words = max(len(bar.name) for bar in chart) + max(len(bar.text) for bar in chart)
    room = max(8, min(_BAR, (width or 200) - 4 - words))
    drawn = [(bar.name, "#" * max(1, round(bar.ratio.value / top * room)), bar.text) for bar in chart]
    return grid.aligned(drawn)


def section(stage: str, cells: Sequence[CellResult], width: int | None) -> list[str]:
    table = rows(cells)
    shared = {key: table[0][key] for key in ("Python", "OpenSSL") if len({row[key] for row in table}) == 1}
    table = [{name: text for name, text in row.items() if name not in shared} for row in table]
    lines = grid.wrapped(_heading(stage, cells, shared))
    lines += ["", *grid.table(table, ("handshakes", "Python", "ratio", "also", "published", "note"), width)]
    if len(chart := bars(cells)) > 2:
        lines += ["", "Each against its baseline:", *_chart(chart, width)]
    return lines
