"""Finds the statements that a change removes and adds. One that only moves is neither."""

import ast
from collections.abc import Sequence
from functools import lru_cache

from tlslab.fixes.source import counterparts
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.source_file import SourceFile

Statement = Located[ast.stmt]
_BLOCKS = ("body", "orelse", "finalbody")


def statements(project: Codebase, files: Sequence[str]) -> list[Statement]:
    return [Located(source, node) for source in project.named(files) for node in source.find(ast.stmt)]


def only_in(project: Codebase, other: Codebase, files: Sequence[str]) -> list[Statement]:
    """Return the statements that the other side lacks. Of equal ones, those in the same place pair first."""
    return counterparts.unmatched(
        statements(project, files),
        statements(other, files),
        lambda one: (counterparts.scope_name(*one), _place(*one), shape(*one)),
        lambda one: (counterparts.scope_name(*one), shape(*one)),
        lambda one: shape(*one),
    )


def parts(statement: ast.AST) -> list[ast.AST]:
    """Return what a statement holds, without the statements in its blocks."""
    found: list[ast.AST] = []
    for child in ast.iter_child_nodes(statement):
        if isinstance(child, ast.ExceptHandler | ast.match_case):
            found += parts(child)
        elif not isinstance(child, ast.stmt):
            found.append(child)
    return found


@lru_cache(maxsize=50_000)
def shape(source: SourceFile, statement: ast.stmt) -> tuple[str, ...]:
    """Return the statement's own words, whatever their layout, and with or without `async` and `await`."""
    kind = type(statement).__name__.removeprefix("Async")
    return kind, getattr(statement, "name", ""), *(w for one in parts(statement) for w in words(source, one))


def words(source: SourceFile, node: ast.AST, blanks: Sequence[str] = ()) -> list[str]:
    """Return a word for each node, and an empty one for an expression whose text is among the blanks."""
    if isinstance(node, ast.Await):
        return words(source, node.value, blanks)
    if blanks and isinstance(node, ast.Name | ast.Attribute) and source.of(node) in blanks:
        return [""]
    own = [repr(value) for _, value in ast.iter_fields(node) if isinstance(value, str | int | float)]
    is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
    if is_text or (isinstance(node, ast.List) and source.of(node)[:1] != "["):  # which the tree has masked
        own = ["".join(source.of(node).replace("'", '"').split())]
    inner = (word for child in ast.iter_child_nodes(node) for word in words(source, child, blanks))
    return [" ".join([type(node).__name__, *own]), *inner]


def _place(source: SourceFile, statement: ast.stmt) -> tuple[object, ...]:
    outer = source.parent(statement)
    block = next((name for name in _BLOCKS if statement in getattr(outer, name, ())), "")
    return block, shape(source, outer) if isinstance(outer, ast.stmt) else type(outer)
