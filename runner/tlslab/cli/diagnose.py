"""The commands for a user's own environment: repro and doctor."""

import os
import shutil
import signal
import sys
import threading
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from tlslab.base.errors import LabError, UsageError
from tlslab.base.progress import say
from tlslab.cli import brought
from tlslab.cli import options as shared
from tlslab.cli.options import BackendName

if TYPE_CHECKING:
    from tlslab.engine.cures import Rebuild
    from tlslab.engine.session import Lab
    from tlslab.results.model import CellResult
    from tlslab.spec.cell import Cell

Expect = Annotated[str | None, Option(metavar="VERDICT", help="Exit with 1 on any other verdict.")]


def _expectation(word: str | None) -> str | None:
    from tlslab.results.model import NOT_RUN, Verdict

    choices = [verdict.value for verdict in Verdict if verdict not in NOT_RUN]
    if word not in (None, *choices):
        raise UsageError(f"--expect {word!r} is not a verdict. The choices are: {', '.join(choices)}")
    return word


def _diagnose(lab: "Lab", cell: "Cell", rebuild: "Rebuild | None" = None) -> "CellResult":
    """The verdict is printed as soon as there is one. The explanation follows."""
    from tlslab.cli import session
    from tlslab.engine.explain import Inquiry, explain
    from tlslab.reports import terminal
    from tlslab.reports.explanation import account

    def first(result: "CellResult") -> None:
        session.show(terminal.summary([result], session.width()) + "\n")

    result = explain(lab, cell, Inquiry(rebuild=rebuild, on_verdict=first))
    session.show(account(result, lab.notebook.results.cells, session.width(), with_table=False))
    return result


def repro(
    python: Annotated[str, Option(metavar="V", help="Any CPython from 2.6 on, such as 2.7 or 3.12.4.")],
    script: Annotated[Path | None, Argument(help="Default: the lab's concurrent fetch.")] = None,
    requirements: brought.Requirements = None,
    openssl: brought.OpenSSL = None,
    as_of: brought.AsOf = None,
    require_sni: brought.RequireSni = False,
    expect: Expect = None,
    repeat: brought.Repeat = 1,
    extras: brought.With = None,
    save: Annotated[
        Path | None, Option(metavar="DIR", help="Write a stage folder that others can run.")
    ] = None,
    skip: brought.Skip = None,
    skip_unavailable: brought.SkipUnavailable = False,
    refresh: brought.Refresh = False,
    count: shared.Count = None,
    delay: shared.Delay = None,
    proto: shared.Proto = None,
    backend: shared.Backend = BackendName.AUTO,
    timeout: shared.Timeout = None,
    json: shared.Json = None,
) -> None:
    """Rebuild an environment from its freeze, run a script in it, and explain the result.

    The script is your code. The local backend runs it with your rights; docker gives it no
    network but the lab's. It finds the lab's server in TLSLAB_URL.
    """
    from tlslab.cli import session
    from tlslab.engine.save import check_destination, save_stage
    from tlslab.engine.trial import failed
    from tlslab.spec.expand import Choices

    choices = Choices(count=count, delay=delay, proto=proto and proto.value, timeout=timeout)
    given = brought.Brought(
        script,
        python,
        choices,
        requirements,
        openssl,
        as_of,
        require_sni,
        repeat,
        extras,
        skip,
        skip_unavailable,
    )
    cell, freeze = given.read()
    cell = cell.but(expect=_expectation(expect))
    if save:
        check_destination(save, cell)
    with session.opened_lab(backend, json, refresh) as lab:
        try:
            cell = given.rebuild(lab, cell, freeze)
        except LabError as error:
            lab.notebook.record(failed(lab, cell, error))
            raise
        result = _diagnose(lab, cell)
        if save and (environment := lab.place(cell).environment) and result.lock:
            save_stage(save, cell, environment.lock, result)
            session.show(f"\nSaved. Anyone with the folder can run: tlslab run {save}")
    session.finish([result])


def doctor(
    words: Annotated[list[str] | None, Argument(metavar="[SCRIPT | -- COMMAND...]")] = None,
    interpreter: Annotated[
        str | None, Option(metavar="PATH", help="Default: the active environment's.")
    ] = None,
    require_sni: brought.RequireSni = False,
    expect: Expect = None,
    count: shared.Count = None,
    delay: shared.Delay = None,
    backend: Annotated[
        BackendName, Option(help="Where a copy is rebuilt, for remedies that change packages.")
    ] = BackendName.AUTO,
    timeout: shared.Timeout = None,
    json: shared.Json = None,
) -> None:
    """Examine an existing environment in place, and change nothing in it.

    Runs the lab's fetch, a script, or a command until it ends or Ctrl-C stops it. They run with
    your rights. Requests to TLSLAB_URL need the CA in the file TLSLAB_CA.
    """
    from tlslab.backends.host import Missing
    from tlslab.cli import session
    from tlslab.engine import doctor as examining
    from tlslab.reports.explanation import account
    from tlslab.spec.cell import Cell, Host, Program
    from tlslab.spec.expand import Choices
    from tlslab.spec.user_script import with_lab_fetch, with_script

    python = examining.interpreter_at(interpreter)
    choices = Choices(count=count, delay=delay)
    cell = Cell(
        "doctor", None, Host(python), timeout=timeout, require_sni=require_sni, expect=_expectation(expect)
    )
    is_command = bool(words) and sys.argv[-len(words or []) - 1] == "--"
    if words and is_command:
        path = os.pathsep.join([os.path.dirname(python), os.environ.get("PATH", "")])
        if not shutil.which(words[0], path=path):
            raise UsageError(f"{words[0]!r} is not a program here. For a script, leave out the `--`.")
        cell = cell.but(
            program=Program(tuple(words)), in_place=True, traffic=False, variables=(("PATH", path),)
        )
    elif words:
        cell = with_script(cell, Path(words[0]), [], choices).but(args=tuple(words[1:]), in_place=True)

    with session.opened_lab("local" if backend == BackendName.AUTO else backend, json) as lab:
        try:
            inventory = lab.inventory(Host(python))
        except Missing as missing:
            raise UsageError(f"{missing}. Name a Python with --interpreter.") from None
        say(f"examining {python} (Python {inventory.python}) in place; what it runs has your rights")
        if is_command:
            stop = threading.Event()
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, lambda *_: stop.set())
            say("use the service as usual, then press Ctrl-C for the report")
            result = examining.follow_command(lab, cell, stop)
            session.show(account(result, [], session.width()))
        else:
            cell = cell if words else with_lab_fetch(cell, inventory.packages, choices)
            result = _diagnose(lab, cell, lambda cell: examining.copy_of(lab, cell))
    session.finish([result])
