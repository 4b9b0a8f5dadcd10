"""Tells whether an expression names a function of the user's or something of a library's."""

import ast

from tlslab.fixes.source import names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.source_file import Function, SourceFile


def own_functions(project: Codebase, source: SourceFile, node: ast.AST) -> list[Located[Function]]:
    """Return the user's functions that the node may name. A library's method is none, whatever its name."""
    found = [Located(file, one) for file, one in project.binders(source, node) if isinstance(one, Function)]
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


def root(node: ast.expr) -> ast.expr:
    """Return `a` for `a.b[c].d`."""
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node
