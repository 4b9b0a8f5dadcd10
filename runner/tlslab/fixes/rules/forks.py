"""Gives a forked child its own connections, where it used those that its parent had opened."""

import ast
from functools import partial

from tlslab.analysis.findings.shared_connection import SharedConnection
from tlslab.fixes.edits import call_sites, instances
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.instances import Instance
from tlslab.fixes.edits.offers import Candidates, Drafts, offer
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.source import definitions, imports, names
from tlslab.fixes.source.codebase import CallSite, Codebase, Located
from tlslab.fixes.source.source_file import SourceFile, Unsuitable

ORDER = 10
_FORKS = ("os.fork", "multiprocessing.Pool", "multiprocessing.Process", "concurrent.ProcessPoolExecutor")
_CLOSED_FOR_GOOD = ("httpx.", "httpcore.")
_COMMENT = "# A forked process must not use the connections of its parent."


def propose(run: FaultyRun) -> Candidates:
    forks = [site for site in run.project.calls() if call_sites.kind(run.project, site) in _FORKS]
    shared = [one for one in run.findings(SharedConnection) if one.across != "loop"]
    if not shared and not (run.broken and forks):
        return
    priority = Priority(Tier.LIKELY, 1) if shared else Priority(Tier.UNLIKELY, 20)
    for made, kind in instances.sharing(run, shared)[:3]:
        name = f"give each forked process its own connections for {made.label}"
        renew = partial(_renew, run, made)
        if kind.startswith(_CLOSED_FOR_GOOD):
            yield from offer(name, priority, renew)
        elif run.python >= (3, 7):
            yield from offer(name, priority, partial(_close_in_child, made, _closer(kind)))
            yield from offer(f"make {made.label} anew after a fork", priority.lower(2).after(), renew)
        else:
            yield from offer(name, priority, partial(_close_before, run, made, _closer(kind), forks))
        priority = priority.lower()


def _closer(kind: str) -> str:
    """Return the method that drops a client's connections and leaves it usable."""
    if kind == "boto3.resource":
        return "meta.client.close"
    return "clear" if kind.startswith("urllib3.") and kind.endswith("Manager") else "close"


def _close_in_child(made: Instance, closer: str, drafts: Drafts) -> None:
    draft = drafts[made.source]
    register = imports.refer(draft, "os", "register_at_fork", made.call)
    text = f"{_COMMENT}\n{register}(after_in_child={made.label}.{closer})"
    if steps := _own_steps(made):
        draft.insert_after(steps[-1], text)
    else:
        draft.insert_once_bound(made.call, text)


def _own_steps(made: Instance) -> list[ast.stmt]:
    return [step for step in made.setup if step in made.source.block(made.statement)]


def _renew(run: FaultyRun, made: Instance, drafts: Drafts) -> None:
    draft, source, target = drafts[made.source], made.source, made.target
    assert target
    is_global = isinstance(target, ast.Name) and made.statement in source.body
    if run.python < (3, 7) or made.is_entered or not (is_global or isinstance(target, ast.Attribute)):
        return
    references = run.project.references(source, target)
    if any(other is not source and isinstance(node, ast.Name) for other, node in references):
        raise Unsuitable(f"other modules import {made.label}, and would keep the parent's")
    function, steps = draft.fresh(f"renew_{names.last_name(target).strip('_').lower()}"), _own_steps(made)
    declaration, gap = (f"global {made.label}\n", "\n\n") if is_global else ("", "\n")
    body = declaration + instances.construction(made, steps, made.label)
    register = imports.refer(draft, "os", "register_at_fork", made.call)
    text = f"{gap}{definitions.function(source, function, body)}\n{gap}{_COMMENT}\n"
    draft.insert_after([made.statement, *steps][-1], f"{text}{register}(after_in_child={function})")


def _close_before(run: FaultyRun, made: Instance, closer: str, forks: list[CallSite], drafts: Drafts) -> None:
    """Have the parent close its connections before it forks, since no hook runs at a fork before 3.7."""
    for source, fork in forks:
        if client := _known_as(run.project, made, source, fork):
            drafts[source].insert_before(source.statement(fork), f"{_COMMENT}\n{client}.{closer}()")


def _known_as(project: Codebase, made: Instance, source: SourceFile, at: ast.AST) -> str | None:
    """Return an expression that has the object as its value at a node."""
    for node in source.find(ast.expr):
        roots = source.find(ast.Name, node) if isinstance(node, ast.Name | ast.Attribute) else []
        is_in_scope = roots and names.bindings(source, roots[0].id, at) == names.resolve(source, roots[0])
        if is_in_scope and (text := _reached_from(project, made, Located(source, node), roots[0].id)):
            return text
    return None


def _reached_from(project: Codebase, made: Instance, site: Located[ast.expr], root: str) -> str | None:
    """Return the way to the object from an expression that is it, its owner, or its module."""
    source, node = site
    origins, top = project.origins(source, node), Located(made.source, made.source.top(made.call))
    if Located(made.source, made.call) in origins:
        return source.of(node)
    if not isinstance(made.target, ast.Attribute):
        is_its_module = project.module(names.qualified(source, node) or "?", source) is made.source
        return f"{source.of(node)}.{made.label}" if is_its_module else None
    if root == "self" and source.top(node) is top.node:
        return f"self.{made.target.attr}"
    is_owner = any(top in project.binders(origin.source, origin.node.func) for origin in origins)
    return f"{source.of(node)}.{made.target.attr}" if is_owner else None
