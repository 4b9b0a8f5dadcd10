"""Lets connections go back to their pool, where the user's code has them closed or leaves answers unread.

Only releasing an answer that is no longer needed is safe. The rest get their cautions from `fixes/cautions`.
"""

import ast
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

from tlslab.analysis.findings.connections import Connections
from tlslab.fixes.edits import call_sites, closing, known_pools, responses
from tlslab.fixes.edits.faulty_run import FaultyRun, package_of
from tlslab.fixes.edits.offers import Candidates, Drafts, offer
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.source import amounts, arguments, names
from tlslab.fixes.source.codebase import CallSite
from tlslab.fixes.source.source_file import SourceFile, Unsuitable
from tlslab.results.model import Frame

ORDER = 7
_CLOSING = {
    ("aiohttp.TCPConnector", "force_close"): True,
    ("httpx.Limits", "max_keepalive_connections"): 0,
    ("httpx.Limits", "keepalive_expiry"): 0,
}
_MOST_REQUESTS = 3
_UNREAD = "An answer that is neither read nor released keeps its connection from the pool"


def propose(run: FaultyRun) -> Candidates:
    if reopened := run.findings(Connections):
        yield from _without_closing(run)
    for finding in reopened:
        for request in _requests(run, finding.stack, on_the_stack=True):
            yield from _read_to_the_end(run, request)
    for stack in _at_an_empty_pool(run):
        library = next((name for name in map(package_of, stack) if name in closing.CLOSE), "")
        for request in _requests(run, stack, on_the_stack=False):
            name, write = f"release the answer at {request}", partial(_release, run, request, library)
            yield from offer(name, Priority(Tier.LIKELY, 2), write, note=_UNREAD) if library else ()
            yield from _read_to_the_end(run, request)


def _at_an_empty_pool(run: FaultyRun) -> list[list[Frame]]:
    """Return the stacks that hung, or failed, while they waited for a pool's connection."""
    if known_pools.TIMED_OUT_IN_A_QUEUE.search(run.result.error or ""):
        return [run.result.error_stack]
    return list(filter(known_pools.is_waited_at, run.stacks)) if run.broken else []


def _without_closing(run: FaultyRun) -> Candidates:
    priority = Priority(Tier.LIKELY, 3)
    for source, keyword in run.project.find(ast.keyword):
        if any(keyword.arg == name for _, name in _CLOSING) and run.has_run(source, keyword):
            kind = call_sites.kind_at(run.project, source, source.parent(keyword))
            if _CLOSING.get((kind, keyword.arg or ""), "") == getattr(keyword.value, "value", None):
                name = f"drop {source.of(keyword)} at {source.place(keyword)}"
                yield from offer(name, priority, partial(_drop, source, keyword))
    for source, value in run.project.find(ast.Constant):
        words = amounts.text_of(_key(source, value)).lower(), amounts.text_of(value).lower()
        if words == ("connection", "close") and run.has_run(source, value):
            name = f"keep the connection alive at {source.place(value)}"
            yield from offer(name, priority, partial(_keep_alive, source, value))


def _requests(run: FaultyRun, stack: Sequence[Frame], on_the_stack: bool) -> list[CallSite]:
    """Return the requests that ran and fetch their bodies on demand, those on the stack first."""
    project = run.project
    statements = [position.statement for position in project.positions(stack)]
    found = [
        site
        for site in project.calls()
        if (responses.streaming_keywords(project, site) or responses.is_of_aiohttp(project, site))
        and run.has_run(*site)
    ]
    near = [site for site in found if site.source.statement(site.node) in statements]
    held = [site for site in found if not isinstance(site.source.parent(site.node), ast.withitem)]
    return (near if on_the_stack else sorted(held, key=lambda site: site not in near))[:_MOST_REQUESTS]


def _read_to_the_end(run: FaultyRun, request: CallSite) -> Candidates:
    """Have the answer read, since only then can its connection serve another request."""
    source, priority = request.source, Priority(Tier.PLAUSIBLE, 4)
    usage = responses.usage(run.project, request)
    if usage.streams:
        return
    for keyword in responses.streaming_keywords(run.project, request):
        if isinstance(keyword.value, ast.Constant):
            name = f"drop {source.of(keyword)} at {source.place(keyword)}"
            yield from offer(name, priority, partial(_drop, source, keyword), note=_UNREAD)
    if usage.is_aiohttps:
        write = partial(_follow_with, request, "await {0}.read()")
        yield from offer(f"read the answer at {request}", priority, write, note=_UNREAD)


def _release(run: FaultyRun, request: CallSite, library: str, drafts: Drafts) -> None:
    """Release the answer at once if its body is never needed, or else after its last use in the block."""
    usage, is_awaited = responses.usage(run.project, request), _answer(request) is not request.node
    if usage.escapes or usage.is_aiohttps != (library == "aiohttp"):
        return
    if not usage.of_the_body:
        _follow_with(request, closing.close_code(library, is_awaited), drafts)
        return
    source, answer = request.source, _answer(request)
    statement, target = source.statement(answer), names.target_of(source, answer)
    if isinstance(statement, ast.Assign) and isinstance(target, ast.Name):
        with suppress(Unsuitable):  # the answer is read in its place instead
            closing.after_its_uses(closing.Bound(run, source, statement, target, library), drafts)


def _answer(request: CallSite) -> ast.expr:
    parent = request.source.parent(request.node)
    return parent if isinstance(parent, ast.Await) else request.node


def _follow_with(request: CallSite, code: str, drafts: Drafts) -> None:
    """Run code, in which {0} is the answer, as soon as the answer has come."""
    source, answer = request.source, _answer(request)
    statement, draft = source.statement(answer), drafts[source]
    if target := names.target_of(source, answer):
        draft.insert_once_bound(answer, code.format(source.of(target)))
    elif source.parent(answer) is statement and isinstance(statement, ast.Expr):
        name = draft.fresh("response", "answer")
        draft.insert(source.start(statement), f"{name} = ")
        draft.insert_after(statement, code.format(name))


def _key(source: SourceFile, value: ast.expr) -> ast.expr | None:
    """Return the key that the value is given for, in a dictionary or by `headers[key] = value`."""
    parent = source.parent(value)
    if isinstance(parent, ast.Dict) and value in parent.values:
        return parent.keys[parent.values.index(value)]
    if isinstance(parent, ast.Assign) and isinstance(parent.targets[0], ast.Subscript):
        return parent.targets[0].slice
    return None


def _drop(source: SourceFile, keyword: ast.keyword, drafts: Drafts) -> None:
    if isinstance(call := source.parent(keyword), ast.Call):
        arguments.remove(drafts[source], call, [keyword])


def _keep_alive(source: SourceFile, value: ast.Constant, drafts: Drafts) -> None:
    drafts[source].replace(value, source.quoted("keep-alive"))
