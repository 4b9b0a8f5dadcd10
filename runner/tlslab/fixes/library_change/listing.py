"""Writes hunks as a diff to read: without docstrings, and with the older release's line numbers."""

import ast
import difflib
from collections.abc import Iterator

from tlslab.base.masking import file_masks
from tlslab.fixes.library_change import shapes
from tlslab.fixes.library_change.hunks import Hunk, Unit

_CONTEXT = 2

Line = tuple[int, str]


def diff_lines(unit: Unit, older: int) -> Iterator[str]:
    """Yield a unit's hunks as changes from the release on side `older` to the other."""
    taken = {number for hunk in unit for number in hunk.parts[older].lines}
    for hunk in sorted(unit, key=lambda hunk: hunk.parts[older].lines.start):
        above, below = _context(hunk, older, taken)
        before, after = ([*above, *_code(hunk, side), *below] for side in (older, 1 - older))
        texts = [[text for _, text in lines] for lines in (before, after)]
        matcher = difflib.SequenceMatcher(None, texts[0], texts[1], autojunk=False)
        for group in matcher.get_grouped_opcodes(_CONTEXT):
            number = before[group[0][1]][0] if before else 0
            yield f"@@ line {number} @@ {hunk.unit}" if number else f"@@ {hunk.module.name} @@"
            for tag, a, b, c, d in group:
                yield from (_signed(" " if tag == "equal" else "-", text) for text in texts[0][a:b])
                yield from (_signed("+", text) for text in texts[1][c:d] if tag != "equal")


def _signed(sign: str, text: str) -> str:
    """Mask a line's secrets, since the package may be a private one."""
    return sign + file_masks.in_python(text)


def _code(hunk: Hunk, side: int) -> list[Line]:
    source, part = hunk.module.sources[side], hunk.parts[side]
    if not source:
        return []
    statements = (node for node in shapes.walk(part.nodes) if isinstance(node, ast.Expr))
    docstrings = (node for node in statements if shapes.is_inert(node) and source.has_own_lines(node))
    hidden = {number for node in docstrings for number in source.lines(node)}
    return [(number, source.line(number)) for number in part.lines if number not in hidden]


def _context(hunk: Hunk, side: int, taken: set[int]) -> tuple[list[Line], list[Line]]:
    """Return the lines of code just above a hunk and just below it, unless another hunk has them."""
    source, lines = hunk.module.sources[side], hunk.parts[side].lines
    if not source:
        return [], []

    def shown(start: int, stop: int) -> list[Line]:
        numbers = [n for n in range(max(1, start), min(stop, source.line_count + 1)) if n not in taken]
        return [(n, source.line(n)) for n in numbers if source.line(n).strip() and not source.in_string(n)]

    return shown(lines.start - _CONTEXT, lines.start), shown(lines.stop, lines.stop + _CONTEXT)
