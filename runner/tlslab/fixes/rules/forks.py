"""Gives a forked child its own connections, where it used those that its parent had opened."""

import ast
from functools import partial

from tlslab.analysis.findings.shared_connection import SharedConnection
from tlslab.fixes.edits import call_sites, fork_hooks, instances, remaking
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.instances import Instance
from tlslab.fixes.edits.offers import Candidates, Drafts, offer
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.source import arguments, definitions, names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.source_file import SourceFile, Unsuitable
from tlslab.fixes.tls.request_sites import CONNECTIONS, SESSIONS

ORDER = 10
_FORKS = ("os.fork", "multiprocessing.Pool", "multiprocessing.Process", "concurrent.ProcessPoolExecutor")
# The method that drops a client's connections, and leaves it usable with its cookies and credentials.
_CLOSERS = {
    **dict.fromkeys((*SESSIONS, *CONNECTIONS, "boto3.client"), "close"),
    **dict.fromkeys(("urllib3.PoolManager", "urllib3.ProxyManager"), "clear"),
    "boto3.resource": "meta.client.close",
}
_BOTOCORE_WITH_CLOSE = (1, 28)


def propose(run: FaultyRun) -> Candidates:
    shared = [one for one in run.findings(SharedConnection) if one.across != "loop"]
    stacks = [stack for one in shared for stack in (one.stack, one.opened_stack)]
    priority = Priority(Tier.EVIDENT)
    clients = instances.sharing(run, shared) if shared else []
    # Where the text hides the way from the stacks to the client, any client that was made may be the one.
    for made, kind in remaking.shown_by(run.project, clients, stacks) or clients[:3]:
        name = f"give each forked process its own connections for {made.label}"
        if closer := _closer(run, made, kind):
            write = _close_in_child if run.python >= (3, 7) else _close_before
            yield from offer(name, priority, partial(write, run, made, closer))
        else:
            lost = (
                f"Each child makes {made.label} anew, without any login or cookie that the parent's has got"
            )
            caution = "" if kind == "httpx.Client" or kind.startswith("boto3.") else lost
            yield from offer(name, priority, partial(_renew, run, made, kind), caution)
        priority = priority.lower()


def _closer(run: FaultyRun, made: Instance, kind: str) -> str:
    is_too_old = kind.startswith("boto3.") and () < run.version("botocore") < _BOTOCORE_WITH_CLOSE
    is_a_subclass = call_sites.kind(run.project, Located(made.source, made.call)) != kind
    own = (one for source, cls in run.project.classes(made.source, made.call) for one in cls.body)
    closes_more = any(names.bound_name(one) in ("close", "clear") for one in own)
    return "" if is_too_old or is_a_subclass or closes_more else _CLOSERS.get(kind, "")


def _check_made_once(run: FaultyRun, made: Instance) -> None:
    making = call_sites.makings(run).get(Located(made.source, made.call))
    if call_sites.is_repeated(run.project, made.source, made.call) and not (making and making.count == 1):
        raise Unsuitable(
            f"{made.label} is made many times, and a hook for forks would keep each one for ever"
        )


def _close_in_child(run: FaultyRun, made: Instance, closer: str, drafts: Drafts) -> None:
    _check_made_once(run, made)
    draft = drafts[made.source]
    text = fork_hooks.registration(draft, made.call, f"{made.label}.{closer}")
    if steps := [step for step in made.setup if step in made.source.block(made.statement)]:
        draft.insert_after(steps[-1], text)
    else:
        draft.insert_once_bound(made.call, text)


def _renew(run: FaultyRun, made: Instance, kind: str, drafts: Drafts) -> None:
    """Make the client again in each child, where closing it would be for good."""
    draft, source, target = drafts[made.source], made.source, made.target
    assert target
    is_global = isinstance(target, ast.Name) and made.statement in source.body
    if run.python < (3, 7) or made.is_entered or not (is_global or isinstance(target, ast.Attribute)):
        return
    _check_made_once(run, made)
    steps, value = remaking.steps_to_repeat(run.project, made), made.text
    if kind == "httpx.Client":
        if arguments.keywords(made.call, "cookies", None):
            raise Unsuitable(f"{made.label} may be given cookies, which would replace those that it has got")
        value = arguments.with_another(value, f"cookies={made.label}.cookies")
    function = draft.fresh(f"renew_{names.last_name(target).strip('_').lower()}")
    declaration, gap = (f"global {made.label}\n", "\n\n") if is_global else ("", "\n")
    body = declaration + instances.construction(made, steps, made.label, value)
    text = f"{gap}{definitions.function(source, function, body)}\n{gap}"
    last = max([made.statement, *steps], key=source.start)
    draft.insert_after(last, text + fork_hooks.registration(draft, made.call, function))


def _close_before(run: FaultyRun, made: Instance, closer: str, drafts: Drafts) -> None:
    """Have the parent close its connections before it forks, since no hook runs at a fork before 3.7."""
    for source, fork in run.project.calls():
        has_forked = call_sites.kind_at(run.project, source, fork) in _FORKS and run.has_run(source, fork)
        if has_forked and (client := _known_as(run.project, made, source, fork)):
            drafts[source].insert_before(source.statement(fork), f"{fork_hooks.COMMENT}\n{client}.{closer}()")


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
