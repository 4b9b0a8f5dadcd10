"""Tells which of a caller's values an expression in a function depends on."""

import ast
from collections.abc import Iterator, Sequence

from tlslab.fixes.source import callees, names
from tlslab.fixes.source.codebase import Codebase
from tlslab.fixes.source.source_file import SourceFile

# What they hold depends on the request, the task or the thread.
_PER_CALLER = ("contextvars.ContextVar", "threading.local", "asgiref.local.Local", "gevent.local.local")
_OF_THE_REQUEST = ("flask", "quart", "bottle", "flask_login", "cherrypy")
_REQUEST_OBJECTS = ("request", "g", "session", "current_user")


def on_caller(project: Codebase, source: SourceFile, nodes: Sequence[ast.AST]) -> set[str]:
    """Return all that the nodes read which may differ by caller."""
    return on_parameters(project, source, nodes) | on_surroundings(project, source, nodes)


def on_parameters(project: Codebase, source: SourceFile, nodes: Sequence[ast.AST]) -> set[str]:
    """Return the parameters that the nodes read, with their attributes, but those that never vary."""
    found = set()
    for name in _read_through_variables(source, nodes):
        is_parameter = any(isinstance(binder, ast.arg) for binder in names.resolve(source, name))
        if is_parameter and not _is_always_the_same(project, source, name):
            found.add(_path(source, name))
    return found


def on_surroundings(project: Codebase, source: SourceFile, nodes: Sequence[ast.AST]) -> set[str]:
    """Return what the nodes read, here or in the user's functions that they name, that differs by caller."""
    found, todo = set(), [(source, list(nodes))]
    seen: set[ast.AST] = set()
    for file, parts in todo:
        for name in _read_through_variables(file, parts):
            found |= {_path(file, name)} if _differs_by_caller(project, file, name) else set()
        for node in (one for part in parts for one in file.find(ast.expr, part) if names.is_read(one)):
            functions = [one for one in callees.own_functions(project, file, node) if one.node not in seen]
            seen.update(one.node for one in functions)
            todo += [(other, [*function.body]) for other, function in functions]
    return found


def _read_through_variables(source: SourceFile, nodes: Sequence[ast.AST]) -> Iterator[ast.Name]:
    """Yield the names that the nodes read, and those that set up the local variables among them."""
    parts = list(nodes)
    for part in parts:
        for name in filter(names.is_read, source.find(ast.Name, part)):
            yield name
            for binder in names.resolve(source, name):
                if isinstance(binder, ast.Name) and _is_local(source, binder):
                    parts += [one for one in sources_of(source, binder) if one not in parts]


def _is_local(source: SourceFile, binder: ast.Name) -> bool:
    return binder not in names.bindings(source, binder.id, source.tree)


def sources_of(source: SourceFile, binder: ast.Name) -> Iterator[ast.AST]:
    """Yield the value that a variable is given, and the statements in its function that change that."""
    statement = source.statement(binder)
    if value := names.assigned(source, binder) or getattr(
        statement, "value", getattr(statement, "iter", None)
    ):
        yield value
    for use in names.uses(source, binder):
        step = source.statement(use)
        if source.function(use) is source.function(binder) and _changes(step, use):
            yield step


def _changes(step: ast.stmt, use: ast.Name) -> bool:
    match step:
        case ast.Assign(targets=[target, *_]) | ast.Expr(value=ast.Call(func=target)):
            return target is not use and names.root(target) is use
    return False


def _path(source: SourceFile, name: ast.Name) -> str:
    """Return `user.token` for the `user` in `user.token.strip()`."""
    node: ast.AST = name
    while isinstance(outer := source.parent(node), ast.Attribute | ast.Subscript) and outer.value is node:
        if names.call_of(source, outer) or isinstance(outer, ast.Subscript):
            break
        node = outer
    return "".join(source.of(node).split())


def _is_always_the_same(project: Codebase, source: SourceFile, parameter: ast.Name) -> bool:
    function = source.function(parameter)
    if not function or isinstance(source.parent(function), ast.ClassDef):
        return False
    uses, given = project.references(source, function), project.values(source, parameter)
    is_only_called = all(names.call_of(*use) for use in uses)
    if not is_only_called or len({ast.dump(one.node) for one in given}) != 1:
        return False
    file, value = given[0]
    binders = names.needed_by(file, value)
    is_fixed = all(
        isinstance(file.parent(one), ast.Assign) and file.statement(one) in file.body for one in binders
    )
    return len(given) >= len(uses) and is_fixed and not file.find(ast.Call, value)


def _differs_by_caller(project: Codebase, source: SourceFile, name: ast.Name) -> bool:
    outer = source.parent(name)
    node = outer if isinstance(outer, ast.Attribute) and names.qualified(source, name) else name
    parts = names.qualified(source, node).split(".")
    if parts[0] in _OF_THE_REQUEST and parts[1:2] and parts[1] in _REQUEST_OBJECTS:
        return True
    return any(made in _PER_CALLER for one in (name, node) for made in project.origin_names(source, one))
