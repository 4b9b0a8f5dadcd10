"""Copes with a server that closes a kept connection just as the next request is sent on it."""

import ast
from collections.abc import Iterator, Sequence
from functools import partial

from tlslab.analysis.refusals import Refusal, refusals_in
from tlslab.fixes.candidate import NARROW_PROMISE, Candidate
from tlslab.fixes.edits import call_sites
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.offers import Drafts, offer
from tlslab.fixes.source import arguments, blocks, imports, names
from tlslab.fixes.source.codebase import Located
from tlslab.fixes.source.draft import indented, moved_text
from tlslab.fixes.source.source_file import Unsuitable
from tlslab.fixes.tls import adapters, request_sites
from tlslab.fixes.tls.request_sites import RequestSite

ORDER = 2
_TWICE = "A request that the server did act on, a POST too, may be sent twice"
_NO_REUSE = "Each request now pays for a handshake"


def propose(run: FaultyRun) -> Iterator[Candidate]:
    if Refusal.STALE_CONNECTION not in refusals_in(run.result):
        return
    failed = request_sites.failing(run, request_sites.sites_in(run.project))
    for client, kind in dict.fromkeys((use.client, use.kind) for use in failed if use.client):
        again, anew = f"retry once in the client of {client}", f"keep no connection in the client of {client}"
        if kind in request_sites.SESSIONS or kind.startswith("urllib3."):
            if kind in request_sites.SESSIONS:
                yield from offer(again, NARROW_PROMISE, partial(_retry, run, client, False))
            yield from offer(
                f"{again}, whatever the method", 0.85, partial(_retry, run, client, True), _TWICE
            )
        elif kind in request_sites.CONNECTIONS:
            own = [use for use in request_sites.sites_in(run.project) if use.client == client]
            yield from offer(again, NARROW_PROMISE, partial(_send_again, run, own), _TWICE)
        elif kind.startswith(("httpx.", "aiohttp.")):
            yield from offer(anew, NARROW_PROMISE, partial(_keep_none, run, client, kind), _NO_REUSE)


def _retry(run: FaultyRun, client: Located[ast.Call], any_method: bool, drafts: Drafts) -> None:
    """By default urllib3 repeats only the methods that are safe to repeat."""
    project, (source, call) = run.project, client

    def retries(site: Located[ast.Call]) -> str:
        if not any_method:
            return "1"
        keyword = "allowed_methods" if run.version("urllib3") >= (1, 26) else "method_whitelist"
        policy = imports.refer(drafts[site.source], "urllib3.util", "Retry", site.node, bare=True)
        return f"{policy}(1, {keyword}=None)"

    mounts = adapters.mounts_of(project, client)
    holders = [one for mount in mounts for one in project.origins(mount.source, mount.node.args[1])]
    keyword = "max_retries"
    if call_sites.kind(project, client) not in request_sites.SESSIONS:
        holders, keyword = [client], "retries"
    for holder in dict.fromkeys(holders):
        present = arguments.keyword(holder.node, keyword)
        if present and holder.source.of(present.value) not in ("0", "False"):
            raise Unsuitable(f"{holder} has a policy of retries already")
        arguments.put(drafts[holder.source], holder.node, keyword, retries(holder))
    if not holders and (target := names.target_of(source, call)):
        adapter = imports.refer(drafts[source], "requests.adapters", "HTTPAdapter", call, bare=True)
        given = f"{source.quoted('https://')}, {adapter}(max_retries={retries(client)})"
        drafts[source].insert_once_bound(call, f"{source.of(target)}.mount({given})")


def _send_again(run: FaultyRun, requests: Sequence[RequestSite], drafts: Drafts) -> None:
    """A closed HTTPSConnection connects again with its next request."""
    for use in requests:
        source, draft = use.source, drafts[use.source]
        statement = source.statement(use.function)
        block = source.block(statement)
        pair = block[block.index(statement) :][:2]
        answers = [
            call for call in source.find(ast.Call, pair[-1]) if names.last_name(call.func) == "getresponse"
        ]
        if names.last_name(use.function) != "request":
            continue
        if not answers or hasattr(pair[-1], "body") or not isinstance(use.function, ast.Attribute):
            raise Unsuitable(f"the request at {use} is not followed at once by getresponse()")
        errors = "ConnectionError"
        if run.python < (3, 5):
            module = "http.client" if run.python >= (3,) else "httplib"
            errors = f"(IOError, {imports.refer(draft, module, 'BadStatusLine', statement)})"
        again = [
            f"{source.of(use.function.value)}.close()",
            *(moved_text(source, one, False) for one in pair),
        ]
        blocks.wrap(draft, pair, "try:")
        draft.insert_after(pair[-1], f"except {errors}:\n" + indented("\n".join(again), source.indent_step))


def _keep_none(run: FaultyRun, client: Located[ast.Call], kind: str, drafts: Drafts) -> None:
    """These clients have no setting that repeats a request once it was sent."""
    project, (source, call) = run.project, client
    module = names.package(kind)
    keyword, holder, name, value = (
        ("limits", "Limits", "max_keepalive_connections", "0")
        if module == "httpx"
        else ("connector", "TCPConnector", "force_close", "True")
    )
    if given := arguments.keyword(call, keyword):
        for one in project.origins(source, given.value):
            arguments.put(drafts[one.source], one.node, name, value)
    else:
        most = "max_connections=100, " if module == "httpx" else ""  # the default, which Limits() would drop
        made = f"{imports.refer(drafts[source], module, holder, call)}({most}{name}={value})"
        arguments.append(drafts[source], call, f"{keyword}={made}")
