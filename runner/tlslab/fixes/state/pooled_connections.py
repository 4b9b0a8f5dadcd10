"""Recognises the taking and the return of a database connection that comes from a pool."""

import ast
import re
from collections.abc import Iterator

from tlslab.fixes.source import names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.source_file import Function, SourceFile
from tlslab.fixes.state import calls, tasks
from tlslab.fixes.state.effects import Effect
from tlslab.fixes.state.steps import DRAWN, HELD, Action

_LABEL = "the pool's connection"
_OF_A_POOL, _OF_A_SESSION = (HELD, "pooled", "connection"), (HELD, "pooled", "session")
RETURNED = Effect(Action.RELEASE, (HELD, "pooled"), _LABEL)

_POOL = re.compile(r"(sqlalchemy|sqlmodel)[\w.]*\.(create_engine|engine_from_config)|psycopg_pool\.Conn\w+")
_SESSION = re.compile(r"(sqlalchemy|sqlmodel)[\w.]*\.(Session|sessionmaker|scoped_session)")
_QUERIES = ("execute", "exec", "query", "get", "get_one", "scalar", "scalars", "refresh", "flush", "merge")


def of_method(
    project: Codebase, source: SourceFile, method: ast.Attribute, is_green: bool
) -> Iterator[Effect]:
    """Yield what a method takes or returns. A session keeps its connection from a query to its commit."""
    name, owner = method.attr, method.value
    if name == "close":
        yield RETURNED
    elif name in ("getconn", "putconn"):
        yield Effect(Action.TAKE if name == "getconn" else Action.RELEASE, (DRAWN,), _LABEL)
    elif is_green:  # a greenlet that waits for the pool lets the holders run
        return
    elif name in ("commit", "rollback"):
        yield Effect(Action.RELEASE, _OF_A_SESSION, _LABEL)
    elif name in ("connect", "raw_connection", "connection") and _is_a_pool(project, source, owner):
        yield Effect(Action.TAKE, _OF_A_POOL, _LABEL)
    elif name in _QUERIES and is_a_session(project, source, owner) and not _was_held(project, source, owner):
        yield Effect(Action.TAKE, _OF_A_SESSION, _LABEL)


def _is_a_pool(project: Codebase, source: SourceFile, node: ast.expr) -> bool:
    return any(
        _POOL.fullmatch(project.callee(other, call)) and "NullPool" not in other.of(call)
        for other, call in calls.origins(project, source, node)
    )


def is_a_session(project: Codebase, source: SourceFile, node: ast.expr) -> bool:
    values = [Located(source, node)]
    for function, parameter in _parameters(source, node):
        if parameter.annotation and _SESSION.fullmatch(names.qualified(source, parameter.annotation)):
            return True
        values += [
            Located(other, given.value)
            for other, giver in _givers(project, source, function, parameter)
            for given in ast.walk(giver)
            if isinstance(given, ast.Yield | ast.Return) and given.value
        ]
    made = [site for value in values for site in calls.origins(project, *value)]
    makers = [project.callee(*site) for site in made]
    makers += [name for other, call in made for name in calls.origin_names(project, other, call.func)]
    return any(map(_SESSION.fullmatch, makers))


def _was_held(project: Codebase, source: SourceFile, session: ast.expr) -> bool:
    """Check for one that a dependency uses in its thread. Others could run from there to the handler."""
    for function, parameter in _parameters(source, session):
        givers = set(_givers(project, source, function, parameter))
        if givers and isinstance(function, ast.FunctionDef):
            return True
        for other in calls.dependencies(project, source, function.args):
            if isinstance(other.node, ast.FunctionDef) and givers & set(calls.dependencies(project, *other)):
                return True
    return False


def _parameters(source: SourceFile, node: ast.expr) -> Iterator[tuple[Function, ast.arg]]:
    for binder in names.resolve(source, node) if isinstance(node, ast.Name) else []:
        if isinstance(binder, ast.arg) and isinstance(function := names.scope(source, binder), Function):
            yield function, binder


def _givers(project: Codebase, source: SourceFile, function: Function, given: ast.arg) -> list[calls.Defined]:
    parts = filter(None, (given, tasks.default_of(function, given)))
    return [one for part in parts for one in calls.dependencies(project, source, part)]
