"""Copes with a server that closes a kept connection just as the next request is sent on it."""

import ast
from collections.abc import Sequence
from functools import partial

from tlslab.analysis.refusals import Refusal, refusals_in
from tlslab.fixes.edits import call_sites, known_pools
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.offers import Candidates, Drafts, offer
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.source import arguments, blocks, imports, names
from tlslab.fixes.source.codebase import CallSite
from tlslab.fixes.source.draft import indented, moved_text
from tlslab.fixes.source.source_file import Unsuitable
from tlslab.fixes.tls import adapters
from tlslab.fixes.tls.request_sites import CONNECTIONS, SESSIONS, RequestSite, failing, sites_in

ORDER = 2
_TWICE = "A request that the server did act on, a POST too, may be sent twice"
_NO_REUSE = "Each request now pays for a handshake"


def propose(run: FaultyRun) -> Candidates:
    if Refusal.STALE_CONNECTION not in refusals_in(run.result):
        return
    sites, best = sites_in(run.project), Priority(Tier.EVIDENT)
    clients = dict.fromkeys((site.client, site.kind) for site in failing(run, sites) if site.client)
    for client, kind in clients:
        again, anew = f"retry once in the client of {client}", f"keep no connection in the client of {client}"
        if kind in SESSIONS:
            yield from offer(again, best, partial(_retry, run, client, False))
        if kind in SESSIONS or kind.startswith("urllib3."):
            write = partial(_retry, run, client, True)
            yield from offer(f"{again}, whatever the method", Priority(Tier.LIKELY, 6), write, _TWICE)
        elif kind in CONNECTIONS:
            own = [site for site in sites if site.client == client]
            yield from offer(again, best, partial(_send_again, run, own), _TWICE)
        elif kind.startswith(("httpx.", "aiohttp.")):
            write = partial(known_pools.keep_none, run.project, client, kind)  # they cannot resend
            yield from offer(anew, best, write, _NO_REUSE)


def _retry(run: FaultyRun, client: CallSite, any_method: bool, drafts: Drafts) -> None:
    """Give the client one retry. By default urllib3 repeats only the methods that are safe to repeat."""
    project, (source, call) = run.project, client

    def retries(site: CallSite) -> str:
        if not any_method:
            return "1"
        keyword = "allowed_methods" if run.version("urllib3") >= (1, 26) else "method_whitelist"
        policy = imports.refer(drafts[site.source], "urllib3.util", "Retry", site.node, bare=True)
        return f"{policy}(1, {keyword}=None)"

    holders, keyword = [client], "retries"
    if call_sites.kind(project, client) in SESSIONS:
        mounts, keyword = adapters.mounts_of(project, client), "max_retries"
        holders = [one for mount in mounts for one in adapters.adapters_of(project, mount)]
    for holder in dict.fromkeys(holders):
        present = arguments.keyword(holder.node, keyword)
        if present and holder.source.of(present.value) not in ("0", "False"):
            raise Unsuitable(f"{holder} has a policy of retries already")
        arguments.put(drafts[holder.source], holder.node, keyword, retries(holder))
    if not holders and (target := names.target_of(source, call)):
        draft, argument = drafts[source], f"max_retries={retries(client)}"
        mount = known_pools.mount_text(draft, source.of(target), argument, call)
        drafts[source].insert_once_bound(call, mount)


def _send_again(run: FaultyRun, sites: Sequence[RequestSite], drafts: Drafts) -> None:
    """Close the HTTPSConnection and repeat the request, with which it connects again."""
    for site in sites:
        source, draft, method = site.source, drafts[site.source], site.function
        if names.last_name(method) != "request":
            continue
        statement = source.statement(method)
        block = source.block(statement)
        pair = block[block.index(statement) :][:2]
        called = [names.last_name(call.func) for call in source.find(ast.Call, pair[-1])]
        if "getresponse" not in called or hasattr(pair[-1], "body") or not isinstance(method, ast.Attribute):
            raise Unsuitable(f"the request at {site} is not followed at once by getresponse()")
        errors = "ConnectionError"
        if run.python < (3, 5):
            module = "http.client" if run.python >= (3,) else "httplib"
            errors = f"(IOError, {imports.refer(draft, module, 'BadStatusLine', statement)})"
        again = "\n".join(moved_text(source, one, comments=False) for one in pair)
        again = f"{source.of(method.value)}.close()\n{again}"
        blocks.wrap(draft, pair, "try:")
        draft.insert_after(pair[-1], f"except {errors}:\n{indented(again, source.indent_step)}")
