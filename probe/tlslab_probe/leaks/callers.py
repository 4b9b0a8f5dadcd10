"""Reads from the source whether anything may call a function of the user's. In doubt, something may."""

import ast
import glob
import os
import re
import sys

from tlslab_probe import frames
from tlslab_probe.events import text
from tlslab_probe.leaks.syntax import FUNCTIONS, kind_of, mentions, name_of, nodes, scope, text_of
from tlslab_probe.type_names import Any  # noqa: F401

MOST_FILES = 500
_TIDIES = re.compile(r"^_*(expir|evict|purge|prune|trim|clean|sweep|(remove|drop)_(old|stale|expired))")
_FINDS_BY_NAME = re.compile(r"\b(globals\(\)|getmembers\(|getattr\([^,]+, *([^\"' ]|.\w*. *[+%]))")


def _with_neighbours(paths):
    # type: (list[str]) -> list[str]
    """Add the files beside these, which may be imported later."""
    folders = set(map(os.path.dirname, paths))
    beside = set(one for folder in folders for one in glob.glob(os.path.join(folder, "*.py")))
    return sorted(beside | set(paths))


def _is_handed_on(owner, paths):
    # type: (Any, list[str]) -> bool
    """Check whether a class or an instance of it is an argument, so that a library may call its methods."""
    found = [node for path in paths for node in mentions(path, owner.name)]
    found += [node.parent for node in found if node in [getattr(node.parent, "func", None)]]
    names = [name_of(target) for node in found for target in getattr(node.parent, "targets", ())]
    found += [node for name in filter(None, names) for path in paths for node in mentions(path, name)]
    return any(
        kind_of(node.parent) == "keyword"
        or (node in getattr(node.parent, "args", ()) and name_of(node.parent.func) != "len")
        for node in found
        if kind_of(node.parent) in ("keyword", "Call")
    )


def _may_be_an_entry(function, paths):
    # type: (Any, list[str]) -> bool
    """Check for what a framework may call: a decorated function, an override, a hook or a factory."""
    name, owner = function.name, function.parent
    is_a_method = kind_of(owner) == "ClassDef"
    if function.decorator_list or name == "main" or name.endswith("__") or name in " ".join(sys.argv[1:]):
        return True
    if is_a_method:
        has_a_base = any(name_of(base) != "object" for base in owner.bases)
        if has_a_base or _is_handed_on(owner, paths):
            return True
    has_a_result = any(isinstance(one, ast.Return) and one.value for one in ast.walk(function))
    has_parameters = function.args.args[is_a_method:] or function.args.vararg or function.args.kwarg
    return bool(has_a_result or has_parameters) and not _TIDIES.match(name)


def _references(name, paths):
    # type: (str, list[str]) -> list[Any]
    """Return the nodes that name a function: in code, in an import, or in a string that is no docstring."""
    word = re.compile(r"(^|[.:])%s$" % re.escape(name))
    paths = [path for path in paths if any(name.encode("utf-8") in line for line in frames.source(path))]
    return [
        node
        for path in paths
        for node in nodes(path)
        if name_of(node) == name
        or (kind_of(node) == "alias" and node.name == name and node.asname)
        or word.search(text_of(node))
    ]


def _is_reached(function, paths, running, seen):
    # type: (Any, list[str], set[str], set[Any]) -> bool
    if kind_of(function) not in FUNCTIONS or function.name in running or _may_be_an_entry(function, paths):
        return True
    seen.add(function)
    outer = [scope(node) for node in _references(function.name, paths)]
    return any(one not in seen and _is_reached(one, paths, running, seen) for one in outer)


def may_run(function, own, running):
    # type: (Any, list[str], set[str]) -> bool
    """Check whether the user's files lead to a node's code. Those named in `running` are known to run."""
    paths = _with_neighbours(own)
    if len(paths) > MOST_FILES or _is_reached(function, paths, running, set()):
        return True
    return any(_FINDS_BY_NAME.search(text(line)) for path in own for line in frames.source(path))
