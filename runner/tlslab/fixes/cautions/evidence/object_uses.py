"""Finds where the user's code sets up an object or sends through it, and which object that may be."""

import ast
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from tlslab.fixes.edits import call_sites, instances
from tlslab.fixes.source import arguments, callees, counterparts, lifetimes, names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.lifetimes import Lifetime
from tlslab.fixes.source.source_file import SourceFile

_SETS_UP = re.compile(r"mount|setopt|update|setdefault|append|(load|set|add|register)(_\w+)?")
_TAKE_A_CONTEXT = ("verify", "context", "ssl_context")
_SEND_BY_THEMSELVES = re.compile(r"(requests|httpx|aiohttp|urllib3|urllib2|urllib\.request)\.[a-z]+")


@dataclass(frozen=True, eq=False)
class Use:
    site: Located[ast.expr]
    action: str
    """What is done with the object, such as `.get`, `.headers[]` or `passed`."""
    makers: Mapping[Located[ast.expr], Lifetime]
    """Empty for a function such as `requests.get`, which makes a client for the one request."""
    given: tuple[ast.expr, ...] | None = None
    """The values that the object is given to keep. None if it is only used."""
    subject: str = ""
    """The first argument or the key, which tells one use from another."""
    receiver: str = ""
    """The kind of the library's call that the object is passed to."""

    @property
    def lifetime(self) -> Lifetime:
        return max(self.makers.values(), default=Lifetime.CALL)

    @property
    def scope(self) -> counterparts.ScopeName:
        return counterparts.scope_name(*self.site)

    @property
    def key(self) -> tuple[str, str]:
        return self.action, self.subject


def uses_in(project: Codebase, files: Collection[str]) -> list[Use]:
    found: list[Use] = []
    for source, node in (site for site in project.find(ast.expr) if site.source.name in files):
        outer = source.parent(node)
        is_inner = isinstance(outer, ast.Attribute | ast.Subscript) and outer.value is node
        if not is_inner and isinstance(node, ast.Name | ast.Attribute | ast.Subscript | ast.Call):
            found += _through_a_member(project, source, node)
            found += _as_an_argument(project, source, node)
    return found


def _through_a_member(project: Codebase, source: SourceFile, node: ast.expr) -> Iterator[Use]:
    site, outer = Located(source, node), source.parent(node)
    following = arguments.following(outer, node) if isinstance(outer, ast.Call) else []
    subjects = [node.slice] if isinstance(node, ast.Subscript) else following[:1]
    subject = "".join(map(ast.dump, subjects))
    if _SEND_BY_THEMSELVES.fullmatch(dotted := names.qualified(source, node)):
        yield Use(site, f".{names.member(dotted)}", {}, subject=subject)
    given, action, part = _given(source, node), "", node
    if given is None and (names.last_name(node) in instances.CLOSES or not isinstance(outer, ast.Call)):
        return
    while isinstance(part, ast.Attribute | ast.Subscript):
        action, part = (f".{part.attr}" if isinstance(part, ast.Attribute) else "[]") + action, part.value
        if makers := _objects(project, source, part):
            yield Use(site, action, makers, given, subject)
            return


def _given(source: SourceFile, node: ast.expr) -> tuple[ast.expr, ...] | None:
    outer = source.parent(node)
    if value := names.assigned(source, node):
        return (value,)
    if isinstance(outer, ast.Call) and outer.func is node and _SETS_UP.fullmatch(names.last_name(node)):
        return tuple(arguments.values(outer))
    return None


def _as_an_argument(project: Codebase, source: SourceFile, node: ast.expr) -> Iterator[Use]:
    """Yield an object that a library is given. It loads a `cert` beside a context into that context."""
    keyword = source.parent(node)
    call = source.parent(keyword) if isinstance(keyword, ast.keyword) else keyword
    if not isinstance(call, ast.Call) or call.func is node:
        return
    if callees.library_name(project, source, call.func) and (makers := _objects(project, source, node)):
        is_a_context = isinstance(keyword, ast.keyword) and keyword.arg in _TAKE_A_CONTEXT
        certificates = arguments.keywords(call, "cert", "cert_file") if is_a_context else []
        given = tuple(one.value for one in certificates) or None
        receiver = call_sites.kind_at(project, source, call)
        yield Use(Located(source, node), "passed", makers, given, receiver, receiver)


def _objects(project: Codebase, source: SourceFile, node: ast.expr) -> dict[Located[ast.expr], Lifetime]:
    """Return the makers that are dictionaries, a library's calls or the user's classes."""
    return {
        site: lifetime
        for site, lifetime in lifetimes.makers(project, source, node).items()
        if not isinstance(call := site.node, ast.Call)
        or project.callee(site.source, call)
        or project.classes(site.source, call)
    }
