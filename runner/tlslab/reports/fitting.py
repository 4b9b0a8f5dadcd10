"""Fits paragraphs into a number of rows. Each part first gets its least, then its usual, then its most."""

import math
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tlslab.base.text import plural, printable
from tlslab.reports.grid import PROSE

SCREEN = 40
_OF_A_COMPARISON = 32
"""For blame and bisect, whose notes on sealing and on the patch follow."""
_CUT = " ..."


class Rows(NamedTuple):
    least: int
    usual: int
    most: int


@dataclass(frozen=True, eq=False)
class Part:
    draw: Callable[[int], list[str]]
    """Gives the part in at most that many rows, or nothing if it cannot be so short."""
    rows: Rows
    rank: int = 0
    """The lowest gets its rows first."""


def height(lines: Sequence[str]) -> int:
    """Count the rows that the lines take, on a terminal that folds the long ones."""
    return sum(max(1, math.ceil(len(line) / PROSE)) for line in lines)


def _wrapped(text: str, hang: int) -> list[str]:
    lines = printable(text[: SCREEN * PROSE]).splitlines()
    wrapper = textwrap.TextWrapper(PROSE, subsequent_indent=" " * hang, break_on_hyphens=False)
    return [row for line in lines for row in wrapper.wrap(line)]


def _shortened(lines: list[str], rows: int, ending: str = "") -> list[str]:
    """Keep the first rows, mark a cut, and put the ending on the last row."""
    *whole, last = lines[:rows]
    if lines[rows:] or len(last + ending) > PROSE:
        ending = _CUT + ending
        room = PROSE - len(ending)
        words = last[: room + 1].rpartition(" ")[0]
        last = last if len(last) <= room else words if len(words) > room / 2 else last[:room]
    return [*whole, last + ending]


def shortened(text: str, rows: int) -> list[str]:
    lines = _wrapped(text, 0)
    return _shortened(lines, rows) if lines else []


def prose(text: str, rows: Rows, rank: int = 0) -> Part:
    return Part(lambda most: shortened(text, most), rows, rank)


def items(texts: Sequence[str], rows: Rows, rank: int = 0) -> Part:
    """Return a list whose items share its rows evenly. It counts those that get none."""
    texts = [text for text in dict.fromkeys(texts) if text.strip()]
    wrapped = [_wrapped(" ".join(text.split()), hang=2) for text in texts[: rows.most]]

    def draw(most: int) -> list[str]:
        shown = wrapped[:most]
        turns = sorted((row, number) for number, lines in enumerate(shown) for row in range(len(lines)))
        shares = [number for _, number in turns[:most]]
        more = f" (and {len(texts) - most} more)" if texts[most:] else ""
        return [
            line
            for number, lines in enumerate(shown)
            for line in _shortened(lines, shares.count(number), more if lines is shown[-1] else "")
        ]

    return Part(draw, rows, rank)


def code(text: str, rows: Rows, rank: int = 0) -> Part:
    """Return commands or a diff, unwrapped. To fit, a diff loses its unchanged lines, and then its end."""
    lines = printable(text).splitlines()
    is_diff = any(line.startswith("@@ ") for line in lines)
    changed = [line for line in lines if line.strip("+- ") and not line.startswith((" ", "--- ", "@@ "))]
    whole = [f"    {line}".rstrip() for line in lines]
    brief = [f"    {line}" for line in changed] if is_diff else whole

    def draw(most: int) -> list[str]:
        cuts = (
            [*brief[:kept], f"    ... {plural(len(brief) - kept, 'more line')}"]
            for kept in range(min(most, len(brief)) - 1, 1, -1)
        )
        return next((one for one in (whole, brief, *cuts) if height(one) <= most), [])

    return Part(draw, rows, rank)


def fixed(lines: list[str], rank: int = 0) -> Part:
    """Return lines that are shown whole or not at all."""
    rows = height(lines)
    return Part(lambda most: lines if rows <= most else [], Rows(0, rows, rows), rank)


def fit(paragraphs: Sequence[Sequence[Part]], room: int) -> list[list[str]]:
    """Return the lines of each paragraph. With a blank row before each, they take at most `room` rows."""
    parts = sorted((part for paragraph in paragraphs for part in paragraph), key=lambda part: part.rank)
    drawn: dict[Part, list[str]] = {part: [] for part in parts}

    def lines_of(shown: dict[Part, list[str]]) -> list[list[str]]:
        return [[line for part in paragraph for line in shown[part]] for paragraph in paragraphs]

    for level in range(len(Rows._fields)):
        for part in parts:
            for rows in range(part.rows[level], height(drawn[part]), -1):
                tried = drawn | {part: part.draw(rows) or drawn[part]}
                if sum(1 + height(lines) for lines in lines_of(tried) if lines) <= room:
                    drawn = tried
                    break
    return lines_of(drawn)


def is_short(text: str) -> bool:
    """Check that the answer of blame or bisect needs no cut."""
    return height(text.splitlines()) <= _OF_A_COMPARISON


def as_comparison(paragraphs: Sequence[Sequence[Part]]) -> str:
    """Return the answer of blame or bisect, cut to fit, with a line that says so."""
    note = prose("This is shortened. --verbose gives all of it.", Rows(1, 1, 1), rank=-1)
    return "\n\n".join("\n".join(lines) for lines in fit([*paragraphs, [note]], _OF_A_COMPARISON) if lines)
