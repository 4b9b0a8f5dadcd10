"""Columns and paragraphs of plain text. Nothing is ever cut short."""

import textwrap
from collections.abc import Sequence

from tlslab.base.text import printable

PROSE = 80
_GAP = "  "


def wrapped(text: str, indent: int = 0, hang: int = 0, width: int = PROSE) -> list[str]:
    return [
        line
        for paragraph in printable(text).splitlines()
        for line in textwrap.wrap(
            paragraph,
            width,
            initial_indent=" " * indent,
            subsequent_indent=" " * (indent + hang),
            break_long_words=False,
            break_on_hyphens=False,
        )
    ]


def aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    rows = [[" ".join(printable(text).split()) for text in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [_GAP.join(map(str.ljust, row, widths)).rstrip() for row in rows]


def filled_columns(rows: Sequence[dict[str, str]]) -> list[str]:
    return [name for name in rows[0] if any(row[name] != "-" for row in rows)]


def table(rows: Sequence[dict[str, str]], movable: Sequence[str], width: int | None) -> list[str]:
    """Lay out a line for each row. Until that fits, the last movable column goes below the row instead."""
    filled = filled_columns(rows)
    headings = [name for name in rows[0] if name not in movable or name in filled]
    for staying in range(len(movable), -1, -1):
        moved = [name for name in headings if name in movable[staying:]]
        columns = [name for name in headings if name not in moved]
        head, *body = aligned([columns, *([row[name] for name in columns] for row in rows)])
        if width is None or max(map(len, [head, *body])) <= width:
            break
    lines = [head]
    for row, line in zip(rows, body, strict=True):
        lines += [line, *_below(row, moved, width or PROSE)]
    return lines


def _below(row: dict[str, str], names: Sequence[str], width: int) -> list[str]:
    texts = [f"{name}: {row[name]}" for name in names if row[name] != "-"]
    return wrapped("\n".join(texts), indent=4, hang=2, width=width)


def folded(rows: Sequence[Sequence[str]], width: int | None) -> list[list[str]]:
    """Return as many tables as the columns need to fit. Each begins with the first column."""

    def lines(first: int, last: int) -> list[str]:
        return aligned([[row[0], *row[first:last]] for row in rows])

    tables, first = [], 1
    for last in range(2, len(rows[0])):
        if width and max(map(len, lines(first, last + 1))) > width:
            tables.append(lines(first, last))
            first = last
    return [*tables, lines(first, len(rows[0]))]
