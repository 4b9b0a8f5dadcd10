"""Gives each caller its own client, where threads share one that serves one request at a time."""

import ast
from collections.abc import Iterator
from functools import partial

from tlslab.fixes.candidate import Candidate
from tlslab.fixes.rules import call_sites, instances
from tlslab.fixes.rules.instances import Instance
from tlslab.fixes.rules.subject import Drafts, Subject, offer
from tlslab.fixes.source.source_file import Function, Unsuitable

_SCHEDULERS = ("threading.", "concurrent.", "multiprocessing.", "gevent.", "eventlet.", "asyncio.to_thread")


def propose(subject: Subject) -> Iterator[Candidate]:
    project = subject.project
    fails = subject.broken or subject.findings("handled-error")
    if not fails or not any(
        call_sites.kind(project, site).startswith(_SCHEDULERS) for site in project.calls()
    ):
        return
    for made, kind in instances.clients(project, subject.stacks):
        if instances.ONE_AT_A_TIME.search(kind) and made.target:
            name = f"give each caller its own {made.source.of(made.target)}"
            hint = f"One {kind} serves one request at a time"
            yield from offer(name, 0.75, partial(_make_in_each, subject, made), hint)


def _make_in_each(subject: Subject, made: Instance, drafts: Drafts) -> None:
    source, draft, target = made.source, drafts[made.source], made.target
    statement = source.statement(made.call)
    assert target
    home = source.function(statement)
    if isinstance(target, ast.Name) and home:
        return
    steps = instances.recipe(made)
    users: dict[Function | None, list[ast.expr]] = {}
    for other, use in subject.project.references(source, target):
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
