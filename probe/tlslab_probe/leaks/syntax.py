"""The syntax trees of source files, and what encloses a node."""

import ast

from tlslab_probe import frames
from tlslab_probe.type_names import Any  # noqa: F401

FUNCTIONS = ("FunctionDef", "AsyncFunctionDef")
LOOPS = ("While", "For", "AsyncFor")

_trees = {}  # type: dict[str, list[Any]]


def kind_of(node):
    # type: (Any) -> str
    return type(node).__name__


def nodes(path):
    # type: (str) -> list[Any]
    """Return a file's nodes, each with its `parent`."""
    if path not in _trees:
        try:
            tree = ast.parse(b"\n".join(frames.source(path)) + b"\n")  # type: Any
        except Exception:
            tree = ast.parse("")
        tree.parent, _trees[path] = None, list(ast.walk(tree))
        for node in _trees[path]:
            for child in ast.iter_child_nodes(node):
                if "lineno" in child._attributes or child._fields:  # the others are shared by all trees
                    child.parent = node  # type: ignore[attr-defined]
    return _trees[path]


def forget():
    # type: () -> None
    _trees.clear()


def around(node):
    # type: (Any) -> list[Any]
    """Return the nodes that enclose one, the innermost first, as far as its function."""
    found = []  # type: list[Any]
    while node.parent.parent is not None and not (found and kind_of(node) in FUNCTIONS):
        node = node.parent
        found.append(node)
    return found


def scope(node):
    # type: (Any) -> Any
    """Return a node's function, or else its statement at the top of the module."""
    return ([node] + around(node))[-1]


def name_of(node):
    # type: (Any) -> Any
    return getattr(node, "attr", None) or getattr(node, "id", None)


def mentions(path, name):
    # type: (str, str) -> list[Any]
    if not any(name.encode("utf-8") in line for line in frames.source(path)):
        return []
    return [node for node in nodes(path) if name_of(node) == name]


def text_of(node):
    # type: (Any) -> str
    """Return a string literal's text, and "" for any other node."""
    value = vars(node).get("s", vars(node).get("value"))
    return value if isinstance(value, str) else ""


def around_line(path, line):
    # type: (str, int) -> list[Any]
    """Return the nodes that enclose a line, the outermost first, from its function on."""
    here = [around(node) for node in nodes(path) if getattr(node, "lineno", None) == line]
    return max(here or [[]], key=len)[::-1]


def is_in_a_loop(path, line):
    # type: (str, int) -> bool
    here = [node for node in nodes(path) if getattr(node, "lineno", None) == line]
    return any(kind_of(outer) in LOOPS for node in here for outer in around(node))
