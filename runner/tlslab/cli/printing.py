"""A command's session on the command line: how it begins, and how it ends."""

import contextlib
import os
import re
import shlex
import signal
import sys
import threading
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

import typer

from tlslab.analysis import status
from tlslab.base.masking.secrets import redact_command
from tlslab.base.progress import Progress, say
from tlslab.base.text import plural
from tlslab.cli.printers import WHOLE, Form, Printer, ScreenPrinter
from tlslab.engine.session import Session
from tlslab.results.model import Results
from tlslab.results.redaction import redacted
from tlslab.spec.load_request import masked_header

_OUTPUTS = ("--json", "--save", "--write-fix")
_WITH_A_TEXT = re.compile(r"(?:(--test|--drive|--setup|--header|--data)(?:=|$)|(-H|-d))(.*)", re.S)


def repeating_command(words: Sequence[str]) -> str:
    """Return the command as it was typed, less where its results went and the values of variables."""
    kept: list[str] = []
    rest = iter(without(words, _OUTPUTS, ("--shrink", "--verbose")))
    for word in rest:
        if word == "--":
            kept += [word, *rest]
        elif word.partition("=")[0] == "--env":
            name = (word.partition("=")[2] or next(rest, "")).partition("=")[0]
            kept += ["--env", f"{name}=dummy" if "--untrusted" in words else name]
        elif found := _WITH_A_TEXT.fullmatch(word):
            flag, text = found[1] or found[2], found[3] or next(rest, "")
            kept += [flag, masked_header(text) if flag in ("-H", "--header") else text]
        else:
            kept.append(word)
    return shlex.join(["tlslab", *redact_command(kept)])


def without(words: Sequence[str], options: Collection[str], switches: Collection[str]) -> list[str]:
    """Return a command's words without some options and their values."""
    kept: list[str] = []
    rest = iter(words)
    for word in rest:
        if word == "--":
            kept += [word, *rest]
        elif word in options:
            next(rest, None)
        elif word.partition("=")[0] not in (*options, *switches):
            kept.append(word)
    return kept


def _progress() -> Progress:
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        return Progress()
    from tlslab.base.live_progress import LiveProgress

    return LiveProgress()


@contextlib.contextmanager
def open_session(
    backend: str = "auto", json: Path | None = None, refresh: bool = False, form: Form = WHOLE
) -> Iterator[Session]:
    with Session(backend, json, repeating_command(sys.argv[1:]), refresh, _progress()) as session:
        session.listener = printer = (ScreenPrinter if form.is_brief else Printer)(session, form)
        try:
            yield session
            printer.end()
        except KeyboardInterrupt:
            session.cancellation.cancel()
            session.progress.close()
            finished = status.subjects(session.log.results)
            say(f"interrupted, with {plural(len(finished), 'cell')} finished")
            if unshown := [cell for cell in finished if cell.id not in printer.shown]:
                printer.grid(unshown)
            printer.end()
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
        elif "leak" in fail_on and not cell.leaks_judged:
            say("--fail-on: leaks went untested. That takes about 200 requests, or --soak for a service.")
    raise typer.Exit(status.status_of(results, fail_on))
