"""Recognises the user's own locks and semaphores, which no edit removes, bypasses or widens."""

import ast
import re

from tlslab.fixes.candidate import Candidate, FaultContext
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.source import names
from tlslab.fixes.source.codebase import Codebase, Position
from tlslab.fixes.source.source_file import Function, SourceFile, With
from tlslab.results.model import Finding

_CLASS = re.compile(r"(Lock|Semaphore|Condition|Limiter|Mutex|Queue|allocate_lock)$")
_VARIABLE = re.compile(r"(^|_)(r?lock|mutex|sem|semaphore)$|[a-z]Lock$", re.IGNORECASE)


def is_lock_class(name: str) -> bool:
    return bool(_CLASS.search(name))


def is_lock(project: Codebase, source: SourceFile, node: ast.expr) -> bool:
    """Judged by what made the object, or by its name where that is not in the user's files."""
    made = [
        project.callee(*site) or names.last_name(site.node.func) for site in project.origins(source, node)
    ]
    return any(map(is_lock_class, made)) if made else bool(_VARIABLE.search(names.last_name(node)))


def refusal(project: Codebase, finding: Finding) -> Candidate | None:
    """Names the user's lock at which a finding's units waited, and says why it stays."""
    for position in project.positions(finding.stack)[:1]:
        if lock := taken_at(project, position):
            source = position.source
            made = "".join(f", made at {site}," for site in project.origins(source, lock)[:1])
            reason = (
                f"`{source.of(lock)}`{made} is your own lock or semaphore. It may guard shared state or "
                "keep to a rate limit, which no run can show, so only you can say whether it may go"
            )
            return Candidate(
                f"change `{source.of(lock)}` at {source.place(lock)}", (), promise=0.9, refused=reason
            )
    return None


def queues_only_at_own_locks(context: FaultContext) -> bool:
    run = FaultyRun(context)
    return run.only_queues and all(refusal(run.project, queue) for queue in run.findings("queueing"))


def taken_at(project: Codebase, position: Position) -> ast.expr | None:
    """The lock that the frame's own line acquires."""
    source = position.source
    wanted = [
        item.context_expr
        for node in source.find(ast.stmt)
        if isinstance(node, With) and node.lineno <= position.line <= node.items[-1].context_expr.lineno
        for item in node.items
    ]
    wanted += [
        call.func.value
        for call in source.find(ast.Call)
        if isinstance(call.func, ast.Attribute)
        and call.func.attr == "acquire"
        and call.lineno == position.line
    ]
    return next((node for node in wanted if is_lock(project, source, node)), None)


def held_around(project: Codebase, source: SourceFile, node: ast.AST) -> ast.expr | None:
    """A lock that the function holds at the node, and that was not taken with `await`."""
    held: list[ast.expr] = []
    for outer in source.ancestors(node):
        if isinstance(outer, ast.With):
            held += [
                item.context_expr
                for item in outer.items
                if source.end(item.context_expr) < source.start(node)
            ]
        elif isinstance(outer, Function | ast.Module):
            earlier = [call for call in source.find(ast.Call, outer) if source.end(call) < source.start(node)]
            balance: dict[str, ast.expr] = {}
            for call in earlier:
                if isinstance(call.func, ast.Attribute) and isinstance(source.parent(call), ast.Expr):
                    if call.func.attr == "acquire":
                        balance[source.of(call.func.value)] = call.func.value
                    elif call.func.attr == "release":
                        balance.pop(source.of(call.func.value), None)
            held += balance.values()
            break
    return next((lock for lock in held if is_lock(project, source, lock)), None)
