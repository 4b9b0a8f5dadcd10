"""Recognises the user's own locks and semaphores, which no edit removes, bypasses or widens."""

import ast
import re

from tlslab.fixes.candidate import Candidate
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.source import callees, names
from tlslab.fixes.source.codebase import Codebase, Position
from tlslab.fixes.source.lock_classes import LOCKS
from tlslab.fixes.source.source_file import Function, SourceFile, With
from tlslab.results.model import Finding

_CLASSES = (*LOCKS, "Limiter", "Queue")
_VARIABLE = re.compile(r"(^|_)(r?lock|mutex|sem|semaphore)$|[a-z]Lock$", re.IGNORECASE)


def _is_lock(project: Codebase, source: SourceFile, node: ast.expr) -> bool:
    """Judge an object by what made it, or by its name where that is not in the user's files."""
    made = callees.maker_names(project, source, node)
    return (
        any(name.endswith(_CLASSES) for name in made)
        if made
        else bool(_VARIABLE.search(names.last_name(node)))
    )


def refusal(project: Codebase, finding: Finding) -> Candidate | None:
    """Name the user's lock at which a finding's units waited, and say why it stays."""
    for position in project.positions(finding.stack)[:1]:
        if lock := _taken_at(project, position):
            source = position.source
            made = "".join(f", made at {site}," for site in project.origins(source, lock)[:1])
            reason = (
                f"`{source.of(lock)}`{made} is your own lock or semaphore. It may guard shared state or "
                "keep to a rate limit, which no run can show, so only you can say whether it may go"
            )
            return Candidate(f"change {source.cite(lock)}", (), Priority(Tier.LIKELY, 1), refused=reason)
    return None


def _taken_at(project: Codebase, position: Position) -> ast.expr | None:
    """Return the lock that the frame's own line acquires."""
    source, line = position.source, position.line
    withs = [node for node in source.find(ast.stmt) if isinstance(node, With)]
    on_line = (node for node in withs if node.lineno <= line <= node.items[-1].context_expr.lineno)
    wanted = [item.context_expr for node in on_line for item in node.items]
    methods = (call.func for call in source.find(ast.Call) if call.lineno == line)
    wanted += [one.value for one in methods if isinstance(one, ast.Attribute) and one.attr == "acquire"]
    return next((node for node in wanted if _is_lock(project, source, node)), None)


def held_around(project: Codebase, source: SourceFile, node: ast.AST) -> ast.expr | None:
    """Return a lock that the function holds at the node, and that was not taken with `await`."""
    held: list[ast.expr] = []
    for outer in source.ancestors(node):
        if isinstance(outer, ast.With):
            entered = (item.context_expr for item in outer.items)
            held += [one for one in entered if source.end(one) < source.start(node)]
        elif isinstance(outer, Function | ast.Module):
            held += _unreleased(source, outer, source.start(node))
            break
    return next((lock for lock in held if _is_lock(project, source, lock)), None)


def _unreleased(source: SourceFile, scope: ast.AST, offset: int) -> list[ast.expr]:
    acquired: dict[str, ast.expr] = {}
    for statement in source.find(ast.Expr, scope):
        match statement.value:
            case ast.Call(func=ast.Attribute(value=lock, attr=method)) if source.end(statement) < offset:
                if method == "acquire":
                    acquired[source.of(lock)] = lock
                elif method == "release":
                    acquired.pop(source.of(lock), None)
    return list(acquired.values())
