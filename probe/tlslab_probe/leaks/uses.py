"""Reads from the source what is done with a container: where it is added to, and if it is read or trimmed."""

import ast
import re

from tlslab_probe import frames
from tlslab_probe.leaks import callers
from tlslab_probe.leaks.syntax import FUNCTIONS, LOOPS, around, kind_of, mentions, name_of, scope, text_of
from tlslab_probe.type_names import Any  # noqa: F401

_ADDS = re.compile(r"^(append(left)?|add|extend|insert|update|setdefault|put(_nowait)?|write|(heap)?push)$")
_REMOVES = re.compile(r"^((heap)?pop(left|item)?|remove|discard|clear)$")
_OF_A_LIMIT = re.compile(
    r"\blen\(|max|limit|capacity|expir|ttl|deadline|evict|purge|prune|trim|stale|\bage\b|%", re.I
)
_OF_A_LIBRARYS_LIMIT = re.compile(r"clean|sweep|timeout|_run_once")
_THE_LAST = ast.dump(ast.parse("a[-1]").body[0].value.slice)  # type: ignore[attr-defined]


def _is_assigned(node):
    # type: (Any) -> bool
    return kind_of(getattr(node, "ctx", None)) == "Store"


def _use_of_a_call(call, node):
    # type: (Any, Any) -> str
    """Classify a call that has the container as its object or as an argument."""
    name = name_of(call.func) or ""
    is_its_method = getattr(call.func, "value", None) is node
    if is_its_method or name.startswith("heap"):
        if _ADDS.match(name) or _REMOVES.match(name):
            is_taken = _REMOVES.match(name) and kind_of(call.parent) != "Expr" and not call.args
            return "add" if _ADDS.match(name) else "take" if is_taken else "remove"
        return "look-up" if name == "get" and call.args else "read"
    return "count" if name in ("len", "bool") else "read"


def _use(node):
    # type: (Any) -> str
    """Classify a mention of a container: add, remove, take, replace, look-up, count, read, or ""."""
    parent, kind = node.parent, kind_of(node.parent)
    if _is_assigned(node):
        if kind == "AugAssign":
            return "add"
        again = [one for one in ast.walk(getattr(parent, "value", node)) if name_of(one) == name_of(node)]
        is_built_on = again and all(_use(one) == "read" for one in again if one is not node)
        return "extend" if kind == "Assign" and is_built_on else "replace"
    if kind == "Subscript" and parent.value is node:
        is_a_slice = kind_of(parent.slice) == "Slice"
        if kind_of(parent.ctx) != "Load":
            return "trim" if is_a_slice else "add" if _is_assigned(parent) else "remove"
        if _use(parent) == "add":
            return "add"
        if is_a_slice and name_of(getattr(parent.parent, "targets", [None])[0]) == name_of(node):
            return "trim"
        return "" if ast.dump(parent.slice) == _THE_LAST else "look-up"
    if kind == "Attribute" and kind_of(parent.parent) == "Call" and parent.parent.func is parent:
        return _use_of_a_call(parent.parent, node)
    if kind == "Call":
        return _use_of_a_call(parent, node)
    return "" if kind in ("Compare", "If", "While", "UnaryOp", "Assert") else "read"


def _is_for_a_limit(path, node, is_own):
    # type: (str, Any, bool) -> bool
    """Check whether the conditions around a removal, or its function's name, speak of a size or an age."""
    words = [frames.source_line(path, node.lineno)]
    for outer in around(node):
        if kind_of(outer) in FUNCTIONS:
            words.append(outer.name)
        elif kind_of(outer) in ("If",) + LOOPS:
            words.append(frames.source_line(path, outer.lineno))
    said = " ".join(words)
    return bool(_OF_A_LIMIT.search(said) or (not is_own and _OF_A_LIBRARYS_LIMIT.search(said)))


def _values_of(path, node):
    # type: (str, Any) -> list[Any]
    """Return what the file assigns to a name. For `name %= 9`, that is the statement."""
    found = (
        [one.parent for one in mentions(path, name_of(node)) if _is_assigned(one)] if name_of(node) else []
    )
    found = [one for one in found if kind_of(one) in ("Assign", "AugAssign")]
    return [one.value if kind_of(one) == "Assign" else one for one in found]


def _is_a_remainder(path, node):
    # type: (str, Any) -> bool
    """Check for `a % b` or `a & b` on numbers, or a string that is formatted with one."""
    if kind_of(getattr(node, "op", None)) not in ("Mod", "BitAnd"):
        return False
    left = getattr(node, "left", None) or node.target
    if any("%" in text_of(part) for one in [left] + _values_of(path, left) for part in ast.walk(one)):
        return _is_a_remainder(path, getattr(node, "right", None))
    return True


def _key_stored_at(node):
    # type: (Any) -> Any
    """Return the key of `container[key] = value`, and None for any other addition."""
    item = node.parent
    if kind_of(item) != "Subscript" or not _is_assigned(item) or kind_of(item.parent) == "AugAssign":
        return None
    return item.slice.value if kind_of(item.slice) == "Index" else item.slice


def _has_bounded_room(path, node, is_a_list):
    # type: (str, Any, bool) -> bool
    """Check whether an addition takes one of a fixed number of places, or is made only below a length."""
    key = _key_stored_at(node)
    if key and (is_a_list or any(_is_a_remainder(path, one) for one in [key] + _values_of(path, key))):
        return True
    tests = [one.test for one in around(node) if kind_of(one) == "If" and kind_of(one.test) == "Compare"]
    alike = [one for test in tests for one in ast.walk(test) if name_of(one) == name_of(node)]
    return any(_use(one) == "count" for one in alike)


def _is_beside(look_up, addition):
    # type: (Any, Any) -> bool
    """Check whether a look-up is where the addition is, as a cache's is, and not after its loop."""
    if scope(look_up) is not scope(addition):
        return False
    loops = [one for one in around(addition) if kind_of(one) in LOOPS]
    if not loops or loops[0] in around(look_up) or look_up.lineno < addition.lineno:
        return True
    keys = [getattr(one.parent, "slice", None) for one in (look_up, addition)]
    return kind_of(look_up.parent.parent) == "Return" and len(set(key and ast.dump(key) for key in keys)) == 1


class Uses(object):
    """What these files do with a name. With `function`, only the function of that name counts."""

    def __init__(self, paths, name, function=None):
        # type: (list[str], str, str | None) -> None
        self.name = name
        self._found = [(path, node, _use(node)) for path in paths for node in mentions(path, name)]
        if function:
            self._found = [one for one in self._found if function in _functions_around(one[1])]

    def _of(self, *uses):
        # type: (*str) -> list[tuple[str, Any]]
        return [(path, node) for path, node, use in self._found if use in uses]

    def additions(self):
        # type: () -> list[tuple[str, int, str]]
        """Return the file, the line and the function of each addition. Those that are repeated come first."""
        found = sorted(self._of("add", "extend"), key=lambda one: (not _is_repeated(one[1]), one[1].lineno))
        return [(path, node.lineno, getattr(scope(node), "name", "<module>")) for path, node in found]

    def drop_uncalled(self, paths):
        # type: (list[str]) -> str
        """Leave out the functions that remove members, but that nothing calls. Return one's name."""
        running = set(one for _, node in self._of("add", "extend") for one in _functions_around(node))
        removing = set(scope(node) for _, node in self._of("remove", "take", "trim", "replace"))
        idle = [one for one in removing if not callers.may_run(one, paths, running)]
        self._found = [one for one in self._found if scope(one[1]) not in idle]
        return str(min([one.name for one in idle] or [""]))

    def has_bounded_room(self, is_a_list):
        # type: (bool) -> bool
        """Check that no repeated addition can make it longer without end."""
        repeated = [one for one in self._of("add", "extend") if _is_repeated(one[1])]
        return bool(repeated) and all(_has_bounded_room(path, node, is_a_list) for path, node in repeated)

    def is_trimmed(self, is_own):
        # type: (bool) -> bool
        removals = self._of("remove", "take", "replace")
        removals = [one for one in removals if getattr(scope(one[1]), "name", "") != "__init__"]
        removals = [one for one in removals if around(one[1])[1:]]  # not its first value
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
        adding = [node for _, node in self._of("add")]
        extending = [node.parent for _, node in self._of("extend")]
        reads = [node for _, node in self._of("read", "take") if not set(extending) & set(around(node))]
        elsewhere = [
            node for _, node in self._of("look-up") if not any(_is_beside(node, one) for one in adding)
        ]
        return bool(reads or (elsewhere and "cache" not in self.name.lower()))


def _functions_around(node):
    # type: (Any) -> list[str]
    names = []
    while node is not None:
        names += [node.name] if kind_of(node) in FUNCTIONS else []
        node = node.parent
    return names


def _is_repeated(node):
    # type: (Any) -> bool
    return any(kind_of(one) in FUNCTIONS + LOOPS for one in around(node))


def calls_of(paths, name):
    # type: (list[str], str) -> list[tuple[str, int, str]]
    """Return the file, the line and the function of each call of that name, in a function or a loop."""
    found = [(path, node) for path in paths for node in mentions(path, name)]
    found = [one for one in found if getattr(one[1].parent, "func", None) is one[1] and _is_repeated(one[1])]
    return [(path, node.lineno, getattr(scope(node), "name", "<module>")) for path, node in found]
