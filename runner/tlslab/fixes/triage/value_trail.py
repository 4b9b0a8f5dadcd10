"""Follows a value back through the user's code, to the request or the library that it came from."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto

from tlslab.fixes.source import callees, names
from tlslab.fixes.source.codebase import Codebase, Located, Position
from tlslab.fixes.source.source_file import Function, SourceFile, results

METHODS = ("get", "post", "put", "patch", "delete", "head", "options")
CLIENTS = ("requests", "grequests", "httpx", "httpx2", "aiohttp", "urllib", "urllib2", "urllib3", "http")
_SENDERS = (*METHODS, "request", "urlopen", "fetch", "stream", "send")
_BODY_READS = ("json", "text", "content", "read", "data", "body", "iter_lines", "aiter_lines")
_URL_MAKERS = ("format", "join", "urljoin", "Request", "URL", "str", "rstrip", "lstrip", "strip")
_STORES = ("append", "add", "extend", "put")
_MOST_STEPS = 2000


class _Role(Enum):
    """What an expression is to the value that is followed."""

    ITSELF = auto()
    HOLDER = auto()
    RESPONSE = auto()
    """Its body was read."""
    URL = auto()


_Step = tuple[SourceFile, ast.AST, _Role]


class Trail:
    """What lies behind some expressions of a failing line. `stack` has the user's frames, innermost first."""

    def __init__(self, project: Codebase, stack: Sequence[Position], starts: Iterable[ast.AST]) -> None:
        self.sends: set[str] = set()
        """The names of the calls that sent a request."""
        self.url_parts: set[str] = set()
        self.packages: set[str] = set()
        self.words: set[str] = set()
        """The attributes on the way, by which an SDK names its paths, and the keys."""
        self.reads_a_body = False
        self._project = project
        self._callers: list[Located[ast.AST]] = [
            Located(at.source, at.statement) for at in stack[1:] if at.statement
        ]
        steps: list[_Step] = [(stack[0].source, node, _Role.ITSELF) for node in starts]
        for step in steps:
            if len(steps) < _MOST_STEPS:
                steps += [one for one in dict.fromkeys(self._before(*step)) if one not in steps]

    def _before(self, source: SourceFile, node: ast.AST, role: _Role) -> Iterator[_Step]:
        inner = _Role.HOLDER if role is _Role.ITSELF else role
        match node:
            case ast.Constant(value=str(text)) if role is _Role.URL:
                self.url_parts.update(re.split(r"\{[^{}]*\}|%(?:\(\w+\))?[sd]|[?&]|^https?://", text))
            case ast.Name() | ast.Attribute():
                yield from self._before_a_name(source, node, role)
            case ast.Call():
                yield from self._before_a_call(source, node, role)
            case ast.Subscript() if role is not _Role.URL:
                self.words.update(_texts([node.slice]))
                yield source, node.value, inner
            case ast.Dict() | ast.DictComp() | ast.List() | ast.ListComp() | ast.Tuple() if (
                role is _Role.ITSELF
            ):
                return  # the user's own, whatever it holds
            case ast.ListComp() | ast.GeneratorExp() | ast.SetComp():
                yield source, node.elt, role
            case ast.Subscript():
                return
            case _:
                yield from ((source, child, role) for child in ast.iter_child_nodes(node))

    def _before_a_name(
        self, source: SourceFile, node: ast.Name | ast.Attribute, role: _Role
    ) -> Iterator[_Step]:
        if package := names.package(callees.library_name(self._project, source, node)):
            self.packages.update([] if role is _Role.URL else [package])
            self.words.add(names.last_name(node))
            if isinstance(node, ast.Attribute):
                yield source, node.value, role
            return
        for other, function in callees.own_functions(self._project, source, node):
            yield from ((other, value, role) for value in results(function))
        values = [] if _is_of_a_response(node) else self._values(source, node, role)
        yield from values
        if isinstance(node, ast.Attribute) and not values and role is not _Role.URL:
            self.words.add(node.attr)
            self.reads_a_body |= node.attr in _BODY_READS
            yield source, node.value, _Role.RESPONSE if node.attr in _BODY_READS else role

    def _values(self, source: SourceFile, node: ast.expr, role: _Role) -> list[_Step]:
        """Return what a name was given. A parameter has its value from the call on this trail, if any."""
        binders = _latest(source, node, self._project.binders(source, node))
        inner = _Role.HOLDER if role is _Role.ITSELF else role
        steps: list[_Step] = []
        for other, binder in binders:
            if isinstance(binder, ast.arg):
                passed = self._project.values(source, node)
                on_the_trail = [one for one in passed if self._is_in_a_caller(one)]
                steps += [(*one, role) for one in on_the_trail or passed]
            elif value := names.assigned(other, binder):
                steps.append((other, value, role))
                stored = () if role is _Role.ITSELF else _stored_in(self._project, other, binder)
                steps += [(*one, role) for one in stored]
            elif whole := _unpacked_from(other, binder):
                steps.append((other, whole, inner))
        return steps

    def _is_in_a_caller(self, value: Located[ast.expr]) -> bool:
        return any(
            source is value.source and source.within(value.node, call) for source, call in self._callers
        )

    def _before_a_call(self, source: SourceFile, call: ast.Call, role: _Role) -> Iterator[_Step]:
        name, given = names.last_name(call.func), [*call.args, *(one.value for one in call.keywords)]
        if role is not _Role.URL and self._is_a_request(source, call, role):
            self.sends.add(name)
            urls = [
                *call.args[: 1 if name in METHODS else 2],
                *(k.value for k in call.keywords if k.arg == "url"),
            ]
            yield from ((source, url, _Role.URL) for url in urls)
        elif callees.own_functions(self._project, source, call.func) and not _is_of_a_response(call.func):
            self._callers.append(Located(source, call))
            yield source, call.func, role
        elif role is _Role.URL:
            yield from ((source, one, role) for one in [call.func, *given] if name in _URL_MAKERS)
            if name in _URL_MAKERS and isinstance(call.func, ast.Attribute):
                yield source, call.func.value, role
        elif name == "get" and isinstance(call.func, ast.Attribute):
            self.words.update(_texts(call.args[:1]))
            yield source, call.func.value, _Role.HOLDER if role is _Role.ITSELF else role
        elif not (name in ("dict", "list") and role is _Role.ITSELF):
            yield from ((source, one, role) for one in [call.func, *given])

    def _is_a_request(self, source: SourceFile, call: ast.Call, role: _Role) -> bool:
        """Tell `session.get` from a dictionary's: by the object's maker, or by the use of the result."""
        if names.last_name(call.func) not in _SENDERS:
            return False
        receiver = call.func.value if isinstance(call.func, ast.Attribute) else call.func
        makers = callees.library_names(self._project, source, receiver)
        is_of_a_client = any(
            names.package(one) in CLIENTS and names.member(one) not in _SENDERS for one in makers
        )
        is_imported = names.package(callees.library_name(self._project, source, call.func)) in CLIENTS
        is_own = bool(callees.own_functions(self._project, source, call.func))
        return is_imported or is_of_a_client or (role is _Role.RESPONSE and not is_own)


def _texts(nodes: Iterable[ast.AST]) -> list[str]:
    return [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]


def _is_of_a_response(node: ast.AST) -> bool:
    """Check for `x.json` and the like, which an attribute of some class of the user's must not hide."""
    return (
        isinstance(node, ast.Attribute) and node.attr in _BODY_READS and names.last_name(node.value) != "self"
    )


def _latest(source: SourceFile, use: ast.expr, binders: list[Located[ast.AST]]) -> list[Located[ast.AST]]:
    """Of the assignments to a name in the body that reads it, keep the last one before the read."""
    function, start = source.function(use), source.start(source.statement(use))
    near = [one for one in binders if one.source is source and isinstance(one.node, ast.Name)]
    earlier = [
        one for one in near if source.function(one.node) is function and source.start(one.node) < start
    ]
    return [max(earlier, key=lambda one: source.start(one.node))] if earlier else binders


def _unpacked_from(source: SourceFile, target: ast.AST) -> ast.expr | None:
    """Return what a loop or an assignment takes this target out of."""
    if isinstance(target, Function | ast.ClassDef | ast.alias):
        return None
    for outer in source.ancestors(target):
        if isinstance(outer, ast.For | ast.AsyncFor | ast.comprehension):
            return outer.iter
        if isinstance(outer, ast.stmt | ast.NamedExpr):
            return outer.value if isinstance(outer, ast.Assign | ast.NamedExpr) else None
    return None


def _stored_in(project: Codebase, source: SourceFile, binder: ast.AST) -> Iterator[Located[ast.expr]]:
    """Yield what the code puts into the list or the dictionary of this name."""
    for other, use in project.references(source, binder):
        outer = other.parent(use)
        if (
            isinstance(outer, ast.Attribute)
            and outer.attr in _STORES
            and (call := names.call_of(other, outer))
        ):
            yield from (Located(other, one) for one in call.args)
        elif isinstance(outer, ast.Subscript) and (value := names.assigned(other, outer)):
            yield Located(other, value)
