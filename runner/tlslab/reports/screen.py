"""The account in one screen: the verdict, the cause, the fix and the next step, each when it is known."""

from collections.abc import Sequence

from tlslab.reports import conclusion, fitting, fixes, library_change, missing_route, next_step, outcome
from tlslab.reports import screen_notes as notes
from tlslab.reports.explanation import section_lines
from tlslab.reports.fitting import SCREEN, Part, Rows, code, items, prose
from tlslab.reports.screen_notes import Rank
from tlslab.reports.terminal import blocks, brief_table
from tlslab.results.model import CellResult, Fix, Sealing

_OF_THE_VERDICT = 4
_OF_THE_NEXT_STEP = 2
_OF_THE_PATCH_NOTE = 3
_AFTER_THE_FIRST_FIX = 8
"""Kept for what the search may still bring: a better fix, a library's change, its own ending."""


class Screen:
    """One cell's short account. Each method returns the next paragraphs, within the rows that are left."""

    def __init__(self, ideas: Sequence[str] = (), wants_patch: bool = False) -> None:
        self._ideas = ideas
        self._wants_patch = wants_patch
        # Each paragraph counts with the blank row before it, and the first has none.
        self._room = SCREEN + 1 - (1 + _OF_THE_NEXT_STEP) - (1 + _OF_THE_PATCH_NOTE) * wants_patch
        self._verdict = ""
        self._said = ""
        """All that has been returned, without its spaces."""
        self._at_first_fix: CellResult | None = None

    def verdict(self, cell: CellResult) -> str:
        self._verdict = conclusion.verdict(cell)
        table = [] if outcome.is_attached(cell) else brief_table(cell)
        return self._take([table, fitting.shortened(self._verdict, _OF_THE_VERDICT)])

    def first_fix(self, cell: CellResult) -> str:
        """Return the cause and the fix, or nothing if a fix has been shown."""
        if self._at_first_fix or not (fix := fixes.best(cell)):
            return ""
        now = [self._cause(cell, conclusion.known_cause(cell)), _fix(cell, fix)]
        later = [
            notes.of_ideas(cell, self._ideas),
            notes.of_run(cell),
            notes.of_lab(cell, Sealing(unsealed_runs=1)),
        ]
        fitted = fitting.fit([*now, *later], self._room - _AFTER_THE_FIRST_FIX)
        self._at_first_fix = cell
        return self._take(fitted[: len(now)])

    def rest(self, cell: CellResult, sealing: Sealing | None) -> str:
        """Return all that has not been shown, but for the next step."""
        start = "" if self._verdict else self.verdict(cell)
        cause = conclusion.cause_since(self._at_first_fix, cell)
        if self._at_first_fix:
            body = [self._best_fix(cell), [prose(cause, Rows(1, 4, 8), Rank.CAUSE)], [_hunk(cell)]]
        else:
            body = [self._cause(cell, cause), [_hunk(cell)], self._best_fix(cell)]
        body += [[*notes.of_search(cell), *notes.of_ideas(cell, self._ideas)], notes.of_run(cell)]
        fitted = fitting.fit([*body, notes.of_lab(cell, sealing)], self._room)
        return "\n\n".join(filter(None, [start, self._take(fitted)]))

    def next_step(self, cell: CellResult) -> str:
        return "\n".join(fitting.shortened(next_step.sentence(cell, self._wants_patch), _OF_THE_NEXT_STEP))

    def _take(self, paragraphs: Sequence[list[str]]) -> str:
        self._room -= sum(1 + fitting.height(lines) for lines in paragraphs if lines)
        self._said += "".join(line for lines in paragraphs for line in lines).replace(" ", "")
        return blocks(paragraphs)

    def _cause(self, cell: CellResult, text: str) -> list[Part]:
        return [
            prose(text, Rows(1, 10, 14), Rank.CAUSE),
            code(missing_route.text(cell), Rows(7, 7, 9), Rank.CAUSE),
            notes.of_error(cell, said=f"{self._verdict} {text}"),
            items(conclusion.caveats(cell), Rows(1, 4, 6), Rank.LIMITS),
            prose(fixes.advice(cell), Rows(1, 3, 6), Rank.ADVICE),
        ]

    def _best_fix(self, cell: CellResult) -> list[Part]:
        """Return what has not been shown of the best fix, and then its change."""
        if not (fix := fixes.best(cell)):
            return []
        shown = fixes.best(self._at_first_fix) if self._at_first_fix else None
        if shown and (shown.name, shown.cautions) == (fix.name, fix.cautions):
            cut = [text for text in fixes.cautions(fix) if text.replace(" ", "") not in self._said]
            saving = prose("" if shown.saving else fixes.saving(fix), Rows(0, 1, 2), Rank.DETAIL)
            said = [items(cut, Rows(0, 6, 12), Rank.CAUTIONS), saving]
        else:
            said = _fix(cell, fix, "A better one was found. " if shown and shown.name != fix.name else "")
        rank = Rank.DETAIL if self._wants_patch else Rank.CHANGE
        is_an_edit = not fix.change.startswith("pip install")  # why a release was guessed no longer matters
        where = prose(fixes.where(fix) if is_an_edit else "", Rows(0, 2, 3), Rank.CHANGE)
        return [*said, where, code(fix.change.removesuffix("\r"), Rows(0, 10, 24), rank)]


def _fix(cell: CellResult, fix: Fix, introduction: str = "") -> list[Part]:
    return [
        prose(introduction + fixes.claim(fix, cell), Rows(2, 4, 6), Rank.FIX),
        items(fixes.cautions(fix), Rows(1, 6, 12), Rank.CAUTIONS),
    ]


def _hunk(cell: CellResult) -> Part:
    def draw(rows: int) -> list[str]:
        for most_lines in range(rows - 1, 2, -1):
            sections = library_change.sections(cell, most_lines)
            lines = [line for section in sections for line in section_lines(section)]
            if fitting.height(lines) <= rows:
                return lines
        return []

    return Part(draw, Rows(0, 9, 16), Rank.HUNK)
