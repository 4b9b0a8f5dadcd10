"""Tells from the text whether a request may use a method that is not idempotent."""

import ast

from tlslab.analysis.behaviour.items import IDEMPOTENT
from tlslab.analysis.judgement import Judgement
from tlslab.fixes.source import arguments, callees, names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.source_file import SourceFile

_TAKE_A_METHOD = ("request", "stream", "putrequest", "request_encode_body")
_MOST_VALUES = 50


def was_seen(result: Judgement) -> bool:
    """Check whether the server saw such a method."""
    return any(route.partition(" ")[0] not in IDEMPOTENT for route in result.server.routes)


def is_unrepeatable(project: Codebase, source: SourceFile, node: ast.AST) -> bool:
    """Check whether a name or an attribute, called or handed on, may send such a request."""
    if not names.is_read(node) or isinstance(outer := source.parent(node), ast.Attribute):
        return False
    dotted = names.qualified(source, node)
    name = names.member(dotted) or (node.attr if isinstance(node, ast.Attribute) else "")
    if name in ("post", "patch"):
        is_a_route = outer in getattr(outer and source.parent(outer), "decorator_list", [])
        return not (is_a_route or "mock" in dotted or callees.own_functions(project, source, node))
    if not (name and isinstance(outer, ast.Call) and isinstance(node, ast.expr)):
        return False
    return _by_arguments(project, Located(source, outer), node, name)


def _by_arguments(project: Codebase, site: Located[ast.Call], function: ast.expr, name: str) -> bool:
    (source, call), given = site, arguments.following(site.node, function)
    if name not in (*_TAKE_A_METHOD, "urlopen", "open", "fetch"):
        return False
    if callees.own_functions(project, source, function):
        return False
    if method := arguments.keyword(call, "method"):
        return not are_idempotent(project, source, method.value)
    if any(_is_a_method(project, source, one) for one in given[:2]):
        return not any(are_idempotent(project, source, one) for one in given[:2])
    if name in _TAKE_A_METHOD:
        return len(given) > 1 or any(isinstance(one, ast.Starred) for one in given)
    makers = [one for url in given[:1] for one in project.origins(source, url)]
    is_of_urllib = name == "urlopen" or any(names.last_name(one.node.func) == "Request" for one in makers)
    has_data = bool(arguments.keyword(call, "data")) or (is_of_urllib and len(given) > 1)
    return has_data or any(_is_a_post(project, *one) for one in makers)


def _is_a_post(project: Codebase, source: SourceFile, call: ast.Call) -> bool:
    """Check for a Request of urllib's with a body, or with such a method."""
    if names.last_name(call.func) != "Request":
        return False
    if method := arguments.keyword(call, "method"):
        return not are_idempotent(project, source, method.value)
    data = [*call.args[1:2], *(one.value for one in arguments.keywords(call, "data", None))]
    return any(source.of(one) != "None" for one in data)


def _is_a_method(project: Codebase, source: SourceFile, node: ast.expr) -> bool:
    return any(text in IDEMPOTENT or text in ("POST", "PATCH") for text in _texts(project, source, node))


def are_idempotent(project: Codebase, source: SourceFile, node: ast.expr) -> bool:
    """Check that the expression is a method, or a list of them, that is surely safe to repeat."""
    texts = _texts(project, source, node)
    return bool(texts) and all(text in IDEMPOTENT for text in texts)


def _texts(project: Codebase, source: SourceFile, node: ast.expr) -> list[str]:
    """Return the strings that the expression may be or hold, in capitals. One that is not known is ""."""
    found: list[str] = []
    reached = [Located(source, node)]
    for file, one in reached:
        match one:
            case ast.Constant(value=value):
                found.append(str(value).upper())
                continue
            case ast.Attribute(attr="DEFAULT_ALLOWED_METHODS" | "DEFAULT_METHOD_WHITELIST"):
                found += IDEMPOTENT
                continue
            case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
                parts = [Located(file, item) for item in items]
            case ast.Call(func=ast.Name(id="frozenset" | "set" | "list" | "tuple"), args=[item]):
                parts = [Located(file, item)]
            case _:
                parts = project.values(file, one)
        if not parts or len(reached) > _MOST_VALUES:
            found.append("")
        else:
            reached += [part for part in parts if part not in reached]
    return found
