"""Prints a command's results to stdout as they come: the whole account, or one screen of it."""

import contextlib
import os
import shutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from tlslab.base.masking.secrets import redact
from tlslab.engine.session import Listener, Session
from tlslab.reports import explanation, grid, real_runs, terminal
from tlslab.reports.screen import Screen
from tlslab.results.model import CellResult, Fix
from tlslab.results.redaction import redacted


@dataclass(frozen=True)
class Form:
    """How a diagnosis is printed, and what the command line asked of it."""

    is_brief: bool = False
    verdict_first: bool = False
    ideas: Sequence[str] = ()
    wants_patch: bool = False


WHOLE = Form()


def width() -> int | None:
    """Return the terminal's width. In a pipe, a cell is best kept on one line."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() or "COLUMNS" in os.environ else None


class Printer(Listener):
    """Prints each result in full, with a blank line between paragraphs."""

    def __init__(self, session: Session, form: Form) -> None:
        self._session = session
        self._form = form
        self._has_printed = False
        self._led_with: dict[str, CellResult] = {}
        self._said_unsealed: int | None = None
        self.shown: set[str] = set()
        """The cells whose verdict has been printed."""

    def note(self, text: str) -> None:
        with self._session.progress.paused(), contextlib.suppress(BrokenPipeError):
            print(f"\n{redact(text)}" if self._has_printed else redact(text), flush=True)
        self._has_printed = True

    def verdict(self, result: CellResult) -> None:
        if self._form.verdict_first:
            self.shown.add(result.id)
            self.note(terminal.summary([redacted(result)], width()))

    def fix(self, result: CellResult, fix: Fix) -> None:
        if result.id in self._led_with:
            self.note(explanation.proven_line(redacted(fix)))
        else:
            self._led_with[result.id] = cell = redacted(result)
            self.note(explanation.lead(cell))

    def grid(self, results: Sequence[CellResult]) -> None:
        self.note(terminal.summary(list(map(redacted, results)), width()))

    def summary(self, text: str, results: Sequence[CellResult]) -> None:
        self.shown.update(result.id for result in results)
        self.note(text)

    def diagnosis(self, result: CellResult) -> None:
        with_table, led_with = result.id not in self.shown, self._led_with.get(result.id)
        self.shown.add(result.id)
        others, wants_patch = self._runs_with_lanes(), self._form.wants_patch
        self.note(explanation.account(redacted(result), width(), with_table, led_with, others, wants_patch))
        self._say_sealing()

    def end(self) -> None:
        """Print what is left to say when the command's work is over."""
        self._say_sealing()

    def _runs_with_lanes(self) -> list[CellResult]:
        cells = self._session.log.results.cells
        return [redacted(cell) for cell in cells if cell.role != "subject" and cell.activity]

    def _say_sealing(self) -> None:
        """Say how often the user's code ran unsealed, unless that figure has been said."""
        record = self._session.runs.seals.record
        if (text := real_runs.paragraph(record)) and record.unsealed_runs != self._said_unsealed:
            self._said_unsealed = record.unsealed_runs
            self.note("\n".join(grid.wrapped(text)))


class ScreenPrinter(Printer):
    """Prints one cell's diagnosis in one screen. The next step comes last, after any note on a file."""

    def __init__(self, session: Session, form: Form) -> None:
        super().__init__(session, form)
        self._screen = Screen([redact(idea) for idea in form.ideas], form.wants_patch)
        self._next_step = ""

    def verdict(self, result: CellResult) -> None:
        self.shown.add(result.id)
        self.note(self._screen.verdict(redacted(result)))

    def fix(self, result: CellResult, fix: Fix) -> None:
        if text := self._screen.first_fix(redacted(result)):
            self.note(text)

    def diagnosis(self, result: CellResult) -> None:
        self.shown.add(result.id)
        cell, sealing = redacted(result), self._session.runs.seals.record
        self._said_unsealed = sealing.unsealed_runs
        self.note(self._screen.rest(cell, sealing))
        self._next_step = self._screen.next_step(cell)

    def end(self) -> None:
        super().end()
        if self._next_step:
            self.note(self._next_step)
