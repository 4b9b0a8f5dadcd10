"""Finds the code that may run a request again: loops, handlers, recursion, wrappers and retry settings."""

import ast
import re
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from tlslab.fixes.source import callees, names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.source_file import Function, Loop, SourceFile, own_nodes
from tlslab.fixes.state import http_methods

_RETRYING = re.compile(r"(?i)retr(y|ies)|^(tenacity|backoff|stamina|redo)\b")
_COUNTS_TRIES = re.compile(r"(\w+_)?(retry|retries|attempts|tries)(_(strategy|policy|options|count))?")
_LISTS_METHODS = ("allowed_methods", "method_whitelist", "default_allowed_methods", "retry_methods")
# Unless told which methods, these repeat only an idempotent request, or one that was never sent.
_CAREFUL = ("requests", "urllib3", "httpx", "httpcore")


@dataclass(frozen=True)
class Resender:
    site: Located[ast.AST]
    key: Hashable
    """Equal for two that try as often, and after the same errors."""
    repeated: Sequence[ast.AST] = ()
    """The code that it may run again. A setting has none: it holds for whatever its client sends."""
    is_careful: bool = False
    """True if it repeats only idempotent requests."""


def resenders(project: Codebase, source: SourceFile) -> Iterator[Resender]:
    for node in (*source.find(ast.stmt), *source.find(ast.Call)):
        yield from _repeating(project, source, node)
        yield from _wrapping(project, source, node)
    settings: list[ast.keyword | ast.Attribute] = [*source.find(ast.keyword), *source.find(ast.Attribute)]
    for setting in settings:
        yield from _setting(project, source, setting)


def _repeating(project: Codebase, source: SourceFile, node: ast.AST) -> Iterator[Resender]:
    site = Located(source, node)
    if isinstance(node, Loop) and _goes_on_until_done(project, source, node):
        header = node.test if isinstance(node, ast.While) else node.iter
        key = ("loop", _numbers(project, source, header), _caught(source, node))
        yield Resender(site, key, [*node.body, *([header] if isinstance(node, ast.While) else [])])
    elif isinstance(node, ast.Try):
        if again := repeated_in_handlers(source, node):
            yield Resender(site, ("handler", _caught(source, node)), again)
    elif isinstance(node, Function):
        same = (one for one in own_nodes(node) if names.is_read(one) and names.last_name(one) == node.name)
        if any(site in callees.own_functions(project, source, one) for one in same):
            yield Resender(site, ("recursion", _caught(source, node)), node.body)


def repeated_in_handlers(source: SourceFile, block: ast.Try) -> list[ast.Call]:
    """Return the calls in the handlers that the body makes too."""
    tried = {names.last_name(call.func) for one in block.body for call in source.find(ast.Call, one)}
    calls = (call for handler in block.handlers for call in source.find(ast.Call, handler))
    return [call for call in calls if names.last_name(call.func) in tried - {"print", "str", ""}]


def _goes_on_until_done(project: Codebase, source: SourceFile, loop: Loop) -> bool:
    """Tell a loop that ends at an outcome from one that only goes through its items."""
    if isinstance(loop, ast.While) or _retrying_name(project, source, loop.iter):
        return True
    return any(isinstance(one, ast.Break | ast.Return) for one in own_nodes(loop))


def _numbers(project: Codebase, source: SourceFile, node: ast.AST) -> tuple[str, ...]:
    """Return the whole numbers in the node, with those that its names stand for."""
    parts: list[ast.expr] = source.find(ast.expr, node)
    parts += [value.node for part in parts for value in project.values(source, part)]
    values = (part.value for part in parts if isinstance(part, ast.Constant))
    return tuple(sorted({str(value) for value in values if isinstance(value, int)}))


def _caught(source: SourceFile, node: ast.AST) -> tuple[str, ...]:
    return tuple(ast.dump(one.type) if one.type else "" for one in source.find(ast.ExceptHandler, node))


def _retrying_name(project: Codebase, source: SourceFile, node: ast.expr) -> str:
    """Return the name of the library's retrying function or class that the expression is, or is made by."""
    while isinstance(node, ast.Call):
        node = node.func
    return next(filter(_RETRYING.search, callees.library_names(project, source, node)), "")


def _wrapping(project: Codebase, source: SourceFile, node: ast.AST) -> Iterator[Resender]:
    """Yield each decorator of a function, or the function of a call, that repeats what it is given."""
    wrapped: Sequence[ast.AST]
    if isinstance(node, Function):
        wrappers, wrapped = node.decorator_list, node.body
    elif isinstance(node, ast.Call) and node.args:
        wrappers, wrapped = [node.func], node.args
    else:
        return
    for wrapper in wrappers:
        if how := _retrying_name(project, source, wrapper) or _own_repeats(project, source, wrapper):
            key = ("wrapper", how, ast.dump(wrapper), _numbers(project, source, wrapper))
            yield Resender(Located(source, wrapper), key, wrapped)


def _own_repeats(project: Codebase, source: SourceFile, wrapper: ast.expr) -> tuple[Hashable, ...]:
    """Return the keys of whatever, in a function of the user's, calls one of its parameters again."""
    name = wrapper.func if isinstance(wrapper, ast.Call) else wrapper
    return tuple(
        found.key
        for file, function in callees.own_functions(project, source, name)
        if calls_a_parameter(file, function)
        for statement in file.find(ast.stmt, function)
        for found in _repeating(project, file, statement)
        if any(calls_a_parameter(file, part) for part in found.repeated)
    )


def calls_a_parameter(source: SourceFile, node: ast.AST) -> bool:
    called = (call.func for call in source.find(ast.Call, node) if isinstance(call.func, ast.Name))
    return any(isinstance(binder, ast.arg) for name in called for binder in names.resolve(source, name))


def _setting(project: Codebase, source: SourceFile, node: ast.keyword | ast.Attribute) -> Iterator[Resender]:
    """Yield a keyword argument, or an assignment to an attribute, that sets a client's retries."""
    name = ((node.arg or "") if isinstance(node, ast.keyword) else node.attr).lower()
    value = node.value if isinstance(node, ast.keyword) else names.assigned(source, node)
    if value is None or not (name in _LISTS_METHODS or _COUNTS_TRIES.fullmatch(name)):
        return
    site, holder = Located[ast.AST](source, node), source.parent(node)
    assert holder
    if name in _LISTS_METHODS:
        key = (ast.dump(holder), _numbers(project, source, holder), _texts(project, source, value))
        yield Resender(site, key, is_careful=http_methods.are_idempotent(project, source, value))
    elif source.of(value) not in ("0", "False", "None") and (owner := _owner(project, source, node)):
        is_careful = owner in _CAREFUL and not _allows_any_method(project, source, value)
        yield Resender(site, (owner, name, ast.dump(value), is_careful), is_careful=is_careful)


def _texts(project: Codebase, source: SourceFile, node: ast.expr) -> tuple[str, ...]:
    return tuple(ast.dump(value.node) for value in project.values(source, node))


def _owner(project: Codebase, source: SourceFile, setting: ast.keyword | ast.Attribute) -> str:
    """Return the library that is given the setting, or "" if the user's own code is."""
    call = source.parent(setting)
    target = call.func if isinstance(call, ast.Call) else setting
    assert isinstance(target, ast.expr)
    if dotted := callees.library_name(project, source, target):
        return names.package(dotted)
    makers = project.origins(source, names.root(target))
    return next(filter(None, (names.package(project.callee(*one)) for one in makers)), "")


def _allows_any_method(project: Codebase, source: SourceFile, policy: ast.expr) -> bool:
    return any(
        not http_methods.are_idempotent(project, file, keyword.value)
        for file, call in project.origins(source, policy)
        for keyword in call.keywords
        if keyword.arg in _LISTS_METHODS
    )
