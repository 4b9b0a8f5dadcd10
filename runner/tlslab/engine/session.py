"""A session: all that one command starts, with its own cancellation, progress and results."""

import threading
from collections.abc import Sequence
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Self

from tlslab.analysis import findings
from tlslab.analysis.judgement import Judgement
from tlslab.base.cache import Cache
from tlslab.base.cancellation import Cancellation
from tlslab.base.progress import Progress
from tlslab.base.threads import Once, cores, in_background
from tlslab.engine.builder import CANNOT_RUN, Builder
from tlslab.engine.clean_up import catch_up, clean_up
from tlslab.engine.result_log import ResultLog
from tlslab.engine.runs import IsUnwanted, Runs
from tlslab.engine.timing import measure
from tlslab.environments.eviction import size_limit
from tlslab.execution.launch import TIMED, RunOptions
from tlslab.execution.observation import Observation
from tlslab.results.model import CellResult, Fix
from tlslab.search.budget import Budget
from tlslab.search.runner import Run, Runner, Watch
from tlslab.spec.cell import Cell

_PATCHERS = frozenset({"gevent", "eventlet"})


class Listener:
    """Hears what a command finds, as it finds it."""

    def verdict(self, result: CellResult) -> None:
        """Hear that the subject has run."""

    def fix(self, result: CellResult, fix: Fix) -> None:
        """Hear of a proven fix, which is among `result.fixes`."""

    def diagnosis(self, result: CellResult) -> None:
        """Hear that the diagnosis has ended, or was interrupted."""

    def grid(self, results: Sequence[CellResult]) -> None:
        """Hear that a subject has run against each server profile."""

    def summary(self, text: str, results: Sequence[CellResult]) -> None:
        """Hear one account of many cells, which stands for their verdicts."""

    def note(self, text: str) -> None:
        """Hear that something was made, such as a file."""


class Session(Runner):
    """The real runner. However its `with` block ends, it ends what it started and writes the results."""

    catching_up: Future[None]
    """The clean-up that earlier commands left undone, which goes on beside this one."""

    def __init__(
        self,
        backend: str = "auto",
        json: Path | None = None,
        command: str | None = None,
        refresh: bool = False,
        progress: Progress | None = None,
    ) -> None:
        super().__init__()
        self.width = cores() + 1
        self.cancellation = Cancellation()
        self.progress = progress or Progress()
        self.listener = Listener()
        self.cache = Cache(self.cancellation)
        self.builder = Builder(self.cache, self.progress, backend, refresh)
        self.runs = Runs(self.builder)
        self.log = ResultLog(self.progress, command, json, self.clock)
        self.log.results.sealing = self.runs.seals.record
        self._timelines: Once[Future[Observation]] = Once()
        self.exit_budget: Budget | None = None
        """The budget that the clean-up is bounded by. An endless one gives it a few seconds, and None all."""

    def __enter__(self) -> Self:
        size_limit()  # a mistake in it is reported before any work is done
        self.cache.__enter__()
        self.catching_up = catch_up(self.cache)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        self.cancellation.cancel()
        self.progress.close()
        try:
            if kind in (None, KeyboardInterrupt) or self.log.results.cells:
                self.log.save(unfinished=kind is not None)
        finally:
            clean_up(self.builder, self.catching_up, self.exit_budget)

    def allow_side_effects(self, is_allowed: bool) -> None:
        """Choose, before any run, whether the user's code may run unsealed again and again."""
        self.runs.seals.record.side_effects_allowed = is_allowed

    def expect_many_runs(self) -> None:
        """Report progress briefly from now on, and keep sandboxes for reuse."""
        self.progress.is_terse = self.runs.spare.is_worthwhile = True

    def _begin(self, run: Run, unwanted: threading.Event) -> Future[Judgement]:
        ticket = self.runs.limits.ticket()

        def make() -> Judgement:
            try:
                return self._judged(run, unwanted.is_set, ticket)
            except CANNOT_RUN as error:
                return self.runs.failed(run.cell, error)

        return in_background(make)

    def _judged(self, run: Run, is_unwanted: IsUnwanted, ticket: int) -> Judgement:
        cell, runs = run.cell, self.runs
        options = TIMED if run.watch == Watch.NOTHING else RunOptions(findings.watchers())
        if cell.server.sets_cookies:  # only its behaviour is read, so it needs no gate run
            return runs.to_result(cell, runs.observe(cell, options, is_unwanted, ticket=ticket))
        if run.watch == Watch.FINDINGS and run.number > 0:
            return runs.judged_briefly(cell, options, is_unwanted, ticket)
        if run.watch != Watch.CLOSELY:
            return runs.judged(cell, options, is_unwanted, ticket)
        if not self._needs_own_timeline(cell):
            result = runs.judged(cell, RunOptions((findings.TIMELINE, *options.watch)), is_unwanted, ticket)
            # Beside the other watchers, the timeline misses the line of a patch that comes late.
            if all(rebinding.stack for rebinding in result.timeline or ()):
                return result
        timelines = partial(self._timeline, cell.with_short_delay(), ticket)
        return runs.judged(cell, options, is_unwanted, ticket, timelines)

    def _needs_own_timeline(self, cell: Cell) -> bool:
        """Say whether the timeline of patches gets a run to itself, in which it follows every call.

        That is worth a run if a package patches the standard library, or if the run can have a short delay.
        """
        packages = map(str.lower, self.builder.build(cell).packages)
        return cell.load.delay is not None or not _PATCHERS.isdisjoint(packages)

    def _timeline(self, cell: Cell, ticket: int, round_: str | None) -> Future[Observation]:
        options = RunOptions((findings.TIMELINE,), round=round_)
        return self._timelines(
            (cell.key, round_), lambda: in_background(lambda: self.runs.observe(cell, options, ticket=ticket))
        )

    def timed(self, cells: Sequence[Cell]) -> list[Judgement]:
        return measure(self.runs, cells, self.budget.with_overtime)
