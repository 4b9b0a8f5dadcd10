"""Finds where the user's code sends requests, and which call holds the TLS settings of each."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tlslab.fixes.edits import call_sites, instances
from tlslab.fixes.edits.faulty_run import FaultyRun, package_of
from tlslab.fixes.source import arguments, names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.source.source_file import SourceFile
from tlslab.fixes.tls.origins import UrlOrigin, origins_of
from tlslab.results.model import Frame

_FUNCTIONS = {
    *(f"{library}.{verb}" for library in ("requests", "grequests", "httpx") for verb in instances.VERBS),
    *("urllib.urlopen", "urllib2.urlopen", "urllib3.request", "aiohttp.request"),
}
SESSIONS = ("requests.Session", "requests.session", "requests_futures.FuturesSession")
OPENERS = ("urllib.build_opener", "urllib2.build_opener")
CONNECTIONS = ("http.HTTPSConnection", "httplib.HTTPSConnection")
_FOR_ONE_HOST = (*CONNECTIONS, "urllib3.HTTPSConnectionPool", "urllib3.connection_from_url")
_CLIENTS = {
    *SESSIONS,
    *OPENERS,
    *_FOR_ONE_HOST,
    *("urllib3.PoolManager", "urllib3.ProxyManager", "aiohttp.ClientSession"),
    *("httpx.Client", "httpx.AsyncClient"),
}
_LIBRARIES = {"grequests": "requests", "requests_futures": "requests", "urllib2": "urllib", "httplib": "http"}
_METHODS = (*instances.VERBS, "send", "open", "urlopen", "ws_connect", "putrequest", "connect")
_METHOD_FIRST = ("request", "stream", "putrequest")
# They take a function and then its arguments, keywords too.
_PASS_ON = ("spawn", "spawn_n", "submit", "to_thread", "partial")


@dataclass(frozen=True, eq=False)
class RequestSite:
    """One place that sends a request: `requests.get(url)`, or `client.get(url)`."""

    source: SourceFile
    function: ast.expr
    call: ast.Call | None
    """What gives the function its arguments. None where keywords cannot be added, as in `map`."""
    kind: str
    """Of the client, or of the function if there is none."""
    client: Located[ast.Call] | None
    origins: tuple[UrlOrigin, ...] | None
    """None if the text does not show where all of its requests go."""

    @property
    def library(self) -> str:
        package = names.package(self.kind)
        return _LIBRARIES.get(package, package)

    @property
    def keys(self) -> set[str]:
        return {origin.key for origin in self.origins or ()}

    def __str__(self) -> str:
        return self.source.place(self.function)


def sites_in(project: Codebase) -> list[RequestSite]:
    """A client that is only handed to a library counts as one use, whose requests may go anywhere."""
    found = list(_requests_in(project))
    used = {use.client for use in found}
    made = ((site, call_sites.kind(project, site)) for site in project.calls() if site not in used)
    return found + [
        RequestSite(site.source, site.node.func, None, kind, site, None)
        for site, kind in made
        if kind in _CLIENTS
    ]


def _requests_in(project: Codebase) -> Iterator[RequestSite]:
    for source in project.sources.values():
        for node in source.find(ast.expr):
            if not (isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load)):
                continue
            dotted = names.qualified(source, node).removeprefix("six.moves.").removeprefix("eventlet.green.")
            if (kind := f"{names.package(dotted)}.{dotted.rpartition('.')[2]}") in _FUNCTIONS:
                yield from _use(project, source, node, kind, None)
            elif isinstance(node, ast.Attribute) and node.attr in _METHODS:
                for client in project.origins(source, node.value):
                    if (kind := call_sites.kind(project, client)) in _CLIENTS:
                        yield from _use(project, source, node, kind, client)


def _use(
    project: Codebase, source: SourceFile, node: ast.expr, kind: str, client: Located[ast.Call] | None
) -> Iterator[RequestSite]:
    outer = source.parent(node)
    call, given = None, []
    if isinstance(outer, ast.Attribute):
        return
    if isinstance(outer, ast.Call):
        parts = [outer.func, *outer.args]
        given = parts[parts.index(node) + 1 :]
        call = outer if outer.func is node or names.last_name(outer.func) in _PASS_ON else None
    name = names.qualified(source, node).rpartition(".")[2] or names.last_name(node)
    is_method_first = name in _METHOD_FIRST or (name == "urlopen" and kind.startswith("urllib3."))
    url = _argument(call, given[is_method_first:], "url")
    place = Located(source, url) if url else None
    if client and kind in _FOR_ONE_HOST:
        host = _argument(client.node, client.node.args, "host")
        place = Located(client.source, host) if host else None
    elif client and (base := arguments.keyword(client.node, "base_url")):
        place = place if place and _is_absolute(project, place) else Located(client.source, base.value)
    yield RequestSite(source, node, call, kind, client, origins_of(project, place) if place else None)


def _argument(call: ast.Call | None, given: Sequence[ast.expr], name: str) -> ast.expr | None:
    keyword = arguments.keyword(call, name) if call else None
    return keyword.value if keyword else next(iter(given), None)


def _is_absolute(project: Codebase, url: Located[ast.expr]) -> bool:
    return any(origin.host for origin in origins_of(project, url) or ())


def stacks_of_failure(run: FaultyRun) -> list[list[Frame]]:
    result = run.result
    caught = (finding.stack for finding in result.findings if finding.kind == "handled-error")
    return [stack for stack in (result.error_stack, *result.hang_stacks, *caught) if stack]


def failing(run: FaultyRun, uses: Sequence[RequestSite]) -> list[RequestSite]:
    """The uses that the failure's stacks go through or, if they show none, those of the stacks' libraries."""
    stacks = stacks_of_failure(run)
    on_stack: list[RequestSite] = []
    for stack in stacks:
        for position in run.project.positions(stack):
            statement = position.statement
            here = [
                use
                for use in uses
                if use.source is position.source and statement is use.source.statement(use.function)
            ]
            if here:
                on_stack += here
                break
    if on_stack:
        return list(dict.fromkeys(on_stack))
    libraries = {package_of(frame) for stack in stacks for frame in stack}
    return [use for use in uses if use.library in libraries] or list(uses)
