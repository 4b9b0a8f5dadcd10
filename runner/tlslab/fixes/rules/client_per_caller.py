"""Gives each caller its own client, where threads share one that serves one request at a time."""

import ast
from collections.abc import Iterator
from functools import partial

from tlslab.fixes.candidate import Candidate
from tlslab.fixes.edits import call_sites, instances
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.instances import Instance
from tlslab.fixes.edits.offers import Drafts, offer
from tlslab.fixes.source.source_file import Function, Unsuitable

ORDER = 12
_SCHEDULERS = ("threading.", "concurrent.", "multiprocessing.", "gevent.", "eventlet.", "asyncio.to_thread")


def propose(run: FaultyRun) -> Iterator[Candidate]:
    project = run.project
    fails = run.broken or run.findings("handled-error")
    if not fails or not any(
        call_sites.kind(project, site).startswith(_SCHEDULERS) for site in project.calls()
    ):
        return
    for made, kind in instances.clients(project, run.stacks):
        if instances.ONE_AT_A_TIME.search(kind) and made.target:
            name = f"give each caller its own {made.source.of(made.target)}"
            hint = f"One {kind} serves one request at a time"
            yield from offer(name, 0.75, partial(_make_in_each, run, made), hint)


def _make_in_each(run: FaultyRun, made: Instance, drafts: Drafts) -> None:
    source, draft, target = made.source, drafts[made.source], made.target
    statement = source.statement(made.call)
    assert target
    home = source.function(statement)
    if isinstance(target, ast.Name) and home:
        return
    steps = instances.setup_steps(made)
    users: dict[Function | None, list[ast.expr]] = {}
    for other, use in run.project.references(source, target):
        if other is not source:
            raise Unsuitable(f"{other.place(use)} uses {source.of(target)} from another module")
        if source.statement(use) not in (*steps, *made.closes):
            users.setdefault(source.function(use), []).append(use)
    name = target.id if isinstance(target, ast.Name) else draft.fresh(*instances.usual_names(""))
    for function, uses in users.items():
        if function and function is not home:
            draft.insert_before(source.child_holding(function, uses[0]), instances.making(made, steps, name))
            for use in uses:
                draft.replace(use, name)
    if home not in users:
        for step in (statement, *steps, *made.closes):
            draft.remove(step)
