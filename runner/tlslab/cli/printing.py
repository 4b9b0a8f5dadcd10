"""A command's session on the command line: what it prints, and how it ends."""

import contextlib
import os
import shlex
import shutil
import signal
import sys
import threading
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import typer

from tlslab.analysis import status
from tlslab.base.masking.secrets import redact, redact_command
from tlslab.base.progress import Progress, say
from tlslab.base.text import plural
from tlslab.engine.session import Listener, Session
from tlslab.reports import explanation, grid, real_runs, terminal
from tlslab.results.model import CellResult, Fix, Results
from tlslab.results.redaction import redacted

_OUTPUTS = ("--json", "--save", "--write-fix")


def width() -> int | None:
    """Return the terminal's width. In a pipe, a cell is best kept on one line."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() or "COLUMNS" in os.environ else None


class Printer(Listener):
    """Prints each result to stdout as it comes, with a blank line between paragraphs."""

    def __init__(self, session: Session, verdict_first: bool) -> None:
        self._session = session
        self._verdict_first = verdict_first
        self._has_printed = False
        self._tabled: set[str] = set()
        self._has_lead: set[str] = set()
        self._said_unsealed: int | None = None
        self.explained: set[str] = set()

    def note(self, text: str) -> None:
        with self._session.progress.paused(), contextlib.suppress(BrokenPipeError):
            print(f"\n{redact(text)}" if self._has_printed else redact(text), flush=True)
        self._has_printed = True

    def verdict(self, result: CellResult) -> None:
        if self._verdict_first:
            self._tabled.add(result.id)
            self.note(terminal.summary([redacted(result)], width()))

    def fix(self, result: CellResult, fix: Fix) -> None:
        result, fix = redacted(result), redacted(fix)
        self.note(explanation.proven_line(fix) if result.id in self._has_lead else explanation.lead(result))
        self._has_lead.add(result.id)

    def grid(self, results: Sequence[CellResult]) -> None:
        self.note(terminal.summary(list(map(redacted, results)), width()))

    def diagnosis(self, result: CellResult) -> None:
        self.explained.add(result.id)
        result = redacted(result)
        with_table, with_lead = result.id not in self._tabled, result.id not in self._has_lead
        self.note(explanation.account(result, width(), with_table, with_lead))
        self.say_sealing()

    def say_sealing(self) -> None:
        """Say how often the user's code ran unsealed, unless that figure has been said."""
        record = self._session.runs.seals.record
        if (text := real_runs.paragraph(record)) and record.unsealed_runs != self._said_unsealed:
            self._said_unsealed = record.unsealed_runs
            self.note("\n".join(grid.wrapped(text)))


def repeating_command(words: Sequence[str]) -> str:
    """Return the command as it was typed, less where its results went and the values of variables."""
    kept: list[str] = []
    rest = iter(words)
    for word in rest:
        if word == "--":
            kept += [word, *rest]
        elif word in _OUTPUTS:
            next(rest, None)
        elif word.partition("=")[0] == "--env":
            name = (word.partition("=")[2] or next(rest, "")).partition("=")[0]
            kept += ["--env", f"{name}=dummy" if "--untrusted" in words else name]
        elif word.partition("=")[0] == "--test":
            kept += ["--test", word.partition("=")[2] or next(rest, "")]
        elif word.partition("=")[0] not in (*_OUTPUTS, "--shrink"):
            kept.append(word)
    return shlex.join(["tlslab", *redact_command(kept)])


def _progress() -> Progress:
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        return Progress()
    from tlslab.base.live_progress import LiveProgress

    return LiveProgress()


@contextlib.contextmanager
def open_session(
    backend: str = "auto", json: Path | None = None, refresh: bool = False, verdict_first: bool = False
) -> Iterator[Session]:
    with Session(backend, json, repeating_command(sys.argv[1:]), refresh, _progress()) as session:
        session.listener = printer = Printer(session, verdict_first)
        try:
            yield session
            printer.say_sealing()
        except KeyboardInterrupt:
            session.cancellation.cancel()
            session.progress.close()
            finished = status.subjects(session.log.results)
            say(f"interrupted, with {plural(len(finished), 'cell')} finished")
            if unshown := [cell for cell in finished if cell.id not in printer.explained]:
                printer.grid(unshown)
            printer.say_sealing()
            raise
        finally:
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, signal.SIG_IGN)  # closing must not be cut short


def stop_signal() -> threading.Event:
    """From now on, have Ctrl-C and SIGTERM set the event, and interrupt nothing."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())
    return stop


def finish(results: Results, fail_on: Collection[str] = ()) -> None:
    cells = status.subjects(redacted(results))
    for cell in cells:
        if reason := status.reason_to_fail(cell, fail_on):
            say(f"--fail-on: {reason}" + (f" ({cell.id})" if cells[1:] else ""))
    raise typer.Exit(status.status_of(results, fail_on))
