"""The bisect command."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from tlslab.base.errors import Exit, UsageError
from tlslab.cli import brought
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
    requirements: brought.Requirements = None,
    openssl: brought.OpenSSL = None,
    as_of: brought.AsOf = None,
    require_sni: brought.RequireSni = False,
    repeat: brought.Repeat = 1,
    extras: brought.With = None,
    skip: brought.Skip = None,
    skip_unavailable: brought.SkipUnavailable = False,
    count: shared.Count = None,
    delay: shared.Delay = None,
    backend: shared.Backend = BackendName.AUTO,
    timeout: shared.Timeout = None,
    json: shared.Json = None,
) -> None:
    """Find the release of a package, of Python or of OpenSSL at which a stage or a script changes."""
    from tlslab.cli import session
    from tlslab.engine.bisect import Bisect, checked_name, row_of
    from tlslab.reports import bisection, terminal
    from tlslab.spec import catalog
    from tlslab.spec.cell import Recipe
    from tlslab.spec.expand import Choices, subjects_of

    name = checked_name(name, good, bad)
    choices = Choices(python, variant, count, delay, None, timeout, repeat if repeat > 1 else None)
    given = None
    if subject is None or (
        (subject.endswith(".py") or Path(subject).is_file()) and Path(subject).name != "stage.toml"
    ):
        python = good if name == "python" else python
        if not python or not (subject or requirements):
            raise UsageError("bisect needs a STAGE, or else --python with a SCRIPT or -r FILE.")
        script = Path(subject) if subject else None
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
    else:
        cell, *others = subjects_of(catalog.find(subject), choices)
        if others or not isinstance(cell.environment, Recipe):
            raise UsageError("bisect needs a stage whose environment the lab builds, and one --python.")
        if requirements or openssl or as_of or extras or skip:
            raise UsageError(
                "-r, --openssl, --as-of, --with and --skip go with a SCRIPT. A stage has its own."
            )

    with session.opened_lab(backend, json) as lab:
        cell = given.rebuild(lab, cell, freeze) if given else cell
        assert isinstance(cell.environment, Recipe)
        row = row_of(lab, cell.environment, name, good, bad)
        Bisect(lab, cell.with_short_delay() if delay is None else cell, name, row).run(every)
        results = lab.notebook.results
        if results.bisection:
            session.show(bisection.summary(results))
        else:
            session.show("\n".join(terminal.table(results.cells, session.width())))
            session.show(
                "\nThe two ends do not differ in verdict, error, counts or CPU, so there is nothing to find."
            )
    raise typer.Exit(Exit.DONE if results.bisection else Exit.UNEXPECTED)
