"""What a piece of code may run: its own nodes, and those of the user's functions that it names."""

import ast
import builtins
from collections.abc import Iterable

from tlslab.fixes.source import imports, names
from tlslab.fixes.source.codebase import CallSite, Codebase, Located
from tlslab.fixes.source.source_file import SourceFile

_MOST_FUNCTIONS = 200
_NETWORK_MODULES = ("urllib", "urllib2", "http", "httplib", "socket", "ssl", "xmlrpc")
_SCHEDULERS = ("gevent", "eventlet", "trio", "anyio")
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


def outward_calls(project: Codebase, source: SourceFile, nodes: Iterable[ast.AST]) -> list[CallSite]:
    """Return the calls that the nodes lead to which, for all that the text shows, may send a request."""
    found = []
    for other, read in mentions(project, source, nodes):
        call = other.parent(read)
        if isinstance(call, ast.Call) and call.func is read and not _is_local(project, other, read):
            found.append(Located(other, call))
    return found


def _is_local(project: Codebase, source: SourceFile, function: ast.expr) -> bool:
    name, package = names.last_name(function), names.package(names.qualified(source, function))
    if name == "sleep" or (isinstance(function, ast.Name) and hasattr(builtins, name)):
        return True
    if package in _SCHEDULERS or (package and imports.is_standard(package)):
        return package not in _NETWORK_MODULES
    if isinstance(function, ast.Attribute) and not package and names.last_name(function.value) != "self":
        return name in _LOCAL_METHODS
    return bool(project.functions(source, function))
