"""The commands that find what changed: bisect and blame."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from tlslab.base.errors import Exit, UsageError
from tlslab.base.limits import MAX_SECONDS
from tlslab.cli import environment as own
from tlslab.cli import options as shared
from tlslab.cli.options import BackendName


def bisect(
    name: Annotated[str, Argument(help="A package, python or openssl.")],
    good: Annotated[str, Option(metavar="V", help="A release that behaves well.")],
    bad: Annotated[str, Option(metavar="V", help="One that does not. It may be the older.")],
    subject: Annotated[str | None, Argument(metavar="[STAGE | SCRIPT]")] = None,
    python: Annotated[
        str | None, Option(metavar="V", help="One of the stage's, or for a script any.")
    ] = None,
    every: Annotated[bool, Option("--all", help="Run every release in the range.")] = False,
    variant: shared.Variant = None,
    requirements: own.Requirements = None,
    openssl: own.OpenSSL = None,
    as_of: own.AsOf = None,
    require_sni: own.RequireSni = False,
    repeat: own.Repeat = 1,
    extras: own.With = None,
    skip: own.Skip = None,
    skip_unavailable: own.SkipUnavailable = False,
    count: shared.Count = None,
    delay: shared.Delay = None,
    backend: shared.Backend = BackendName.AUTO,
    timeout: shared.Timeout = None,
    json: shared.Json = None,
) -> None:
    """Find the release of a package, of Python or of OpenSSL at which a stage or a script changes."""
    from tlslab.cli import session
    from tlslab.commands.bisect import BisectRequest, bisect, checked_name, is_script, stage_cell
    from tlslab.commands.environment import UserEnvironment
    from tlslab.reports import bisection, terminal
    from tlslab.spec.cell import Cell
    from tlslab.spec.expand import Choices

    name = checked_name(name, good, bad)
    choices = Choices(python, variant, count, delay, None, timeout, repeat if repeat > 1 else None)
    chosen: Cell | UserEnvironment
    if subject is None or is_script(subject):
        python = good if name == "python" else python
        if not python or not (subject or requirements):
            raise UsageError("bisect needs a STAGE, or else --python with a SCRIPT or -r FILE.")
        chosen = UserEnvironment(
            python=python,
            script=Path(subject) if subject else None,
            requirements=requirements or (),
            choices=choices,
            openssl=openssl,
            as_of=as_of.date() if as_of else None,
            require_sni=require_sni,
            repeat=repeat,
            extras=extras or (),
            skip=skip or (),
            skip_unavailable=skip_unavailable,
        )
    else:
        chosen = stage_cell(subject, choices)
        if requirements or openssl or as_of or extras or skip:
            raise UsageError(
                "-r, --openssl, --as-of, --with and --skip go with a SCRIPT. A stage has its own."
            )

    with session.opened(backend, json) as opened:
        results = bisect(opened, BisectRequest(chosen, name, good, bad, every, keeps_delay=delay is not None))
        if results.bisection:
            opened.listener.note(bisection.summary(results))
        else:
            opened.listener.note("\n".join(terminal.table(results.cells, session.width())))
            opened.listener.note(
                "The two ends do not differ in verdict, error, counts or CPU, so there is nothing to find."
            )
    raise typer.Exit(Exit.DONE if results.bisection else Exit.UNEXPECTED)


def blame(
    good: Annotated[Path, Option(metavar="FILE", help="A freeze with which the script works.")],
    bad: Annotated[Path, Option(metavar="FILE", help="One with which it does not.")],
    python: own.AnyPython,
    script: Annotated[Path | None, Argument(help="Default: the lab's concurrent fetch.")] = None,
    openssl: own.OpenSSL = None,
    as_of: own.AsOf = None,
    require_sni: own.RequireSni = False,
    budget: Annotated[
        float | None,
        Option(parser=shared.number(float, 0, MAX_SECONDS), metavar="SECONDS", help="Default: no limit."),
    ] = None,
    write_fix: own.WriteFix = None,
    allow_side_effects: shared.SideEffects = False,
    repeat: own.Repeat = 1,
    extras: own.With = None,
    skip: own.Skip = None,
    skip_unavailable: own.SkipUnavailable = False,
    refresh: own.Refresh = False,
    count: shared.Count = None,
    delay: shared.Delay = None,
    proto: shared.Proto = None,
    backend: shared.Backend = BackendName.AUTO,
    timeout: shared.Timeout = None,
    json: shared.Json = None,
) -> None:
    """Find the fewest pins of a good freeze that cure a bad one when they are put back."""
    from tlslab.cli import session
    from tlslab.commands.blame import BlameRequest, blame
    from tlslab.commands.environment import UserEnvironment
    from tlslab.commands.ideas import FixOptions
    from tlslab.reports.blame import summary
    from tlslab.spec.expand import Choices

    good_end, bad_end = (
        UserEnvironment(
            python=python,
            script=script,
            requirements=[freeze],
            choices=Choices(count=count, delay=delay, proto=proto and proto.value, timeout=timeout),
            openssl=openssl,
            as_of=as_of.date() if as_of else None,
            require_sni=require_sni,
            repeat=repeat,
            extras=extras or (),
            skip=skip or (),
            skip_unavailable=skip_unavailable,
        )
        for freeze in (good, bad)
    )
    fixing = FixOptions(budget, (), write_fix, allow_side_effects)
    with session.opened(backend, json, refresh) as opened:
        results = blame(opened, BlameRequest(good_end, bad_end, fixing))
        opened.listener.note(summary(results))
    raise typer.Exit(Exit.DONE if results.culprits else Exit.UNEXPECTED)
