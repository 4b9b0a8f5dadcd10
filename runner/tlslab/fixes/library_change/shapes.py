"""Reads what a statement does and which names it has, apart from its comments, annotations and layout."""

import ast
import re
from collections.abc import Hashable, Iterable, Iterator

from tlslab.fixes.source.source_file import Function, SourceFile

Definition = Function | ast.ClassDef

_IGNORED = frozenset({"annotation", "returns", "type_comment", "type_params", "ctx"})
_LITERAL = re.compile(r"""(?s)#[^\n]*|(\w*)('''|\"\"\"|'|")((?:\\.|[^\\])*?)\2""")


def is_inert(node: object) -> bool:
    """Check for a docstring, `pass` or `...`."""
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))


def shape(source: SourceFile, node: object) -> Hashable:
    """Return a value that is equal for two nodes that differ only in what does not run."""
    if isinstance(node, list):
        return tuple(shape(source, one) for one in node if not is_inert(one))
    if not isinstance(node, ast.AST):
        return node
    if isinstance(node, ast.Constant | ast.List):  # an f-string is parsed as a list
        text = source.of(node)
        if not text.startswith("["):
            return _literal(text)
    if isinstance(node, ast.AnnAssign):
        return "Assign", shape(source, [node.target]), shape(source, node.value)
    fields = (value for name, value in ast.iter_fields(node) if name not in _IGNORED)
    return type(node).__name__, *(shape(source, value) for value in fields)


def _literal(text: str) -> Hashable:
    """Return a constant without its choice of quotes, and with adjacent strings joined."""
    parts = [found for found in _LITERAL.finditer(text) if found[2]]
    if not parts:
        return text.lower()
    prefixes = frozenset("".join(part[1] for part in parts).lower()) - {"u"}
    return prefixes, "".join(part[3] for part in parts).replace("\\'", "'").replace('\\"', '"')


def header_nodes(node: Definition) -> list[ast.AST]:
    """Return the decorators of a definition, with its parameters or its bases."""
    return [child for child in ast.iter_child_nodes(node) if not isinstance(child, ast.stmt)]


def header_shape(source: SourceFile, node: Definition) -> Hashable:
    return shape(source, [one for one in header_nodes(node) if one is not getattr(node, "returns", None)])


def blocks(source: SourceFile, node: ast.AST) -> list[list[ast.stmt]]:
    """Return the bodies of a statement's clauses, in the order of the text."""
    clauses = [node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())]
    found = [getattr(clause, "body", []) for clause in clauses]
    otherwise = getattr(node, "orelse", [])
    is_elif = otherwise and source.code.startswith("elif", source.start(otherwise[0]))
    found += blocks(source, otherwise[0]) if is_elif else [otherwise]
    return [block for block in (*found, getattr(node, "finalbody", [])) if block]


def clause_text(source: SourceFile, node: ast.stmt) -> str:
    """Return the lines that open a compound statement's clauses, without comments and spaces."""
    inner = {line for block in blocks(source, node) for one in block for line in source.lines(one)}
    lines = (source.line(line).strip() for line in source.lines(node) if line not in inner)
    return "".join("".join(line.split()) for line in lines if not line.startswith("#"))


def bound_names(node: ast.AST) -> Iterator[str]:
    """Yield the names that a statement binds in its own scope."""
    if isinstance(node, Definition):
        yield node.name
    elif isinstance(node, ast.alias):
        yield node.asname or node.name.partition(".")[0]
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    elif not isinstance(node, ast.comprehension):
        for child in ast.iter_child_nodes(node):
            yield from bound_names(child)


def walk(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    return (inner for node in nodes for inner in ast.walk(node))
