"""The commands that work on stages: run, explain, shell and list."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from typer import Exit, Option

from tlslab.base import outputs
from tlslab.base.errors import UsageError
from tlslab.base.progress import say
from tlslab.cli import options as shared

LogLevel = Literal["DEBUG", "INFO", "WARNING", "ERROR", "CRITICAL"]


def run(
    stages: shared.Stages = None,
    python: shared.Pythons = None,
    variant: shared.Variant = None,
    count: shared.Count = None,
    delay: shared.Delay = None,
    proto: shared.Proto = None,
    server: shared.Server = None,
    inject: shared.Inject = None,
    samples: shared.Samples = None,
    shard: Annotated[str | None, Option(metavar="K/N", help="Run only part K of N of the cells.")] = None,
    profile: Annotated[bool, Option("--profile", help="Show the calls that took longest.")] = False,
    profile_stats_count: Annotated[
        int, Option(parser=shared.number(int, 1, 10_000), metavar="N", help="How many of them.")
    ] = 20,
    trace: Annotated[bool, Option("--trace", help="Show the path from the script to the read.")] = False,
    socket_class: Annotated[bool, Option("--socket-class", help="Show each request's socket class.")] = False,
    log_level: Annotated[LogLevel | None, Option(case_sensitive=False, help="Show urllib3's log.")] = None,
    allow_side_effects: shared.SideEffects = False,
    env: shared.StageEnv = None,
    untrusted: shared.Untrusted = False,
    backend: shared.Backend = "auto",
    timeout: shared.Timeout = None,
    json: shared.Json = None,
) -> None:
    """Run stages and print the verdict table. With no STAGE, the matrix: stages 1 to 4."""
    from tlslab.cli import printers, printing
    from tlslab.commands.run import Profiles, RunRequest, run
    from tlslab.reports import terminal
    from tlslab.results.redaction import redacted
    from tlslab.sharing.untrusted import admit, backend_for, prepared
    from tlslab.spec import stage_lookup
    from tlslab.spec.expand import Choices, cells_of
    from tlslab.spec.shard import shard as part_of

    choices = Choices(python, variant, count, delay, proto, timeout, samples, server, inject)
    chosen = stage_lookup.select(stages or [], untrusted)
    cells = prepared(cells_of(chosen, choices), env or (), untrusted)
    cells = cells if shard is None else part_of(cells, shard)
    profiles = Profiles(profile, profile_stats_count, trace, socket_class, log_level)
    with printing.open_session(backend_for(backend, untrusted), json) as session:
        session.allow_side_effects(allow_side_effects)
        admit(session, chosen, cells)
        results = run(session, RunRequest(cells, profiles))
        summary = terminal.summary(redacted(results).cells, printers.width())
        session.listener.note(summary or "This shard has no cells.")
    printing.finish(results)


def explain(
    stage: shared.Stage,
    python: shared.Pythons = None,
    variant: shared.Variant = None,
    count: shared.Count = None,
    delay: shared.Delay = None,
    proto: shared.Proto = None,
    server: shared.Server = None,
    inject: shared.Inject = None,
    flame: Annotated[
        Path | None,
        Option(metavar="[FILE]", callback=shared.writable, help="Draw SVG flame graphs, before and after."),
    ] = None,
    budget: shared.Budget = None,
    allow_side_effects: shared.SideEffects = False,
    env: shared.StageEnv = None,
    untrusted: shared.Untrusted = False,
    backend: shared.Backend = "auto",
    timeout: shared.Timeout = None,
    json: shared.Json = None,
) -> None:
    """Show who patched what and which line blocked, and prove fixes by running them."""
    from tlslab.cli import printing
    from tlslab.commands.explain import after_the_fix, explain
    from tlslab.engine.fix_options import FixOptions
    from tlslab.sharing.untrusted import admit, backend_for, prepared
    from tlslab.spec import stage_lookup
    from tlslab.spec.expand import Choices, subjects_of

    if flame:
        outputs.declare("--flame", after_the_fix(flame))
    found = stage_lookup.find(stage, untrusted)
    cells = subjects_of(
        found, Choices(python, variant, count, delay, proto, timeout, server=server, inject=inject)
    )
    cells = prepared(cells, env or (), untrusted)
    if flame and (len(cells) > 1 or not found.data.python):
        raise UsageError("--flame draws one cell, in an environment that the lab builds. Give one --python.")
    if not python and len(found.data.python) > 1:
        say(f"explaining {cells[0].id}; --python chooses among {', '.join(found.data.python)}")
    if not variant and found.data.variant:
        say(f"explaining {cells[0].label.variant}; --variant chooses another, from `tlslab list {stage}`")
    options = replace(FixOptions(budget).for_diagnosis(cells[0]), remedies=found.data.remedy)
    with printing.open_session(backend_for(backend, untrusted), json) as session:
        session.allow_side_effects(allow_side_effects)
        admit(session, [found], cells)
        results = explain(session, cells, options, flame)
    printing.finish(results)


def shell(
    stage: shared.Stage,
    python: shared.Pythons = None,
    variant: shared.Variant = None,
    server: shared.Server = None,
    inject: shared.Inject = None,
    backend: shared.Backend = "auto",
) -> None:
    """Open a stage's Python console, with the server running and TLSLAB_URL set."""
    from tlslab.cli import printing
    from tlslab.commands.shell import shell
    from tlslab.sharing.untrusted import admit
    from tlslab.spec import stage_lookup
    from tlslab.spec.expand import Choices, subjects_of

    found = stage_lookup.find(stage)
    cell, *others = subjects_of(found, Choices(python, variant, server=server, inject=inject))
    if others or cell.workload.program:
        raise UsageError("a console needs a stage that runs Python, and one --python.")
    with printing.open_session(backend) as session:
        admit(session, [found], [cell])
        status = shell(session, cell)
    raise Exit(status)


def list_stages(
    stages: shared.Stages = None,
    servers: Annotated[bool, Option("--servers", help="List the server profiles instead.")] = False,
) -> None:
    """List the stages, the cells of those that are named, or the server profiles."""
    from tlslab.reports import grid
    from tlslab.spec import stage_lookup
    from tlslab.spec.expand import Choices, cells_of

    if servers:
        from tlslab.reports.server_profiles import listing

        if stages:
            raise UsageError("--servers lists the profiles, and takes no STAGE.")
        print(listing())
        return
    if stages:
        cells = cells_of(stage_lookup.select(stages), Choices(pythons="all"))
        expected = [(cell.id, cell.remarks.expect or "-") for cell in cells]
        print("\n".join(grid.aligned([("cell", "expected"), *expected])))
        return
    rows = [("stage", "Pythons", "what it shows")]
    for stage in stage_lookup.all_stages():
        labels = [label if label in stage.default_pythons else f"({label})" for label in stage.data.python]
        rows.append((stage.name, " ".join(labels) or "the host's", stage.data.title))
    print("\n".join([*grid.aligned(rows), "", "A Python in brackets runs when --python asks for it."]))
