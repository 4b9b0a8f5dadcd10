"""Progress on a terminal: what is downloading, building and running at this moment."""

import contextlib
import itertools
from collections.abc import Iterator

from rich.console import Console, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.table import Table
from rich.text import Text

from tlslab.base.progress import Progress

_ROWS_OF_A_KIND = 4
_REFRESHES_PER_SECOND = 5  # drawing must not take the CPU from a cell that is being timed


class LiveProgress(Progress):
    def __init__(self) -> None:
        super().__init__()
        self.is_terse = True  # the table shows each step
        self._spinner = Spinner("dots")
        self._console = Console(stderr=True)
        self._live: Live | None = None

    def _table(self) -> RenderableType:
        table = Table.grid(padding=(0, 1))
        for _ in range(4):
            table.add_column(no_wrap=True)
        for doing, group in itertools.groupby(sorted(self._tasks, key=lambda t: t.doing), lambda t: t.doing):
            tasks = list(group)
            for task in tasks[:_ROWS_OF_A_KIND]:
                table.add_row(self._spinner, doing, Text(task.name), Text(task.figure, "dim"))
            if more := tasks[_ROWS_OF_A_KIND:]:
                table.add_row("", doing, f"{len(more)} more")
        return table

    def _draw(self, is_shown: bool) -> None:
        if is_shown and not self._live:
            self._live = Live(
                console=self._console,
                get_renderable=self._table,
                refresh_per_second=_REFRESHES_PER_SECOND,
                transient=True,
                redirect_stdout=False,
                redirect_stderr=False,
            )
            self._live.start()
        elif self._live and not is_shown:
            self._live.stop()
            self._live = None

    def _show_tasks(self) -> None:
        self._draw(bool(self._tasks) and not self._closed.is_set())

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        with self._writing:
            self._draw(False)
            try:
                yield
            finally:
                self._show_tasks()
