"""Finds what some code may run: its own nodes, and those of the user's functions that it names."""

import ast
import builtins
from collections.abc import Iterable

from tlslab.fixes.source import imports, names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.source_file import SourceFile

_MOST_FUNCTIONS = 200
_NETWORK_MODULES = ("urllib", "urllib2", "http", "httplib", "socket", "ssl", "xmlrpc")
_SCHEDULERS = ("gevent", "eventlet", "trio", "anyio")
_HANDS_OVER = {
    **dict.fromkeys(("to_thread", "run_sync", "run_in_threadpool", "sync_to_async", "partial"), 0),
    **dict.fromkeys(("submit", "spawn", "apply", "execute", "start_soon", "map"), 0),
    "run_in_executor": 1,
}
_LOCAL_METHODS = {
    *(name for kind in (str, list, set) for name in dir(kind)),
    *("debug", "info", "warning", "error", "exception", "items", "keys", "values", "is_set", "set"),
    *("acquire", "release", "popleft", "time", "total_seconds"),
}


def mentions(project: Codebase, source: SourceFile, nodes: Iterable[ast.AST]) -> list[Located[ast.expr]]:
    """Return the reads of names and attributes in the nodes, and in the functions that they lead to."""
    reached: list[Located[ast.AST]] = [Located(source, node) for node in nodes]
    found: list[Located[ast.expr]] = []
    for other, node in reached:
        for read in filter(names.is_read, other.find(ast.expr, node)):
            found.append(Located(other, read))
            if len(reached) < _MOST_FUNCTIONS:
                reached += [one for one in project.functions(other, read) if one not in reached]
    return found


def outward_calls(project: Codebase, source: SourceFile, nodes: Iterable[ast.AST]) -> list[str]:
    """Return the names of the functions that the nodes lead to which, by the text, may send a request."""
    called = (one for one in mentions(project, source, nodes) if _is_called(*one))
    return [names.last_name(read) for other, read in called if not _is_local(project, other, read)]


def _is_called(source: SourceFile, read: ast.expr) -> bool:
    """Check that what is read is called there, or is handed to a thread or a greenlet that calls it."""
    call = source.parent(read)
    if not isinstance(call, ast.Call):
        return False
    position = _HANDS_OVER.get(names.last_name(call.func))
    return call.func is read or (position is not None and read in call.args[position : position + 1])


def _is_local(project: Codebase, source: SourceFile, function: ast.expr) -> bool:
    name, package = names.last_name(function), names.package(names.qualified(source, function))
    if name == "sleep" or (isinstance(function, ast.Name) and hasattr(builtins, name)):
        return True
    if package in _SCHEDULERS or (package and imports.is_standard(package)):
        return package not in _NETWORK_MODULES
    if isinstance(function, ast.Attribute) and not package and names.last_name(function.value) != "self":
        return name in _LOCAL_METHODS
    return bool(project.functions(source, function))
