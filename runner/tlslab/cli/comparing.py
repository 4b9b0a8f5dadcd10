"""The commands that find what changed: bisect and blame."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from tlslab.base.errors import Exit, UsageError
from tlslab.cli import environment_options as own
from tlslab.cli import options as shared


def bisect(
    running: own.RunFlags,
    rebuilding: own.EnvironmentFlags,
    name: Annotated[str, Argument(help="A package, python or openssl.")],
    good: Annotated[str, Option(metavar="V", help="A release that behaves well.")],
    bad: Annotated[str, Option(metavar="V", help="One that does not. It may be the older.")],
    words: Annotated[
        list[str] | None, Argument(metavar="[STAGE | SCRIPT [-- ARG...] | -- COMMAND...]")
    ] = None,
    python: Annotated[
        str | None, Option(metavar="V", help="One of the stage's, or for a script any.")
    ] = None,
    every: Annotated[bool, Option("--all", help="Run every release in the range.")] = False,
    variant: shared.Variant = None,
    requirements: own.Requirements = None,
    allow_side_effects: shared.SideEffects = False,
    backend: shared.Backend = "auto",
    json: shared.Json = None,
    verbose: shared.Verbose = False,
) -> None:
    """Find the release of a package, of Python or of OpenSSL at which a stage or a script changes."""
    from tlslab.cli import printers, printing
    from tlslab.commands.bisect import BisectRequest, bisect, checked_name, is_script
    from tlslab.engine.user_environment import UserEnvironment
    from tlslab.reports import bisection
    from tlslab.results.redaction import redacted
    from tlslab.sharing.untrusted import admit
    from tlslab.spec import stage_lookup
    from tlslab.spec.cell import Cell
    from tlslab.spec.expand import rebuilt_subject_of

    name = checked_name(name, good, bad)
    run = running.of(words)
    chosen: Cell | UserEnvironment
    if not words or run.is_command or is_script(words[0]):
        python = good if name == "python" else python
        if not (words or requirements):
            raise UsageError("bisect needs a STAGE, or else --python with a SCRIPT or -r FILE.")
        chosen = rebuilding.of(run, python, requirements)
    else:
        choices = replace(run.choices, pythons=python, variant=variant, samples=rebuilding.samples)
        chosen = rebuilt_subject_of(stage_lookup.find(words[0]), choices, "bisect")
        rebuilding.check_beside_a_stage(run, requirements)

    with printing.open_session(backend, json) as session:
        session.allow_side_effects(allow_side_effects)
        if isinstance(chosen, Cell):
            admit(session, [stage_lookup.find(run.words[0])], [chosen])
        request = BisectRequest(chosen, name, good, bad, every, keeps_delay=running.delay is not None)
        results = bisect(session, request)
        if results.bisection:
            session.listener.note(bisection.summary(redacted(results), is_brief=not verbose))
        else:
            ends = redacted(results).cells
            session.listener.note(bisection.without_a_difference(ends, printers.width(), not verbose))
    raise typer.Exit(Exit.DONE if results.bisection else Exit.UNEXPECTED)


def blame(
    running: own.RunFlags,
    rebuilding: own.EnvironmentFlags,
    good: Annotated[Path, Option(metavar="FILE", help="A freeze with which the script works.")],
    bad: Annotated[Path, Option(metavar="FILE", help="One with which it does not.")],
    python: Annotated[str | None, Option(metavar="V", help=own.ANY_PYTHON)] = None,
    words: own.Words = None,
    budget: Annotated[
        float | None, Option(parser=shared.seconds, metavar="SECONDS", help="Default: no limit.")
    ] = None,
    write_fix: own.WriteFix = None,
    unsafe_fixes: own.UnsafeFixes = False,
    test: own.Test = None,
    allow_side_effects: shared.SideEffects = False,
    refresh: own.Refresh = False,
    backend: shared.Backend = "auto",
    json: shared.Json = None,
    verbose: shared.Verbose = False,
) -> None:
    """Find the fewest pins of a good freeze that cure a bad one when they are put back."""
    from tlslab.cli import printing
    from tlslab.commands.blame import BlameRequest, blame
    from tlslab.engine.fix_options import FixOptions
    from tlslab.reports.culprits import summary
    from tlslab.results.redaction import redacted

    run = running.of(words)
    good_end, bad_end = (rebuilding.of(run, python, [freeze]) for freeze in (good, bad))
    fixing = FixOptions(budget, (), write_fix, allow_side_effects, unsafe_fixes, test)
    with printing.open_session(backend, json, refresh) as session:
        results = blame(session, BlameRequest(good_end, bad_end, fixing))
        session.listener.note(summary(redacted(results), is_brief=not verbose))
    raise typer.Exit(Exit.DONE if results.culprits else Exit.UNEXPECTED)
