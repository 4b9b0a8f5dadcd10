"""The results so far. The file is kept up to date, so that even a kill loses little."""

import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from tlslab.analysis.activity import without_unused
from tlslab.analysis.entries import DiagnosisResult, entry_of
from tlslab.analysis.judgement import Judgement
from tlslab.base.errors import LabError
from tlslab.base.progress import Progress
from tlslab.engine.shown_sources import shown_sources, withhold_ignored
from tlslab.results import file
from tlslab.results.model import CellResult, Results
from tlslab.spec.cell import Cell
from tlslab.version import version

_SAVE_EVERY = 1.0


class ResultLog:
    def __init__(
        self,
        progress: Progress,
        command: str | None = None,
        path: Path | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.results = Results(format=1, tlslab=version(), command=command, cells=[])
        self.judgements: dict[str, Judgement] = {}
        """What the entries were built from, by their ids."""
        self._progress = progress
        self._path = path
        self._clock = clock
        self._verdict_times: dict[str, float] = {}
        self._cells: dict[str, CellResult | None] = {}
        self._subjects: dict[str, Cell] = {}
        self._turn = threading.RLock()
        self._saved = 0.0

    def plan(self, cells: Iterable[Cell]) -> None:
        """Fix the order in which cells are listed, however they finish."""
        with self._turn:
            for cell in cells:
                self._cells.setdefault(cell.id, None)
                self._subjects[cell.id] = cell

    def record(self, result: CellResult) -> CellResult:
        with self._turn:
            is_news = self._cells.get(result.id) is None and result.role == "subject"
            if cell := self._subjects.get(result.id):
                if result.role == "subject":
                    result.sources = shown_sources(cell, result)
                withhold_ignored(cell, result)
            self._cells[result.id] = result
            self.results.cells = [cell for cell in self._cells.values() if cell]
            if is_news:  # only now, so that a Ctrl-C at these words keeps the result
                self._verdict_times[result.id] = self._clock()
                took = "" if result.seconds is None else f" in {result.seconds:.2f} s"
                self._progress.detail(f"{result.id}: {result.verdict}{took}")
            is_pipe = self._path and self._path.exists() and not self._path.is_file()
            if time.monotonic() - self._saved > _SAVE_EVERY and not is_pipe:
                try:
                    self.save(unfinished=True)
                except LabError:
                    self._saved = float("inf")  # the last save reports it
        return result

    def keep(self, cell: Cell, run: Judgement, diagnosis: DiagnosisResult | None = None) -> CellResult:
        """Record a run under the cell's label, in place of any earlier entry, and return the new entry."""
        self._subjects[cell.id], self.judgements[cell.id] = cell, run
        return self.record(entry_of(cell, run, diagnosis))

    def replace_all(self, entries: Iterable[CellResult]) -> None:
        """Take finished entries at once. To record thousands one by one would rewrite the file too often."""
        with self._turn:
            self._cells = {entry.id: entry for entry in entries}
            self.results.cells = list(filter(None, self._cells.values()))

    def entry(self, cell: Cell) -> CellResult:
        """Return the entry of a cell that has been recorded."""
        entry = self._cells[cell.id]
        assert entry
        return entry

    def seconds_since_verdict(self, subject: Cell) -> float:
        """Return how long ago the subject's result was first recorded, or 0 if it is still running."""
        now = self._clock()
        return now - self._verdict_times.get(subject.id, now)

    def has(self, cell: Cell) -> bool:
        return self._cells.get(cell.id) is not None

    def save(self, unfinished: bool = False) -> None:
        with self._turn:
            if self._path:
                changes = {"interrupted": unfinished, "cells": without_unused(self.results.cells)}
                try:
                    file.write(self._path, self.results.model_copy(update=changes))
                except OSError as error:
                    raise LabError(f"could not write {self._path}: {error.strerror}") from None
                self._saved = time.monotonic() if unfinished else float("inf")
