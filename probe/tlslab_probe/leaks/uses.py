"""Reads from the source what is done with a container: where it is added to, and if it is read or trimmed."""

import ast
import re

from tlslab_probe import frames
from tlslab_probe.type_names import Any  # noqa: F401

_ADDS = re.compile(r"^(append(left)?|add|extend|insert|update|setdefault|put(_nowait)?|write|(heap)?push)$")
_REMOVES = re.compile(r"^((heap)?pop(left|item)?|remove|discard|clear)$")
_OF_A_LIMIT = re.compile(
    r"\blen\(|max|limit|capacity|expir|ttl|deadline|evict|purge|prune|trim|stale|\bage\b|%", re.I
)
_OF_A_LIBRARYS_LIMIT = re.compile(r"clean|sweep|timeout|_run_once")
_FUNCTIONS = ("FunctionDef", "AsyncFunctionDef")
_LOOPS = ("While", "For", "AsyncFor")

_trees = {}  # type: dict[str, list[Any]]


def _kind(node):
    # type: (Any) -> str
    return type(node).__name__


def _nodes(path):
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


def _around(node):
    # type: (Any) -> list[Any]
    """Return the nodes that enclose one, the innermost first, as far as its function."""
    found = []  # type: list[Any]
    while node.parent.parent is not None and not (found and _kind(node) in _FUNCTIONS):
        node = node.parent
        found.append(node)
    return found


def _scope(node):
    # type: (Any) -> Any
    """Return a node's function, or else its statement at the top of the module."""
    return ([node] + _around(node))[-1]


def _name_of(node):
    # type: (Any) -> Any
    return getattr(node, "attr", None) or getattr(node, "id", None)


def _mentions(path, name):
    # type: (str, str) -> list[Any]
    if not any(name.encode("utf-8") in line for line in frames.source(path)):
        return []
    return [node for node in _nodes(path) if _name_of(node) == name]


def _is_assigned(node):
    # type: (Any) -> bool
    return _kind(getattr(node, "ctx", None)) == "Store"


def _use_of_a_call(call, node):
    # type: (Any, Any) -> str
    """Classify a call that has the container as its object or as an argument."""
    name = _name_of(call.func) or ""
    is_its_method = getattr(call.func, "value", None) is node
    if is_its_method or name.startswith("heap"):
        if _ADDS.match(name) or _REMOVES.match(name):
            is_taken = _REMOVES.match(name) and _kind(call.parent) != "Expr" and not call.args
            return "add" if _ADDS.match(name) else "take" if is_taken else "remove"
        return "look-up" if name == "get" and call.args else "read"
    return "count" if name in ("len", "bool") else "read"


def _use(node):
    # type: (Any) -> str
    """Classify a mention of a container: add, remove, take, replace, look-up, count, read, or ""."""
    parent, kind = node.parent, _kind(node.parent)
    if _is_assigned(node):
        if kind == "AugAssign":
            return "add"
        again = [one for one in ast.walk(getattr(parent, "value", node)) if _name_of(one) == _name_of(node)]
        is_built_on = again and all(_use(one) == "read" for one in again if one is not node)
        return "extend" if kind == "Assign" and is_built_on else "replace"
    if kind == "Subscript" and parent.value is node:
        is_a_slice = _kind(parent.slice) == "Slice"
        if _kind(parent.ctx) != "Load":
            return "trim" if is_a_slice else "add" if _is_assigned(parent) else "remove"
        if _use(parent) == "add":
            return "add"
        if is_a_slice and _name_of(getattr(parent.parent, "targets", [None])[0]) == _name_of(node):
            return "trim"
        return "look-up" if any(_name_of(one) for one in ast.walk(parent.slice)) else ""
    if kind == "Attribute" and _kind(parent.parent) == "Call" and parent.parent.func is parent:
        return _use_of_a_call(parent.parent, node)
    if kind == "Call":
        return _use_of_a_call(parent, node)
    return "" if kind in ("Compare", "If", "While", "UnaryOp", "Assert") else "read"


def _is_for_a_limit(path, node, is_own):
    # type: (str, Any, bool) -> bool
    """Check whether the conditions around a removal, or its function's name, speak of a size or an age."""
    words = [frames.source_line(path, node.lineno)]
    for outer in _around(node):
        if _kind(outer) in _FUNCTIONS:
            words.append(outer.name)
        elif _kind(outer) in ("If",) + _LOOPS:
            words.append(frames.source_line(path, outer.lineno))
    said = " ".join(words)
    return bool(_OF_A_LIMIT.search(said) or (not is_own and _OF_A_LIBRARYS_LIMIT.search(said)))


class Uses(object):
    """What these files do with a name. With `function`, only the function of that name counts."""

    def __init__(self, paths, name, function=None):
        # type: (list[str], str, str | None) -> None
        self.name = name
        self._found = [(path, node, _use(node)) for path in paths for node in _mentions(path, name)]
        if function:
            self._found = [one for one in self._found if function in _functions_around(one[1])]

    def _of(self, *uses):
        # type: (*str) -> list[tuple[str, Any]]
        return [(path, node) for path, node, use in self._found if use in uses]

    def additions(self):
        # type: () -> list[tuple[str, int, str]]
        """Return the file, the line and the function of each addition. Those that are repeated come first."""
        found = sorted(self._of("add", "extend"), key=lambda one: (not _is_repeated(one[1]), one[1].lineno))
        return [(path, node.lineno, getattr(_scope(node), "name", "<module>")) for path, node in found]

    def is_trimmed(self, is_own):
        # type: (bool) -> bool
        removals = self._of("remove", "take", "replace")
        removals = [one for one in removals if getattr(_scope(one[1]), "name", "") != "__init__"]
        removals = [one for one in removals if _around(one[1])[1:]]  # not its first value
        return bool(self._of("trim")) or any(_is_for_a_limit(path, node, is_own) for path, node in removals)

    def is_counted(self):
        # type: () -> bool
        return bool(self._of("count"))

    def is_passed(self):
        # type: () -> bool
        return any(node in getattr(node.parent, "args", ()) for _, node in self._of("read"))

    def is_read(self):
        # type: () -> bool
        """Check whether the members are used later. A cache looks them up only where it stores them."""
        adding = [_scope(node) for _, node in self._of("add")]
        extending = [node.parent for _, node in self._of("extend")]
        reads = [node for _, node in self._of("read", "take") if not set(extending) & set(_around(node))]
        elsewhere = [node for _, node in self._of("look-up") if _scope(node) not in adding]
        return bool(reads or (elsewhere and "cache" not in self.name.lower()))


def _functions_around(node):
    # type: (Any) -> list[str]
    names = []
    while node is not None:
        names += [node.name] if _kind(node) in _FUNCTIONS else []
        node = node.parent
    return names


def _is_repeated(node):
    # type: (Any) -> bool
    return any(_kind(one) in _FUNCTIONS + _LOOPS for one in _around(node))


def calls_of(paths, name):
    # type: (list[str], str) -> list[tuple[str, int, str]]
    """Return the file, the line and the function of each call of that name, in a function or a loop."""
    found = [(path, node) for path in paths for node in _mentions(path, name)]
    found = [one for one in found if getattr(one[1].parent, "func", None) is one[1] and _is_repeated(one[1])]
    return [(path, node.lineno, getattr(_scope(node), "name", "<module>")) for path, node in found]


def is_in_a_loop(path, line):
    # type: (str, int) -> bool
    here = [node for node in _nodes(path) if getattr(node, "lineno", None) == line]
    return any(_kind(outer) in _LOOPS for node in here for outer in _around(node))
