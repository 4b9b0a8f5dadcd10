"""Gives each caller its own client, where threads share one that serves one request at a time."""

import ast
from functools import partial

from tlslab.analysis.findings.handled_error import HandledError
from tlslab.fixes.edits import call_sites, instances
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.instances import Instance
from tlslab.fixes.edits.offers import Candidates, Drafts, offer
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.source.source_file import Function, Unsuitable

ORDER = 12
_SCHEDULERS = ("threading.", "concurrent.", "multiprocessing.", "gevent.", "eventlet.", "asyncio.to_thread")


def propose(run: FaultyRun) -> Candidates:
    kinds = (call_sites.kind(run.project, site) for site in run.project.calls())
    fails = run.broken or run.findings(HandledError)
    if not fails or not any(kind.startswith(_SCHEDULERS) for kind in kinds):
        return
    for made, kind in instances.clients(run, run.stacks):
        if instances.serves_one_at_a_time(run, made, kind):
            name, note = f"give each caller its own {made.label}", f"One {kind} serves one request at a time"
            yield from offer(name, Priority(Tier.PLAUSIBLE, 3), partial(_make_in_each, run, made), note=note)


def _make_in_each(run: FaultyRun, made: Instance, drafts: Drafts) -> None:
    source, draft, target = made.source, drafts[made.source], made.target
    assert target
    home = source.function(made.statement)
    if isinstance(target, ast.Name) and home:
        return
    steps = instances.setup_steps(made)
    users: dict[Function | None, list[ast.expr]] = {}
    for other, use in run.project.references(source, target):
        if other is not source:
            raise Unsuitable(f"{other.place(use)} uses {made.label} from another module")
        if source.statement(use) not in (*steps, *made.closes):
            users.setdefault(source.function(use), []).append(use)
    name = target.id if isinstance(target, ast.Name) else draft.fresh(*instances.usual_names(""))
    for function, uses in users.items():
        if function and function is not home:
            first_user = source.child_holding(function, uses[0])
            draft.insert_before(first_user, instances.construction(made, steps, name))
            for use in uses:
                draft.replace(use, name)
    if home not in users:
        for step in (made.statement, *steps, *made.closes):
            draft.remove(step)
