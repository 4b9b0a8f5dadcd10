"""Tells whether an expression names a function of the user's or something of a library's."""

import ast
from functools import lru_cache

from tlslab.fixes.source import names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.source_file import Function, SourceFile

_MOST_IMPORTS = 5


def binders(project: Codebase, source: SourceFile, node: ast.AST) -> list[Located[ast.AST]]:
    """Return what binds a name or an attribute, also where a package only hands it on from a module."""
    found = project.binders(source, node)
    for _ in range(_MOST_IMPORTS):
        found = [origin for binder in found for origin in imported_from(project, binder) or [binder]]
    return found


def imported_from(project: Codebase, binder: Located[ast.AST]) -> list[Located[ast.AST]]:
    """Return what binds, in another file of the user's, the name that an import brings in."""
    if not isinstance(binder.node, ast.alias):
        return []
    module, _, member = names.imported(binder.source, binder.node).rpartition(".")
    home = project.module(module, binder.source) if module else None
    return [Located(home, one) for one in names.bindings(home, member, home.tree)] if home else []


def own_classes(project: Codebase, source: SourceFile, node: ast.AST) -> list[Located[ast.ClassDef]]:
    """Return the user's classes that the node may make an instance of."""
    found = binders(project, source, node.func) if isinstance(node, ast.Call) else []
    return [Located(file, one) for file, one in found if isinstance(one, ast.ClassDef)]


@lru_cache(maxsize=20_000)
def own_functions(project: Codebase, source: SourceFile, node: ast.AST) -> list[Located[Function]]:
    """Return the user's functions that the node may name. A library's method is none, whatever its name."""
    found = [Located(file, one) for file, one in binders(project, source, node) if isinstance(one, Function)]
    if found and isinstance(node, ast.Attribute):
        makers = project.origins(source, node.value)
        if makers and all(library_name(project, file, call.func) for file, call in makers):
            return []
    return found


def library_name(project: Codebase, source: SourceFile, node: ast.AST) -> str:
    """Return the dotted name of something that is imported from outside the project, or ""."""
    dotted = names.qualified(source, node)
    parts = dotted.split(".")
    is_own = any(project.module(".".join(parts[:count]), source) for count in range(1, len(parts) + 1))
    return "" if not parts[0] or is_own else dotted


def library_names(project: Codebase, source: SourceFile, node: ast.expr) -> list[str]:
    """Return the `library_name` of the expression, and of each thing that may have made its value."""
    makers = (Located(file, call.func) for file, call in project.origins(source, node))
    return [library_name(project, *one) for one in (Located(source, node), *makers)]


def maker_names(project: Codebase, source: SourceFile, node: ast.expr) -> list[str]:
    """Return the name of each thing that may have made the value: dotted if imported, else bare."""
    return [project.callee(*one) or names.last_name(one.node.func) for one in project.origins(source, node)]
