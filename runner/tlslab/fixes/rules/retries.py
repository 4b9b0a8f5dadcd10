"""Changes when a client sends a request again.

Where a server closes a kept connection just as the next request is sent on it, the client cannot tell whether
the server acted on that request. So only a plain read is sent again. For any other, the client keeps no
connection that the server could close.
"""

import ast
from collections.abc import Sequence
from functools import partial

from tlslab.analysis.findings.shared_connection import SharedConnection
from tlslab.analysis.refusals import Refusal, refusals_in
from tlslab.fixes.edits import instances, known_pools
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.offers import Candidates, Drafts, offer
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.source import arguments, names
from tlslab.fixes.source.codebase import CallSite
from tlslab.fixes.source.source_file import Unsuitable
from tlslab.fixes.state import http_methods
from tlslab.fixes.tls import mounts, plain_reads
from tlslab.fixes.tls.request_sites import CONNECTIONS, SESSIONS, RequestSite, failing, sites_in

ORDER = 2
_SEEN = "the server closed a kept connection as a request was sent on it"
_RETRIED = "A read that times out is tried again too, and then raises ConnectionError in place of ReadTimeout"
_NO_REUSE = "No request is sent twice, but each now pays for a handshake"


def propose(run: FaultyRun) -> Candidates:
    if Refusal.STALE_CONNECTION not in refusals_in(run.result) or run.findings(SharedConnection):
        return
    sites, best = sites_in(run.project), Priority(Tier.EVIDENT)
    for client, kind in dict.fromkeys(
        (site.client, site.kind) for site in failing(run, sites) if site.client
    ):
        own = [site for site in sites if site.client == client]
        if kind in SESSIONS and _can_retry(run, client):
            write = partial(_retry, run, client)
            yield from offer(
                f"retry once in the client of {client}", best, write, note=_RETRIED, observation=_SEEN
            )
        write = partial(_keep_none, run, client, kind, own)
        name = f"keep no connection in the client of {client}"
        yield from offer(name, best.after(), write, note=_NO_REUSE, observation=_SEEN)


def _can_retry(run: FaultyRun, client: CallSite) -> bool:
    """Check that all requests are plain reads, and that no code waits for the error that a retry replaces.

    urllib3 repeats even a POST after a TLS error, whatever its list of methods.
    """
    caught = (source.of(one.type) for source, one in run.project.find(ast.ExceptHandler) if one.type)
    if http_methods.was_seen(run.result) or any("Timeout" in text for text in caught):
        return False
    return plain_reads.are_all(run, client)


def _retry(run: FaultyRun, session: CallSite, drafts: Drafts) -> None:
    project, (source, call) = run.project, session
    present = mounts.on(run, session)
    for mount in present:
        for adapter in mounts.adapters_of(project, mount) or [mount]:
            is_plain = names.qualified(adapter.source, adapter.node.func).startswith("requests.")
            if not is_plain or adapter.node.args[2:] or arguments.keywords(adapter.node, "max_retries", None):
                raise Unsuitable(f"the adapter that {mount} mounts may have a policy of retries already")
    for adapter in dict.fromkeys(one for mount in present for one in mounts.adapters_of(project, mount)):
        arguments.put(drafts[adapter.source], adapter.node, "max_retries", "1")
    if not present and (target := names.target_of(source, call)):
        draft = drafts[source]
        draft.insert_once_bound(call, known_pools.mount_text(draft, source.of(target), "max_retries=1", call))


def _keep_none(
    run: FaultyRun, client: CallSite, kind: str, sites: Sequence[RequestSite], drafts: Drafts
) -> None:
    source, call = client
    name, value = source.quoted("Connection"), source.quoted("close")
    if kind in SESSIONS and (target := names.target_of(source, call)):
        drafts[source].insert_once_bound(call, f"{source.of(target)}.headers[{name}] = {value}")
    elif kind.startswith("urllib3.") and not (call.args[1:] or arguments.keywords(call, "headers", None)):
        arguments.put(drafts[source], call, "headers", f"{{{name}: {value}}}")
    elif kind in CONNECTIONS:
        _close_first(client, sites, drafts)
    elif kind.startswith(("httpx.", "aiohttp.")):
        known_pools.keep_none(run, client, kind, drafts)


def _close_first(client: CallSite, sites: Sequence[RequestSite], drafts: Drafts) -> None:
    """Close an HTTPSConnection before each request, with which it connects again."""
    members = {names.last_name(client.source.parent(use) or use) for use in instances.instance(*client).uses}
    if members & {"sock", "connect"}:
        raise Unsuitable(f"your code opens or checks the socket of {client} itself")
    for site in sites:
        source, method = site.source, site.function
        match source.parent(method):
            case ast.Call(func=ast.Attribute(value=connection, attr="request" | "putrequest")) if (
                names.is_read(connection)
            ):
                drafts[source].insert_before(source.statement(method), f"{source.of(connection)}.close()")
