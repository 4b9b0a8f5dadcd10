"""A command that runs cells, from opening the lab to its exit status."""

import contextlib
import os
import shlex
import shutil
import signal
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import typer

from tlslab.base.cache import Cache
from tlslab.base.errors import Exit, redact
from tlslab.base.progress import say
from tlslab.base.text import plural
from tlslab.engine.result_log import Notebook
from tlslab.engine.session import Lab
from tlslab.reports import terminal
from tlslab.results.model import CellResult, Verdict


def width() -> int | None:
    """None in a pipe, where a cell is best kept on one line."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() or "COLUMNS" in os.environ else None


def show(text: str) -> None:
    with contextlib.suppress(BrokenPipeError):
        print(text, flush=True)


def repeating_command(words: Sequence[str]) -> str:
    """The command as it was typed, less where its results went."""
    kept: list[str] = []
    rest = iter(words)
    for word in rest:
        if word == "--":
            kept += [word, *rest]
        elif word in ("--json", "--save"):
            next(rest, None)
        elif not word.startswith(("--json=", "--save=")):
            kept.append(word)
    return redact(shlex.join(["tlslab", *kept]))


@contextlib.contextmanager
def opened_lab(backend: str = "auto", json: Path | None = None, refresh: bool = False) -> Iterator[Lab]:
    """However the command ends, what it started is ended, and finished cells are written."""
    notebook = Notebook(repeating_command(sys.argv[1:]), json)
    is_whole = is_interrupted = False
    with Cache() as cache:
        lab = Lab(cache, notebook, backend, refresh)
        try:
            yield lab
            is_whole = True
        except KeyboardInterrupt:
            is_interrupted = True
            cache.cancellation.cancel()
            finished = [cell for cell in notebook.results.cells if cell.role == "subject"]
            say(f"interrupted, with {plural(len(finished), 'cell')} finished")
            if finished:
                show(terminal.summary(finished, width()))
            raise
        finally:
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, signal.SIG_IGN)
            cache.cancellation.cancel()
            try:
                if is_whole or is_interrupted or notebook.results.cells:
                    notebook.save(unfinished=not is_whole)
            finally:
                lab.close()


def status_of(cells: Sequence[CellResult]) -> Exit:
    """A skipped cell is never a pass where something was expected of it."""
    if any(cell.verdict == Verdict.UNBUILT != cell.expected for cell in cells):
        return Exit.LAB
    if any(cell.verdict == Verdict.SKIPPED and cell.as_expected is False for cell in cells):
        return Exit.LAB
    return Exit.UNEXPECTED if any(cell.as_expected is False for cell in cells) else Exit.DONE


def finish(cells: Sequence[CellResult]) -> None:
    raise typer.Exit(status_of(cells))
