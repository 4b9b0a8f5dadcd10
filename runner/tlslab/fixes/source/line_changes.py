"""Matches the lines of a file before a change with those after it. Indentation does not count."""

import difflib
from typing import NamedTuple

from tlslab.fixes.source.source_file import SourceFile


class Hunk(NamedTuple):
    old: range
    new: range
    is_changed: bool


def hunks(old: SourceFile | None, new: SourceFile) -> list[Hunk]:
    """Return all stretches of lines, changed or not. With no old file, every line is new."""
    before, after = (
        [one.line(n).strip() for n in range(1, one.line_count + 1)] if one else [] for one in (old, new)
    )
    opcodes = difflib.SequenceMatcher(None, before, after, autojunk=False).get_opcodes()
    return [Hunk(range(a + 1, b + 1), range(c + 1, d + 1), tag != "equal") for tag, a, b, c, d in opcodes]
