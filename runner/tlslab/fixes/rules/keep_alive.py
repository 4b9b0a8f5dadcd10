"""Lets connections go back to their pool, where the user's code has them closed or leaves them unread."""

import ast
from functools import partial

from tlslab.analysis.findings.connections import Connections
from tlslab.fixes.edits import known_pools
from tlslab.fixes.edits.faulty_run import FaultyRun, package_of
from tlslab.fixes.edits.offers import Candidates, Drafts, offer
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.source import arguments, names
from tlslab.fixes.source.source_file import SourceFile
from tlslab.results.model import Frame

ORDER = 7
_CLOSING = {"force_close": True, "max_keepalive_connections": 0, "keepalive_expiry": 0}
_SET_ON_PURPOSE = "If it was set for a server that drops idle connections, keep it"
_UNREAD = "An answer that is not read keeps its connection from the pool"


def propose(run: FaultyRun) -> Candidates:
    stacks = [finding.stack for finding in run.findings(Connections)]
    yield from _without_closing(run) if stacks else ()
    stacks += filter(known_pools.is_waited_at, [*run.result.hang_stacks, run.result.error_stack])
    for stack in stacks:
        for position in run.project.positions(stack)[:1]:
            attributes = position.source.find(ast.Attribute)
            if position.statement and not any(one.attr.startswith(("iter_", "raw")) for one in attributes):
                yield from _read_to_the_end(position.source, position.statement, stack)


def _without_closing(run: FaultyRun) -> Candidates:
    priority = Priority(Tier.LIKELY, 3)
    for source in run.project.sources.values():
        for keyword in source.find(ast.keyword):
            if keyword.arg in _CLOSING and _value(keyword.value) == _CLOSING[keyword.arg]:
                name = f"drop {source.of(keyword)} at {source.place(keyword)}"
                yield from offer(name, priority, partial(_drop, source, keyword), _SET_ON_PURPOSE)
        for value in source.find(ast.Constant):
            if _value(value) == "close" and _value(_key(source, value)) == "connection":
                name = f"keep the connection alive at {source.place(value)}"
                yield from offer(name, priority, partial(_keep_alive, source, value), _SET_ON_PURPOSE)


def _read_to_the_end(source: SourceFile, statement: ast.stmt, stack: list[Frame]) -> Candidates:
    """Have the answer read, since only then does its connection go back to the pool."""
    priority = Priority(Tier.PLAUSIBLE, 4)
    for keyword in source.find(ast.keyword, statement):
        if (keyword.arg, _value(keyword.value)) in (("stream", True), ("preload_content", False)):
            name = f"drop {source.of(keyword)} at {source.place(keyword)}"
            yield from offer(name, priority, partial(_drop, source, keyword), note=_UNREAD)
    value = getattr(statement, "value", None)
    if isinstance(value, ast.Await) and "aiohttp" in map(package_of, stack):
        name = f"read the answer at {source.place(value)}"
        yield from offer(name, priority, partial(_read, source, value), note=_UNREAD)


def _read(source: SourceFile, request: ast.Await, drafts: Drafts) -> None:
    statement, draft = source.statement(request), drafts[source]
    if target := names.target_of(source, request):
        draft.insert_after(statement, f"await {source.of(target)}.read()")
    elif isinstance(statement, ast.Expr):
        draft.replace(request, f"await ({source.of(request)}).read()")


def _value(node: ast.AST | None) -> object:
    value = node.value if isinstance(node, ast.Constant) else None
    return value.strip().lower() if isinstance(value, str) else value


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
