"""Requests against time, as the server saw them: a staircase is serial, a block concurrent."""

import itertools
import math
from collections.abc import Sequence

from tlslab.base.text import printable
from tlslab.reports import format
from tlslab.results.model import CellResult, Span

_COLUMNS = 20
_GAP = 3


def _row(spans: Sequence[Span], scale: float) -> str:
    marks = [" "] * _COLUMNS
    for span in spans:
        first = min(_COLUMNS - 1, max(0, round(span.start / scale * _COLUMNS)))
        last = min(_COLUMNS, max(first + 1, round(span.end / scale * _COLUMNS)))
        marks[first:last] = ("#" if span.answered else "x") * (last - first)
    return "|" + "".join(marks)


def _panel(cell: CellResult, scale: float, height: int) -> list[str]:
    spans = cell.server.spans
    size = math.ceil(len(spans) / height)
    lines = [printable(cell.id).replace("\n", " ")]
    lines += [_row(spans[start : start + size], scale) for start in range(0, len(spans), size)]
    return [line.ljust(max(map(len, lines))) for line in lines]


def waterfalls(cells: Sequence[CellResult], width: int) -> list[str]:
    shown = [cell for cell in cells if cell.server.delayed > 1 and cell.server.spans]
    if not shown:
        return []
    scale = max(0.001, *(span.end for cell in shown for span in cell.server.spans))
    panels = [_panel(cell, scale, 10 if len(shown) <= 3 else 5) for cell in shown]
    column = max(len(panel[0]) for panel in panels) + _GAP
    across = max(1, (width + _GAP) // column)
    lines = [f"Requests at the server, first to last. Time runs across, from 0 to {format.seconds(scale)}."]
    for start in range(0, len(panels), across):
        rows = itertools.zip_longest(*panels[start : start + across], fillvalue="")
        lines += ["", *("".join(text.ljust(column) for text in row).rstrip() for row in rows)]
    return lines
