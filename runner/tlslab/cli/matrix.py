"""The command that varies an environment: matrix."""

import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from tlslab.base.errors import UsageError
from tlslab.cli import environment_options as own
from tlslab.cli import options as shared

if TYPE_CHECKING:
    from collections.abc import Callable

    from tlslab.engine.matrix.subject import Subject
    from tlslab.engine.session import Session
    from tlslab.spec.axes import Axis
    from tlslab.spec.user_script import UserRun

_VARY = (
    "python, openssl, server or a package, with VALUE,VALUE or LOW..HIGH. `none` leaves a package out. "
    "Default: Python, OpenSSL, and the schedulers and clients that are installed."
)
_OF_THE_WHOLE_GRID = ("--vary", "--shard", "--budget", "--backend", "--expect"), ("--all", "--refresh")


def matrix(
    running: own.RunFlags,
    rebuilding: own.EnvironmentFlags,
    words: Annotated[
        list[str] | None,
        Argument(metavar="[STAGE | SCRIPT [-- ARG...] | -- COMMAND...]", help="Default: the lab's fetch."),
    ] = None,
    vary: Annotated[list[str] | None, Option(metavar="NAME=VALUES", help=_VARY)] = None,
    python: Annotated[str | None, Option(metavar="V", help="Your own Python, or one of the stage's.")] = None,
    variant: shared.Variant = None,
    requirements: own.Requirements = None,
    every: Annotated[bool, Option("--all", help="Run every possible cell.")] = False,
    shard: Annotated[str | None, Option(metavar="K/N", help="With --all: run only part K of N.")] = None,
    budget: Annotated[
        float | None,
        Option(parser=shared.seconds, metavar="SECONDS", help="How long cells may run. Default: no limit."),
    ] = None,
    expect: Annotated[
        str | None, Option(metavar="VERDICT", help="Exit with 1 if a cell has another.")
    ] = None,
    fail_on: Annotated[
        str | None,
        Option(metavar="KIND,...|any", help="Map such findings too. Exit with 1 on one, or if a cell fails."),
    ] = None,
    allow_side_effects: shared.SideEffects = False,
    refresh: Annotated[bool, Option("--refresh", help="Resolve again, and reuse no earlier run.")] = False,
    untrusted: shared.Untrusted = False,
    backend: shared.Backend = "auto",
    json: shared.Json = None,
    verbose: shared.Verbose = False,
) -> None:
    """Vary Python, OpenSSL, packages or the server, run few of the cells, and state the rule."""
    from tlslab.analysis import status
    from tlslab.cli import printers, printing
    from tlslab.commands.bisect import is_script
    from tlslab.commands.matrix import MatrixRequest, grid_status, matrix
    from tlslab.reports.matrix import terminal
    from tlslab.reports.matrix.account import Account
    from tlslab.sharing.untrusted import backend_for
    from tlslab.spec.axes import read_axes
    from tlslab.spec.shard import part_of

    axes, kinds = read_axes(vary or ()), status.checked_kinds(fail_on)
    if shard is not None and part_of(shard) and not every:
        raise UsageError("--shard needs --all: a search chooses each cell by the results of the others.")
    if running.server == "all":
        raise UsageError("--server all is an axis here: give --vary server=all.")
    run = running.of(words, expect)
    if not words or run.is_command or is_script(words[0]):
        if variant or untrusted:
            raise UsageError("--variant and --untrusted go with a STAGE.")
        subject = _of_user(run, rebuilding, python, requirements, axes)
    else:
        rebuilding.check_beside_a_stage(replace(run, settings=()), requirements)
        choices = replace(run.choices, pythons=python, variant=variant, samples=rebuilding.samples)
        subject = _of_stage(replace(run, choices=choices), running.env or [], axes, untrusted)

    command = printing.repeating_command(printing.without(sys.argv[1:], *_OF_THE_WHOLE_GRID))
    with printing.open_session(backend_for(backend, untrusted), json, refresh) as session:
        session.allow_side_effects(allow_side_effects)
        has_delay = running.delay is not None
        request = MatrixRequest(subject(session), command, every, shard, budget, kinds, has_delay, refresh)

        def show(account: Account) -> None:
            session.listener.summary(
                terminal.summary(account, printers.width(), not verbose), account.entries
            )

        account = matrix(session, request, show)
    raise typer.Exit(grid_status(account, run.expect, kinds))


def _of_user(
    run: "UserRun",
    rebuilding: own.EnvironmentFlags,
    python: str | None,
    requirements: own.Requirements,
    axes: "list[Axis]",
) -> "Callable[[Session], Subject]":
    from tlslab.engine.matrix.subject import of_user
    from tlslab.engine.user_environment import sources_of
    from tlslab.spec.axes import PYTHON, ends_of

    own_python, _, _ = sources_of(run, python, requirements or (), rebuilding.package)
    stand_in = next((ends_of(axis.values[0])[0] for axis in axes if axis.key == PYTHON), None)
    if not (own_python or stand_in):
        raise UsageError("matrix needs --python V, or --vary python=V,V, or a STAGE.")
    given = rebuilding.of(run, python if own_python else stand_in, requirements)
    return lambda session: of_user(session.builder, given, axes, has_python=bool(own_python))


def _of_stage(
    run: "UserRun", env: list[str], axes: "list[Axis]", is_untrusted: bool
) -> "Callable[[Session], Subject]":
    from tlslab.engine.matrix.subject import of_stage
    from tlslab.sharing.untrusted import admit, prepared
    from tlslab.spec import stage_lookup
    from tlslab.spec.expand import cells_of, rebuilt_subject_of

    stage = stage_lookup.find(run.words[0], is_untrusted)
    subject = rebuilt_subject_of(stage, run.choices, "matrix")
    variants = cells_of([stage], replace(run.choices, pythons=subject.label.python, variant=None))
    cell, *others = prepared([subject, *variants], env, is_untrusted)

    def checked(session: "Session") -> "Subject":
        admit(session, [stage], [cell])
        return of_stage(session.builder, cell, others, axes or stage.data.axes)

    return checked
