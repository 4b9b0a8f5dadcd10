"""Traces a value back to where it was made, and tells how long it is kept on the way."""

import ast
from collections.abc import Iterator
from enum import IntEnum
from functools import lru_cache

from tlslab.fixes.source import callees, names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.source_file import Comprehension, Function, Loop, SourceFile, results

_TAKES_OUT = ("get", "setdefault", "pop", "get_nowait")
_PUTS_IN = ("setdefault", "set", "put", "put_nowait", "append")
_ENTERS = ("enter_context", "enter_async_context", "closing")
_MOST_STEPS = 200


class Lifetime(IntEnum):
    CALL = 0
    """It is made for this one use of the code."""
    CALLER = 1
    """It is made outside a loop, or handed to several calls."""
    INSTANCE = 2
    PROCESS = 3


_Step = tuple[Located[ast.expr], Lifetime]


def makers(project: Codebase, source: SourceFile, expression: ast.expr) -> dict[Located[ast.expr], Lifetime]:
    """Return the calls and dictionaries that may have made the value, each with its longest lifetime."""
    found: dict[Located[ast.expr], Lifetime] = {}
    reached = [(Located(source, expression), Lifetime.CALL)]
    for site, lifetime in reached:
        steps = [(value, max(lifetime, kept)) for value, kept in _steps(project, *site)]
        if not steps and isinstance(site.node, ast.Call | ast.Dict):
            found[site] = max(lifetime, found.get(site, lifetime))
        if len(reached) < _MOST_STEPS:
            reached += [step for step in dict.fromkeys(steps) if step not in reached]
    return found


def cache_of(function: Function) -> ast.expr | None:
    """Return the decorator that keeps the function's results. Each library has its own, named alike."""
    for decorator in function.decorator_list:
        name = names.last_name(decorator.func if isinstance(decorator, ast.Call) else decorator).lower()
        if any(word in name for word in ("cache", "memo", "singleton", "lazy", "reify")):
            return decorator
    return None


@lru_cache(maxsize=20_000)
def _steps(project: Codebase, source: SourceFile, node: ast.expr) -> list[_Step]:
    """Return the expressions that the node has its value from directly."""
    return [] if names.last_name(node) in ("self", "cls") else list(_values(project, source, node))


def _values(project: Codebase, source: SourceFile, node: ast.expr) -> Iterator[_Step]:
    match node:
        case ast.Await(value=value) | ast.NamedExpr(value=value):
            yield Located(source, value), Lifetime.CALL
        case ast.IfExp(body=first, orelse=second) | ast.BoolOp(values=[first, *_, second]):
            yield from ((Located(source, one), Lifetime.CALL) for one in (first, second))
        case ast.Subscript(value=container):
            yield from _stored_in(project, source, container)
        case ast.Call():
            yield from _of_a_call(project, source, node)
        case ast.Name() | ast.Attribute():
            for binder in callees.binders(project, source, node):
                yield from _bound_by(project, Located(source, node), binder)


def _of_a_call(project: Codebase, source: SourceFile, call: ast.Call) -> Iterator[_Step]:
    name = names.last_name(call.func)
    if name in _ENTERS and call.args:
        yield Located(source, call.args[0]), Lifetime.CALL
    if name in _TAKES_OUT and isinstance(call.func, ast.Attribute):
        yield from _stored_in(project, source, call.func.value)
    for function in callees.own_functions(project, source, call.func):
        yield from _results(*function)


def _results(source: SourceFile, function: Function) -> Iterator[_Step]:
    lifetime = Lifetime.PROCESS if cache_of(function) else Lifetime.CALL
    return ((Located(source, value), lifetime) for value in results(function))


def _stored_in(project: Codebase, source: SourceFile, container: ast.expr) -> Iterator[_Step]:
    for binder in project.binders(source, container)[:1]:
        lifetime = _kept_by(Located(source, container), binder)
        for file, reference in project.references(*binder) if not isinstance(binder.node, ast.alias) else []:
            outer = file.parent(reference)
            if isinstance(outer, ast.Subscript) and (value := names.assigned(file, outer)):
                yield Located(file, value), lifetime
            elif (
                outer
                and names.last_name(outer) in _PUTS_IN
                and isinstance(call := file.parent(outer), ast.Call)
            ):
                yield from ((Located(file, one), lifetime) for one in call.args[-1:])


def _bound_by(project: Codebase, use: Located[ast.expr], binder: Located[ast.AST]) -> Iterator[_Step]:
    source, node = binder
    if isinstance(node, ast.arg):
        given, kept = project.values(*use), _kept_by(use, binder)
        yield from ((value, max(kept, _kept_as_argument(value, given))) for value in given)
    elif isinstance(node, Function):
        yield from _results(source, node) if node.decorator_list else ()  # a property
    elif value := names.assigned(source, node):
        yield Located(source, value), _kept_by(use, binder)


def _kept_as_argument(value: Located[ast.expr], all_given: list[Located[ast.expr]]) -> Lifetime:
    source, node = value
    outer = source.parent(node)
    if isinstance(outer, ast.arguments):  # a default
        return Lifetime.PROCESS
    here = [
        one
        for one in all_given
        if one.source is source and source.function(one.node) is source.function(node)
    ]
    is_given_again = names.is_read(node) and [source.of(one.node) for one in here].count(source.of(node)) > 1
    is_bound = isinstance(outer, ast.Call) and names.last_name(outer.func) == "partial"
    return Lifetime.CALLER if is_given_again or is_bound else Lifetime.CALL


def _kept_by(use: Located[ast.expr], binder: Located[ast.AST]) -> Lifetime:
    source, node = binder
    if isinstance(node, ast.Attribute):
        return Lifetime.INSTANCE if names.last_name(names.root(node)) == "self" else Lifetime.PROCESS
    home = names.scope(source, node)
    is_global = node in names.bindings(source, names.bound_name(node) or "", source.tree)
    if use.source is not source or isinstance(home, ast.ClassDef):
        return Lifetime.PROCESS
    if is_global and (source.function(use.node) or source.function(node)):
        return Lifetime.PROCESS
    return Lifetime.CALLER if _is_repeated(source, use.node, node) else Lifetime.CALL


def _is_repeated(source: SourceFile, use: ast.AST, binder: ast.AST) -> bool:
    """Check whether the use may run several times for each time that the binder does."""
    for outer in source.ancestors(use):
        if source.within(binder, outer):
            return False
        if isinstance(outer, Loop | Comprehension):
            return not source.within(use, getattr(outer, "iter", binder))
        if isinstance(outer, Function):
            uses = [one for one in names.uses(source, outer) if not source.within(one, outer)]
            return len(uses) != 1 or _is_repeated(source, uses[0], binder)
        if isinstance(outer, ast.Call) and "map" in names.last_name(outer.func):
            return any(source.within(use, function) for function in outer.args[:1])
    return False
