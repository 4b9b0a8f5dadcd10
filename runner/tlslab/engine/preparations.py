"""Makes a command's databases and runs its `--setup`, once for all of its runs."""

import threading
from collections.abc import Callable, Hashable

from tlslab.base.cache import Cache
from tlslab.base.progress import Progress
from tlslab.base.threads import Once
from tlslab.execution import set_up
from tlslab.execution.companions import NOTHING_PREPARED, Prepared
from tlslab.execution.launch import Built, Launch
from tlslab.spec.cell import Cell


class Preparations:
    def __init__(self, cache: Cache, progress: Progress) -> None:
        self._cache = cache
        self._progress = progress
        self._done: dict[Hashable, Prepared] = {}
        self._tries: Once[Prepared] = Once()
        self._turn = threading.Lock()

    def of(self, cell: Cell, built: Built, launch: Callable[[], Launch]) -> Prepared:
        """Return what the cell's runs start from. The first cell that asks has it made in its own sandbox.

        If that fails, the first with another environment tries again, as the other end of `blame` does.
        """
        workload, label = cell.workload, cell.label
        if not workload.needs_preparing:
            return NOTHING_PREPARED
        stage = (label.subject, label.python) if label.is_stage else None
        key = stage, built.backend.name, workload.services, workload.setup_commands

        def make() -> Prepared:
            what = "--setup" if workload.setup_commands else "the databases"
            with self._progress.task("preparing", what), launch() as launched:
                return set_up.prepare(launched, self._cache.scratch())

        with self._turn:
            if key not in self._done:
                self._done[key] = self._tries((key, cell.environment), make)
            return self._done[key]
