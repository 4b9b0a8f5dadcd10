"""Finds the values that code works out once and keeps, and among them the pools and SSL contexts."""

import ast
from collections.abc import Iterator, Sequence

from tlslab.fixes.cure import Cure
from tlslab.fixes.edits import call_sites, instances
from tlslab.fixes.source import counterparts, lifetimes, names
from tlslab.fixes.source.codebase import CallSite, Codebase, Located
from tlslab.fixes.source.source_file import Function, SourceFile
from tlslab.fixes.source.statement_changes import Statement, parts, statements

PARTS_OF_CLIENTS = ("requests.HTTPAdapter", "httpx.HTTPTransport")
_POOLS = (
    *PARTS_OF_CLIENTS,
    *("requests.Session", "requests.session", "httpx.Client", "boto3.client", "boto3.resource"),
    *("urllib3.PoolManager", "urllib3.ProxyManager", "urllib3.HTTPSConnectionPool"),
    *("urllib3.HTTPConnectionPool", "urllib3.connection_from_url", "httplib2.Http", "pycurl.Curl"),
    *("http.HTTPSConnection", "http.HTTPConnection", "httplib.HTTPSConnection", "httplib.HTTPConnection"),
)
_ASYNC_POOLS = (
    *("httpx.AsyncClient", "httpx.AsyncHTTPTransport", "aiohttp.ClientSession", "aiohttp.TCPConnector"),
)


def kept_values(found: Sequence[Statement]) -> list[Located[ast.AST]]:
    """Return the parts of the statements whose results outlive a call."""
    return [Located(source, part) for source, node in found for part in _kept_parts(source, node)]


def _kept_parts(source: SourceFile, node: ast.stmt) -> Sequence[ast.AST]:
    function = source.function(node)
    if isinstance(node, Function):
        body = node.body if lifetimes.cache_of(node) else []
        return [*body, *node.args.defaults, *filter(None, node.args.kw_defaults)]
    if function and lifetimes.cache_of(function):
        return parts(node)
    if not isinstance(node, ast.Assign | ast.AnnAssign) or node.value is None:
        return []
    if function is None:
        is_in_a_loop = any(isinstance(one, ast.For | ast.While) for one in source.ancestors(node))
        return [] if is_in_a_loop else [node.value]
    targets = node.targets if isinstance(node, ast.Assign) else [node.target]
    return [node.value] if any(_outlives(source, function, one) for one in targets) else []


def _outlives(source: SourceFile, function: Function, target: ast.expr) -> bool:
    root = names.root(target)
    if not isinstance(root, ast.Name):
        return False
    if root is not target and root.id in ("self", "cls"):
        return True
    return names.resolve(source, root) == names.bindings(source, root.id, source.tree)


def new_pools(cure: Cure) -> list[CallSite]:
    """Return the calls whose blocking connections now outlive a call, and did not before."""
    seen = [
        call_sites.kind(cure.before.project, site)
        for site, making in call_sites.makings(cure.before).items()
        if not making.sends and any(one.base in _POOLS for one in making.built)
    ]
    return _newly_kept(cure, [*_POOLS, *filter(None, seen)])


def keeps_more_tls(cure: Cure) -> bool:
    """Check that the change keeps an SSL context, or connections that were opened with one."""
    if new_pools(cure) or _newly_kept(cure, list(instances.CONTEXTS)):
        return True
    before, after = (
        sum(call_sites.kind(project, one) in _ASYNC_POOLS for one in project.calls())
        for project in (cure.before.project, cure.after)
    )
    return after > before or bool(_newly_kept(cure, _ASYNC_POOLS))


def _newly_kept(cure: Cure, kinds: Sequence[str]) -> list[CallSite]:
    before, after = (
        [(call_sites.kind(project, site), site) for site in dict.fromkeys(kept_calls(project, cure.edited))]
        for project in (cure.before.project, cure.after)
    )
    new = counterparts.unmatched(
        after, before, lambda one: (one[0], counterparts.scope_name(*one[1])), lambda one: one[0]
    )
    return [site for kind, site in new if kind in kinds]


def kept_calls(project: Codebase, files: Sequence[str]) -> Iterator[CallSite]:
    """Yield the calls whose results are kept, be it as a part of another object."""
    for source, value in kept_values(statements(project, files)):
        if isinstance(value, ast.stmt):
            continue
        if isinstance(value, ast.Attribute) and value.attr == "poolmanager":
            value = value.value
        reached = [*project.origins(source, value)]
        for file, call in reached:
            yield Located(file, call)
            is_a_method = isinstance(call.func, ast.Attribute) and not names.qualified(file, call.func)
            given = [] if is_a_method else [*call.args, *(one.value for one in call.keywords)]
            inner = (Located(file, one) for one in given if isinstance(one, ast.Call))
            reached += [one for one in inner if one not in reached]
