"""Gives a forked child its own connections, where it used those that its parent had opened."""

import ast
import re
from collections.abc import Iterator
from functools import partial

from tlslab.fixes.candidate import Candidate
from tlslab.fixes.edits import call_sites, instances
from tlslab.fixes.edits.faulty_run import FaultyRun, figure, other_stack
from tlslab.fixes.edits.instances import Instance
from tlslab.fixes.edits.offers import Drafts, offer
from tlslab.fixes.source import definitions, imports, names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.source_file import Unsuitable

ORDER = 10
_FORKS = ("os.fork", "multiprocessing.Pool", "multiprocessing.Process", "concurrent.ProcessPoolExecutor")
_CLOSED_FOR_GOOD = re.compile(r"httpx\.|httpcore\.")
_COMMENT = "# A forked process must not use the connections of its parent."


def propose(run: FaultyRun) -> Iterator[Candidate]:
    project = run.project
    forks = [site for site in project.calls() if call_sites.kind(project, site) in _FORKS]
    findings = [one for one in run.findings("shared-connection") if figure(one, "across") != "loop"]
    stacks = [stack for one in findings for stack in (one.stack, other_stack(one, "opened_stack"))]
    if not findings and not (run.broken and forks):
        return
    promise = 0.9 if findings else 0.35
    for made, kind in instances.clients(project, stacks or run.stacks)[:3]:
        name = made.source.of(made.target or made.call)
        title = f"give each forked process its own connections for {name}"
        if _CLOSED_FOR_GOOD.match(kind):
            yield from offer(title, promise, partial(_renew_in_child, run, made))
        elif run.python >= (3, 7):
            yield from offer(title, promise, partial(_close_in_child, made, _closer(kind)))
            yield from offer(
                f"make {name} anew after a fork", promise - 0.25, partial(_renew_in_child, run, made)
            )
        else:
            yield from offer(title, promise, partial(_close_before, run, made, _closer(kind), forks))
        promise -= 0.1


def _closer(kind: str) -> str:
    """The method that drops a client's connections and leaves it usable."""
    if kind == "boto3.resource":
        return "meta.client.close"
    return "clear" if kind.startswith("urllib3.") and kind.endswith("Manager") else "close"


def _close_in_child(made: Instance, closer: str, drafts: Drafts) -> None:
    draft, source = drafts[made.source], made.source
    if made.target:
        register = imports.refer(draft, "os", "register_at_fork", made.call)
        text = f"{_COMMENT}\n{register}(after_in_child={source.of(made.target)}.{closer})"
        steps = [step for step in made.setup if step in source.block(source.statement(made.call))]
        draft.insert_after(steps[-1], text) if steps else draft.insert_once_bound(made.call, text)


def _renew_in_child(run: FaultyRun, made: Instance, drafts: Drafts) -> None:
    draft, source, target = drafts[made.source], made.source, made.target
    statement = source.statement(made.call)
    is_global = isinstance(target, ast.Name) and statement in source.body
    if (
        target is None
        or run.python < (3, 7)
        or made.is_entered
        or not (is_global or isinstance(target, ast.Attribute))
    ):
        return
    if any(
        other is not source and isinstance(n, ast.Name) for other, n in run.project.references(source, target)
    ):
        raise Unsuitable(f"other modules import {source.of(target)}, and would keep the parent's")
    own = [step for step in made.setup if step in source.block(statement)]
    function = draft.fresh(f"renew_{names.last_name(target).strip('_').lower()}")
    body = (f"global {source.of(target)}\n" if is_global else "") + instances.making(
        made, own, source.of(target)
    )
    register = imports.refer(draft, "os", "register_at_fork", made.call)
    gap = "\n\n" if is_global else "\n"
    text = f"{gap}{definitions.function(source, function, body)}\n{gap}{_COMMENT}\n"
    draft.insert_after([statement, *own][-1], f"{text}{register}(after_in_child={function})")


def _close_before(
    run: FaultyRun, made: Instance, closer: str, forks: list[Located[ast.Call]], drafts: Drafts
) -> None:
    """Before 3.7 nothing runs at a fork, so the parent lets go of its connections first."""
    for source, fork in forks:
        if client := _known_as(run.project, made, Located(source, fork)):
            drafts[source].insert_before(source.statement(fork), f"{_COMMENT}\n{client}.{closer}()")


def _known_as(project: Codebase, made: Instance, place: Located[ast.Call]) -> str | None:
    """An expression that has the object as its value at a place."""
    source, at = place
    member = f".{made.target.attr}" if isinstance(made.target, ast.Attribute) else ""
    for node in source.find(ast.expr):
        roots = source.find(ast.Name, node) if isinstance(node, ast.Name | ast.Attribute) else []
        if not roots or names.bindings(source, roots[0].id, at) != names.bindings(source, roots[0].id, node):
            continue
        origins = project.origins(source, node)
        if Located(made.source, made.call) in origins:
            return source.of(node)
        owners = (binder for origin in origins for binder in project.binders(origin.source, origin.node.func))
        is_self = roots[0].id == "self" and source.top(node) is made.source.top(made.call)
        if member and (is_self or Located(made.source, made.source.top(made.call)) in owners):
            return ("self" if is_self else source.of(node)) + member
        if (
            not member
            and made.target
            and project.module(names.qualified(source, node) or "?", source) is made.source
        ):
            return f"{source.of(node)}.{made.source.of(made.target)}"
    return None
