"""Follows which locks a task holds."""

import ast
from dataclasses import replace

from tlslab.fixes.source import arguments, names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.lock_classes import LOCKS
from tlslab.fixes.source.source_file import SourceFile
from tlslab.fixes.state import calls
from tlslab.fixes.state.steps import HeldLock, Scope


def holding(project: Codebase, site: Located[ast.expr], entry: int, scope: Scope) -> Scope:
    """Return the scope once an object is entered. It differs only if that is a lock."""
    made = _makers(project, site)
    if not made:
        return scope
    is_exclusive = all(_lets_one_in(name, call) for name, call in made)
    return replace(scope, locks=(*scope.locks, HeldLock(site, entry, is_exclusive)))


def after(project: Codebase, source: SourceFile, statement: ast.stmt, scope: Scope) -> Scope:
    """Return the scope after a statement, which may acquire or release a lock."""
    value = statement.value if isinstance(statement, ast.Expr) else None
    match value.value if isinstance(value, ast.Await) else value:
        case ast.Call(func=ast.Attribute(value=lock, attr="acquire")):
            return holding(project, Located(source, lock), -statement.lineno, scope)
        case ast.Call(func=ast.Attribute(value=lock, attr="release")):
            kept = (one for one in scope.locks if one.site.source.of(one.site.node) != source.of(lock))
            return replace(scope, locks=tuple(kept))
    return scope


def _makers(project: Codebase, site: Located[ast.expr]) -> list[tuple[str, ast.Call | None]]:
    """Return each class of lock that the object may be of, with the call that made it if that is known."""
    source, node = site
    found: list[tuple[str, ast.Call | None]] = []
    if isinstance(node, ast.Subscript):  # one lock for each key
        for other, call in calls.origins(project, source, node.value):
            found += [(names.qualified(other, factory), None) for factory in call.args[:1]]
    for other, call in calls.origins(project, source, node):
        is_own = other.function(call) is source.function(node) and isinstance(node, ast.Name | ast.Call)
        if names.last_name(call.func) == "setdefault" and isinstance(default := call.args[-1], ast.Call):
            found.append((project.callee(other, default), default))
        elif not is_own:
            found.append((project.callee(other, call), call))
    return [(name, call) for name, call in found if name.endswith(LOCKS)]


def _lets_one_in(name: str, call: ast.Call | None) -> bool:
    given = arguments.values(call) if call and name.endswith("Semaphore") else []
    return all(isinstance(value, ast.Constant) and value.value == 1 for value in given[:1])
