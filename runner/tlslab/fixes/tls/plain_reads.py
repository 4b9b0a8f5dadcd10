"""Tells whether a client only reads. A GET with a query or a body may act, as one that sends a text does."""

import ast
import re

from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.source import amounts, arguments, names
from tlslab.fixes.source.codebase import CallSite, Codebase, Located
from tlslab.fixes.source.source_file import SourceFile, results
from tlslab.fixes.tls.request_sites import RequestSite, sites_in

_READS = ("GET", "HEAD", "OPTIONS")
_SAY_NOTHING = ("url", "headers", "auth", "timeout", "verify", "cert", "proxies", "stream", "allow_redirects")
_HAS_A_QUERY = re.compile(r"\?|urlencode|\bquery\s*=")
_MOST_VALUES = 200


def are_all(run: FaultyRun, client: CallSite) -> bool:
    """Check that no request that the server saw, or that any file sends by the client, carries more."""
    seen = run.result.behaviour.transcript.distinct() if run.result.behaviour else []
    if any(one.method not in _READS or "?" in one.url or one.body for one in seen):
        return False
    module = client.source.name.removesuffix(".py").removesuffix("/__init__").rpartition("/")[2]
    target = names.last_name(names.target_of(*client) or client.node.func)
    project = run.files.mentioning(module, target).overlaid_with(run.project)
    sites = [site for site in sites_in(project) if site.client == client]
    return bool(sites) and all(_is_plain(project, one) for one in sites) and _is_left_plain(project, client)


def _is_plain(project: Codebase, site: RequestSite) -> bool:
    call, method = site.call, names.last_name(site.function).upper()
    if call is None or arguments.has_starred(call):
        return False
    given = arguments.following(call, site.function)
    if method == "REQUEST" and given:
        method, given = amounts.text_of(given[0]).upper(), given[1:]
    if method not in _READS or given[1:] or any(one.arg not in _SAY_NOTHING for one in call.keywords):
        return False
    urls = [*given, *(one.value for one in arguments.keywords(call, "url"))]
    return not any(_may_have_a_query(project, site.source, url) for url in urls)


def _may_have_a_query(project: Codebase, file: SourceFile, url: ast.expr) -> bool:
    reached = [Located(file, url)]
    for source, node in reached:
        if _HAS_A_QUERY.search(source.of(node)) or len(reached) > _MOST_VALUES:
            return True
        for read in filter(names.is_read, source.find(ast.expr, node)):
            more = project.values(source, read)
            for other, binder in project.binders(source, read):
                more += [Located(other, value) for value in (*results(binder), *_fed_by(other, binder))]
            reached += [one for one in dict.fromkeys(more) if one not in reached]
    return False


def _fed_by(source: SourceFile, binder: ast.AST) -> list[ast.expr]:
    """Return what a loop or a `+=` gives to its target."""
    match source.parent(binder):
        case ast.For(iter=value) | ast.comprehension(iter=value) | ast.AugAssign(value=value):
            return [value]
    return []


def _is_left_plain(project: Codebase, client: CallSite) -> bool:
    """Check that the client has no parameters of its own, and is not lent to a library that sends by it."""
    if project.classes(*client):
        return False
    owners = [
        Located(source, one.value) for source, one in project.find(ast.Attribute) if one.attr == "params"
    ]
    for source, call in project.calls():
        if not (project.functions(source, call.func) or project.classes(source, call)):
            owners += [Located(source, value) for value in arguments.values(call) if names.is_read(value)]
    return not any(client in project.origins(*owner) for owner in owners)
