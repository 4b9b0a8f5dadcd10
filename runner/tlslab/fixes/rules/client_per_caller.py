"""Gives each caller its own client, where threads share one that serves one request at a time."""

import ast
from collections.abc import Iterable
from functools import partial

from tlslab.analysis.findings.handled_error import HandledError
from tlslab.fixes.edits import call_sites, instances, remaking
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.instances import Instance
from tlslab.fixes.edits.offers import Candidates, Drafts, offer
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.source import names
from tlslab.fixes.source.source_file import Function, Unsuitable

ORDER = 12
_SCHEDULERS = ("threading.", "concurrent.", "multiprocessing.", "gevent.", "eventlet.", "asyncio.to_thread")
_SENDS = ("request", "putrequest", "perform", "perform_rb", "perform_rs")


def propose(run: FaultyRun) -> Candidates:
    if not (run.broken or run.findings(HandledError)) or not _has_several_callers(run):
        return
    clients = [one for one in instances.clients(run, run.stacks) if instances.serves_one_at_a_time(run, *one)]
    for made, kind in remaking.shown_by(run.project, clients, run.stacks) or clients:
        name, note = f"give each caller its own {made.label}", f"One {kind} serves one request at a time"
        yield from offer(name, Priority(Tier.PLAUSIBLE, 3), partial(_make_in_each, run, made), note=note)


def _has_several_callers(run: FaultyRun) -> bool:
    kinds = (call_sites.kind(run.project, site) for site in run.project.calls() if run.has_run(*site))
    return run.result.load is not None or any(kind.startswith(_SCHEDULERS) for kind in kinds)


def _make_in_each(run: FaultyRun, made: Instance, drafts: Drafts) -> None:
    """Make the client in each function that ran and sends through it. Other code keeps the old one."""
    source, draft, target = made.source, drafts[made.source], made.target
    assert target
    home = source.function(made.statement)
    if isinstance(target, ast.Name) and home:
        return
    steps = remaking.steps_to_repeat(run.project, made)
    users: dict[Function | None, list[ast.expr]] = {}
    for _, use in run.project.references(source, target):
        if source.statement(use) not in (*steps, *made.closes):
            users.setdefault(source.function(use), []).append(use)
    _check_each_sends(made, users.values())
    name = target.id if isinstance(target, ast.Name) else draft.fresh(*instances.usual_names(""))
    callers = [one for one, uses in users.items() if one and one is not home and run.has_run(source, uses[0])]
    for function in callers:
        first_user = source.child_holding(function, min(users[function], key=source.start))
        draft.insert_before(first_user, instances.construction(made, steps, name))
        for use in users[function]:
            draft.replace(use, name)
    if len(callers) == len(users):
        for step in (made.statement, *steps, *made.closes):
            draft.remove(step)


def _check_each_sends(made: Instance, groups: Iterable[list[ast.expr]]) -> None:
    """Refuse if a function only prepares the client, or reads an answer, for another."""
    source = made.source
    for uses in groups:
        if not any(names.last_name(source.parent(use) or use) in _SENDS for use in uses):
            raise Unsuitable(
                f"{source.place(uses[0])} works on {made.label} for a request that is sent elsewhere"
            )
