"""Finds where the user's code sends requests, and which call holds the TLS settings of each."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tlslab.analysis.findings.handled_error import HandledError
from tlslab.fixes.edits import call_sites, instances
from tlslab.fixes.edits.faulty_run import FaultyRun, package_of
from tlslab.fixes.source import arguments, names
from tlslab.fixes.source.codebase import CallSite, Codebase, Located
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
    call: ast.Call | None  # what gives the function its arguments; None where it takes no keywords, as `map`
    kind: str  # of the client, or of the function if there is none
    client: CallSite | None
    origins: list[UrlOrigin] | None  # None if the text does not show where all of its requests go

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
    """Return every request. A client that is only passed to a library counts as one that may go anywhere."""
    found = list(_requests_in(project))
    used = {site.client for site in found}
    for client in project.calls():
        if client not in used and (kind := call_sites.kind(project, client)) in _CLIENTS:
            found.append(RequestSite(client.source, client.node.func, None, kind, client, None))
    return found


def _requests_in(project: Codebase) -> Iterator[RequestSite]:
    for source, node in project.reads():
        if isinstance(source.parent(node), ast.Attribute):
            continue
        if (kind := call_sites.short_name(names.qualified(source, node))) in _FUNCTIONS:
            yield _site(project, source, node, kind, None)
        elif isinstance(node, ast.Attribute) and node.attr in _METHODS:
            for client in project.origins(source, node.value):
                if (kind := call_sites.kind(project, client)) in _CLIENTS:
                    yield _site(project, source, node, kind, client)


def _site(
    project: Codebase, source: SourceFile, node: ast.expr, kind: str, client: CallSite | None
) -> RequestSite:
    call, given = None, []
    if isinstance(outer := source.parent(node), ast.Call):
        given = arguments.following(outer, node)
        call = outer if outer.func is node or names.last_name(outer.func) in _PASS_ON else None
    name = names.member(names.qualified(source, node)) or names.last_name(node)
    if name in _METHOD_FIRST or (name == "urlopen" and kind.startswith("urllib3.")):
        given = given[1:]
    origins = _origins_of_argument(project, source, call, given, "url")
    is_absolute = any(origin.host for origin in origins or ())
    if client and kind in _FOR_ONE_HOST:
        origins = _origins_of_argument(project, *client, client.node.args, "host")
    elif client and arguments.keyword(client.node, "base_url") and not is_absolute:
        origins = _origins_of_argument(project, *client, [], "base_url")
    return RequestSite(source, node, call, kind, client, origins)


def _origins_of_argument(
    project: Codebase, source: SourceFile, call: ast.Call | None, given: Sequence[ast.expr], name: str
) -> list[UrlOrigin] | None:
    keyword = arguments.keyword(call, name) if call else None
    url = keyword.value if keyword else next(iter(given), None)
    return origins_of(project, Located(source, url)) if url else None


def stacks_of_failure(run: FaultyRun) -> list[list[Frame]]:
    behind = run.result.failure.behind(run.result.error) if run.result.failure else []
    caught = [error.stack for error in behind] + [
        one.stack for one in HandledError.among(run.result.findings)
    ]
    return [stack for stack in (run.result.error_stack, *run.result.hang_stacks, *caught) if stack]


def failing(run: FaultyRun, sites: Sequence[RequestSite]) -> list[RequestSite]:
    """Return the requests on the failure's stacks or, if there are none, those that ran, by library."""
    stacks = stacks_of_failure(run)
    on_stack: list[RequestSite] = []
    for stack in stacks:
        for statement in (position.statement for position in run.project.positions(stack)):
            if here := [site for site in sites if statement is site.source.statement(site.function)]:
                on_stack += here
                break
    libraries = {package_of(frame) for stack in stacks for frame in stack}
    ran = [site for site in sites if run.has_run(site.source, site.function)]
    return list(dict.fromkeys(on_stack)) or [site for site in ran if site.library in libraries] or ran
