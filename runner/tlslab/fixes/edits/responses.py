"""Finds the requests whose body is fetched only on demand, and what the user's code does with each answer."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from tlslab.fixes.source import amounts, arguments, names
from tlslab.fixes.source.codebase import CallSite, Codebase, Located
from tlslab.fixes.source.source_file import Comprehension, SourceFile

STREAMING = {"stream": True, "preload_content": False}
RELEASES = ("close", "aclose", "release", "release_conn")
_METHODS = ("get", "post", "put", "patch", "delete", "options", "request")
WITHOUT_THE_BODY = (
    *("status", "status_code", "ok", "reason", "headers", "url", "real_url", "cookies", "history", "method"),
    *("content_type", "content_length", "charset", "version", "elapsed", "is_redirect", "is_success"),
    *(
        "is_error",
        "is_server_error",
        "is_client_error",
        "reason_phrase",
        "getheader",
        "getheaders",
        *RELEASES,
    ),
)
READS_IT_ALL = ("read", "aread", "text", "json", "readlines", "drain_conn")
# These return the answers that they are given, perhaps in a list, a task or a future.
_PASS_IT_ON = (
    *("asyncio.gather", "asyncio.create_task", "asyncio.ensure_future", "asyncio.wait_for"),
    *("asyncio.as_completed", "asyncio.run", "contextlib.closing", "list", "tuple"),
)
_ONLY_LOOK = ("len", "print", "bool")


@dataclass(frozen=True)
class Usage:
    """What becomes of one request's answer."""

    attributes: list[Located[ast.Attribute]]
    escapes: bool
    """It also goes where the text cannot follow it."""

    is_aiohttps: bool

    @property
    def of_the_body(self) -> list[Located[ast.Attribute]]:
        """The uses that may need the body. Except in aiohttp, an error for the status carries the answer."""
        harmless = (*WITHOUT_THE_BODY, "raise_for_status") if self.is_aiohttps else WITHOUT_THE_BODY
        return [one for one in self.attributes if one.node.attr not in harmless]

    @property
    def whole_reads(self) -> list[Located[ast.Attribute]]:
        return [one for one in self.attributes if reads_it_all(*one, self.is_aiohttps)]

    @property
    def streams(self) -> bool:
        """True if the body is read piece by piece."""
        pieces = (one for one in self.of_the_body if one not in self.whole_reads)
        return any(one.node.attr != "raise_for_status" for one in pieces)


def streaming_keywords(project: Codebase, site: CallSite) -> list[ast.keyword]:
    """Return the call's `stream=True` or `preload_content=False`."""
    given = arguments.keywords(site.node, *STREAMING)
    return [
        one
        for one in given
        if STREAMING[one.arg or ""] in amounts.of(project, site.source, one.value).numbers
    ]


def is_of_aiohttp(project: Codebase, site: CallSite) -> bool:
    """Check for a request that is awaited or entered, on a session that may be aiohttp's."""
    source, call = site
    if not isinstance(call.func, ast.Attribute) or call.func.attr not in _METHODS:
        return False
    makers = [names.qualified(source, call.func), *project.origin_names(source, call.func.value)]
    imported = (names.imported(source, alias) for alias in source.find(ast.alias))
    packages = set(map(names.package, filter(None, makers))) or set(map(names.package, imported))
    return "aiohttp" in packages and isinstance(source.parent(call), ast.Await | ast.withitem)


def on_demand(project: Codebase) -> Iterator[tuple[CallSite, Usage]]:
    """Yield the requests whose body is fetched only on demand, with what becomes of their answers."""
    for site in project.calls():
        is_lazy = names.last_name(site.node.func) in ("urlopen", "getresponse", "stream")
        if is_lazy or streaming_keywords(project, site) or is_of_aiohttp(project, site):
            yield site, usage(project, site)


def usage(project: Codebase, request: CallSite) -> Usage:
    return followed(project, request, is_of_aiohttp(project, request))


def followed(project: Codebase, answer: Located[ast.expr], is_aiohttps: bool = False) -> Usage:
    """Follow an answer through variables, returns, lists and loops."""
    reached = [answer]
    attributes, escapes = [], False
    for source, node in reached:
        parent = source.parent(node)
        if isinstance(parent, ast.Attribute):
            attributes.append(Located(source, parent))
        elif (onward := _onward(project, source, node)) is None:
            escapes = True
        else:
            reached += [one for one in dict.fromkeys(onward) if one not in reached]
    return Usage(attributes, escapes, is_aiohttps)


def _onward(project: Codebase, source: SourceFile, node: ast.expr) -> list[Located[ast.expr]] | None:
    """Return the expressions that get their value from this one, or None if they cannot be told."""
    parent = source.parent(node)
    match parent:
        case ast.Expr() | ast.If() | ast.Assert() | ast.Compare() | ast.UnaryOp():
            return []
        case ast.withitem(optional_vars=None):
            return []
        case ast.Await() | ast.Starred() | ast.List() | ast.Tuple() | ast.IfExp() | ast.BoolOp():
            return [Located(source, parent)]
        case ast.Subscript(slice=ast.Constant()):
            return [Located(source, parent)]
        case ast.Return():
            return _results(project, source, parent)
        case ast.For() | ast.comprehension() if parent.iter is node:
            is_the_answer = isinstance(node, ast.Name) and _is_one_answer(project, source, node)
            return None if is_the_answer else _reads_of(project, source, parent.target)
        case ast.Call() if parent.func is not node:
            callee = names.qualified(source, parent.func) or source.of(parent.func)
            return (
                [Located(source, parent)] if callee in _PASS_IT_ON else [] if callee in _ONLY_LOOK else None
            )
    if isinstance(parent, Comprehension) and not isinstance(parent, ast.DictComp):
        return [Located(source, parent)]
    target = names.target_of(source, node)
    return _reads_of(project, source, target) if target else None


def _is_one_answer(project: Codebase, source: SourceFile, name: ast.Name) -> bool:
    """Check that a loop over the variable may be one over a body, and not over a list of answers."""
    values = [
        one.node.value if isinstance(one.node, ast.Await) else one.node
        for one in project.values(source, name)
    ]
    are_lists = (
        isinstance(value, Comprehension | ast.List | ast.Tuple)
        or (isinstance(value, ast.Call) and names.last_name(value.func) in ("gather", "as_completed"))
        for value in values
    )
    return not (values and all(are_lists))


def _reads_of(project: Codebase, source: SourceFile, target: ast.expr) -> list[Located[ast.expr]] | None:
    return project.references(source, target) if isinstance(target, ast.Name) else None


def _results(project: Codebase, source: SourceFile, statement: ast.Return) -> list[Located[ast.expr]] | None:
    """Return the calls of the function that returns here. None if something else may call it too."""
    function = source.function(statement)
    if function is None or function.decorator_list:
        return None
    found: list[Located[ast.expr]] = []
    for other, reference in project.references(source, function):
        if not (call := names.call_of(other, reference)):
            return None
        found.append(Located(other, call))
    return found or None


def reads_it_all(source: SourceFile, attribute: ast.Attribute, is_aiohttps: bool) -> bool:
    parent = source.parent(attribute)
    if attribute.attr == ("content" if is_aiohttps else "raw"):  # the stream beneath the answer
        return isinstance(parent, ast.Attribute) and reads_it_all(source, parent, is_aiohttps)
    if not isinstance(parent, ast.Call) or parent.func is not attribute:
        return attribute.attr in ("text", "content", "data") and not is_aiohttps
    is_bounded = attribute.attr == "read" and bool(parent.args)
    is_put_off = is_aiohttps and not isinstance(source.parent(parent), ast.Await)
    return attribute.attr in READS_IT_ALL and not (is_bounded or is_put_off)
