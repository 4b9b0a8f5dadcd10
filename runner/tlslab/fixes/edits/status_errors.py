"""Finds code that may read the response which the error from `raise_for_status()` carries.

The text cannot tell where an error goes, so every handler in the project whose class fits it counts.
"""

import ast
import builtins
import re
import sys
from collections.abc import Iterator
from functools import lru_cache

from tlslab.fixes.edits import responses
from tlslab.fixes.source import amounts, callees, names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.source_file import Function, SourceFile

Place = Located[ast.AST]

_CLASSES = (
    *("HTTPError", "HTTPStatusError", "RequestException", "Exception", "BaseException"),
    *("OSError", "IOError", "EnvironmentError", "StandardError", "ExceptionGroup", "BaseExceptionGroup"),
)
_KNOWN_PACKAGES = {"requests", "httpx", "httpx2", "urllib3", "aiohttp", *sys.stdlib_module_names}
_CLASS_TESTS = ("isinstance", "issubclass", "suppress", "retry_if_exception_type")
# These hold an error, or return one, outside its handler.
_HOLDERS = ("exc_info", "exception", "last_value", "last_exc", "exc_value", "__cause__", "__context__")
# These have a library return errors, or give them to a callback.
_HOOKS = (
    *("return_exceptions", "error_callback", "excepthook", "link_exception", "set_exception_handler"),
    *("addErrback", "retry_if_exception"),
)
_HARMLESS_ATTRIBUTES = ("__class__", "errno", "strerror", "request")
_HARMLESS_BUILTINS = ("str", "repr", "ascii", "format", "print", "type", "bool", "isinstance", "hasattr")
_FORMATTING_PACKAGES = ("logging", "traceback", "warnings", "loguru", "structlog")
_FIELD_WITH_A_PATH = re.compile(r"\{[^}:]*[.\[]")


@lru_cache(maxsize=4)
def reader(project: Codebase) -> Place | None:
    """Return a place that may read the body of an error's response, or hand the error on."""
    return next(_readers(project), None)


def _readers(project: Codebase) -> Iterator[Place]:
    yield from _named_responses(project)
    yield from _hooks(project)
    reached = list(_errors(project))
    for one in reached:
        if (onward := _onward(project, *one)) is None:
            yield one
        else:
            reached += [other for other in dict.fromkeys(onward) if other not in reached]


def _named_responses(project: Codebase) -> Iterator[Place]:
    """Yield what takes the `response` of any object, unless it plainly leaves the body alone."""
    for source, node in project.find(ast.expr):
        if _takes_the_response(node):
            usage = responses.followed(project, Located(source, node))
            yield from [Located(source, node)] if usage.escapes or usage.of_the_body else []
        elif isinstance(node, ast.Call) and names.last_name(node.func) == "attrgetter":
            paths = (amounts.text_of(one).split(".") for one in node.args)
            yield from (Located(source, node) for path in paths if "response" in path)
    yield from (one for one in project.find(ast.MatchClass) if "response" in one.node.kwd_attrs)


def _takes_the_response(node: ast.AST | None) -> bool:
    match node:
        case (
            ast.Attribute(attr="response", ctx=ast.Load())
            | ast.Call(func=ast.Name(id="getattr"), args=[_, ast.Constant(value="response"), *_])
        ):
            return True
    return False


def _hooks(project: Codebase) -> Iterator[Place]:
    """Yield what asks a library for errors, such as `errorhandler(HTTPError)`."""
    for source, keyword in project.find(ast.keyword):
        if keyword.arg in _HOOKS and getattr(keyword.value, "value", True):
            yield Located(source, keyword)
    yield from (one for one in project.find(ast.expr) if names.last_name(one.node) in _HOOKS)
    for source, call in project.calls():
        given = [part for one in (*call.args, *(k.value for k in call.keywords)) for part in _members(one)]
        names_a_class = any(names.last_name(one) in _CLASSES for one in given)
        if names_a_class and names.last_name(call.func) not in _CLASS_TESTS:
            yield Located(source, call)


def _members(node: ast.expr) -> list[ast.expr]:
    return node.elts if isinstance(node, ast.Tuple) else [node]


def _errors(project: Codebase) -> Iterator[Place]:
    """Yield the expressions whose value may be the error."""
    for source, handler in project.find(ast.ExceptHandler):
        if handler.type and any(_may_catch(project, source, one) for one in _members(handler.type)):
            yield from _reads_of(project, source, handler) if handler.name else ()
            calls = (call for call in source.find(ast.Call, handler) if not call.args)
            yield from (Located(source, c) for c in calls if names.last_name(c.func) in ("locals", "vars"))
    for source, node in project.reads():
        is_a_variable = isinstance(node, ast.Name) and not names.qualified(source, node)
        call = names.call_of(source, node)
        if names.last_name(node) in _HOLDERS and not is_a_variable and not (call and call.args):
            yield Located(source, call or node)
    for source, parameter in project.find(ast.arg):
        if getattr(names.scope(source, parameter), "name", "") in ("__exit__", "__aexit__"):
            yield from _reads_of(project, source, parameter) if parameter.arg != "self" else ()


def _may_catch(project: Codebase, source: SourceFile, kind: ast.expr) -> bool:
    if dotted := callees.library_name(project, source, kind):
        # `socket.error` and its like are OSError.
        return names.member(dotted) in (*_CLASSES, "error") or names.package(dotted) not in _KNOWN_PACKAGES
    if binders := callees.binders(project, source, kind):
        return not all(isinstance(one.node, ast.ClassDef) for one in binders)
    return names.last_name(kind) in _CLASSES or not hasattr(builtins, names.last_name(kind))


def _reads_of(project: Codebase, source: SourceFile, binder: ast.AST) -> list[Place]:
    """Return the reads of a variable, without those in another handler that binds its name anew."""
    name = names.bound_name(binder)
    others = [one for one in source.find(ast.ExceptHandler) if one.name == name]
    others = [one for one in others if not (source.within(binder, one) or source.within(one, binder))]
    reads = project.references(source, binder)
    return [read for read in reads if not any(source.within(read.node, one) for one in others)]


def _onward(project: Codebase, source: SourceFile, error: ast.AST) -> list[Place] | None:
    """Return the expressions that get the error from this one, or None if they cannot be told."""
    parent = source.parent(error)
    match parent:
        case ast.Raise() | ast.Expr() | ast.If() | ast.Compare() | ast.UnaryOp():
            return []
        case ast.List() if not source.of(parent).startswith("["):  # an f-string, as it is masked
            return []
        case ast.BinOp(op=ast.Mod(), left=ast.Constant()):
            return []
        case ast.Tuple() | ast.BoolOp() | ast.IfExp() | ast.Starred():
            return [Located(source, parent)]
        case ast.Subscript() if parent.value is error:  # of `exc_info()`
            return [Located(source, parent)]
        case ast.Attribute():
            return [] if parent.attr in (*_HARMLESS_ATTRIBUTES, "response") else None
        case ast.Assign(targets=[ast.Name() as target]):
            is_shared = any(target.id in one.names for one in source.find(ast.Nonlocal))
            return None if is_shared else _reads_of(project, source, target)
        case ast.keyword() if isinstance(call := source.parent(parent), ast.Call):
            return _given_to(project, source, call, parent)
        case ast.Call() if parent.func is not error:
            return _given_to(project, source, parent, error)
    return None


def _given_to(project: Codebase, source: SourceFile, call: ast.Call, given: ast.AST) -> list[Place] | None:
    """Return the reads of the parameter that gets the error. There are none if the call only formats it."""
    match callees.binders(project, source, call.func):
        case [(home, ast.FunctionDef() | ast.AsyncFunctionDef() as function)] if isinstance(
            call.func, ast.Name
        ):
            parameter = _parameter(function, call, given)
            return _reads_of(project, home, parameter) if parameter else None
        case [] if isinstance(call.func, ast.Name):
            return [] if call.func.id in _HARMLESS_BUILTINS or _takes_the_response(call) else None
    match call.func:
        case ast.Attribute(value=ast.Constant(value=str(template)), attr="format"):
            return None if _FIELD_WITH_A_PATH.search(template) else []
    owner = call.func.value if isinstance(call.func, ast.Attribute) else call.func
    own, *makers = callees.library_names(project, source, owner)
    are_loggers = (names.package(one) in _FORMATTING_PACKAGES for one in makers or [own])
    return [] if all(are_loggers) else None


def _parameter(function: Function, call: ast.Call, given: ast.AST) -> ast.arg | None:
    if function.decorator_list or any(isinstance(one, ast.Starred) for one in call.args):
        return None
    declared = function.args
    if isinstance(given, ast.keyword):
        return next((one for one in (*declared.args, *declared.kwonlyargs) if one.arg == given.arg), None)
    pairs = zip(call.args, (*declared.posonlyargs, *declared.args), strict=False)
    return next((parameter for value, parameter in pairs if value is given), None)
