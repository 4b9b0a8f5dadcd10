"""Keeps a NAT from forgetting a client's idle connection, or keeps the client from using one that it forgot.

SO_KEEPALIVE alone sends its first probe after two hours, so TCP_KEEPIDLE is set too.
"""

import ast
from functools import partial

from tlslab.fixes.deadlines import endless_calls
from tlslab.fixes.deadlines.endless_calls import EndlessCall
from tlslab.fixes.edits import call_sites, known_pools
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.offers import Candidates, Drafts, offer
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.source import amounts, arguments, definitions, imports, names
from tlslab.fixes.source.codebase import CallSite, Position
from tlslab.fixes.source.draft import Draft
from tlslab.fixes.source.source_file import Import, Unsuitable
from tlslab.fixes.tls import mounts
from tlslab.fixes.tls.request_sites import CONNECTIONS, SESSIONS
from tlslab.spec.injections import read_injection

ORDER = 3
_USUAL_SECONDS = 60
_OPTIONS = """\
# Probe an idle connection, so that no NAT forgets it.
{name} = [({socket}.SOL_SOCKET, {socket}.SO_KEEPALIVE, 1)]
if hasattr({socket}, {keepidle}):
    {name}.append(({socket}.IPPROTO_TCP, {socket}.TCP_KEEPIDLE, {seconds}))"""
_ADAPTER = """\
class {name}({base}):
    def init_poolmanager(self, *args, **kwargs):
        options = kwargs.get({key}, {usual})
        kwargs[{key}] = options + {options}
        {base}.init_poolmanager(self, *args, **kwargs)"""
_IDLE_LIMITS = {"httpx.Limits": "keepalive_expiry", "aiohttp.TCPConnector": "keepalive_timeout"}
_NOTE = "The first probe must come sooner than your network forgets a connection"


def propose(run: FaultyRun) -> Candidates:
    for call in endless_calls.in_run(run):
        if call.how == "idle-drop":
            yield from _for_call(call)


def edits(run: FaultyRun) -> Candidates:
    """Yield the edits for a run that lost a request on a dropped connection, whatever ended its wait."""
    injected = run.result.server.injected
    gave_up = [EndlessCall(run, injected.error_stack)] if injected and injected.error_stack else []
    for call in endless_calls.in_run(run) or gave_up:
        yield from (one for one in _for_call(call) if not one.refused)


def _for_call(call: EndlessCall) -> Candidates:
    run, best = call.run, Priority(Tier.EVIDENT)
    for client, kind in dict.fromkeys((one.client, one.kind) for one in call.requests if one.client):
        if kind in SESSIONS or kind.startswith("urllib3."):
            write = partial(_for_session if kind in SESSIONS else _for_pool, run, client)
        elif kind in CONNECTIONS:
            write = partial(_for_connection, call)
        else:
            continue
        yield from offer(f"TCP keepalive for the client of {client}", best, write, note=_NOTE)
    for site in (one for one in run.project.calls() if run.has_run(*one)):
        keyword = _IDLE_LIMITS.get(call_sites.kind(run.project, site))
        if keyword and arguments.keyword(site.node, keyword):
            name, write = f"lower {keyword} at {site}", partial(_expire, run, site, keyword)
            yield from offer(name, best, write, note="An older connection is now made anew")
    if "urllib3" in call.modules and call.positions:
        name, write = (
            "TCP keepalive for all of urllib3's connections",
            partial(_for_all, run, call.positions[-1]),
        )
        yield from offer(name, best.lower(), write, note=_NOTE)


def _seconds(run: FaultyRun) -> int:
    """Return the usual idle time before a probe, or less for a NAT that forgets sooner."""
    forgets = read_injection(run.result.settings.inject or "idle-drop").value or 0
    return max(1, min(_USUAL_SECONDS, int(forgets / 2)))


def _options(run: FaultyRun, draft: Draft, before: ast.stmt) -> str:
    socket = imports.refer(draft, "socket", "SOL_SOCKET", before).rpartition(".")[0]
    if not socket:
        raise Unsuitable(f"{draft.source.name} has no name for the socket module")
    fields = {
        "socket": socket,
        "keepidle": draft.source.quoted("TCP_KEEPIDLE"),
        "seconds": str(_seconds(run)),
    }
    return definitions.from_template(draft, before, "TCP_KEEPALIVE", _OPTIONS, **fields)


def _usual_options(draft: Draft, before: ast.stmt) -> str:
    """Return the expression for urllib3's own options, which turn Nagle's algorithm off."""
    connection = imports.refer(draft, "urllib3.connection", "HTTPConnection", before, bare=True)
    return f"{connection}.default_socket_options"


def _for_session(run: FaultyRun, session: CallSite, drafts: Drafts) -> None:
    """Derive each adapter from the class that it has, so that it keeps its settings. Or else mount one."""
    present = mounts.on(run, session)
    found = [mounts.adapters_of(run.project, mount) for mount in present]
    if not all(found):
        raise Unsuitable(f"it cannot be told which adapters the session of {session} has")
    for source, call in dict.fromkeys(one for adapters in found for one in adapters):
        is_plain = source is session.source and names.qualified(source, call.func).startswith("requests.")
        first = min(call, session.node, key=source.start) if is_plain else call
        before = definitions.anchor(source, first, [call.func])
        drafts[source].replace(call.func, _adapter(run, drafts[source], before, source.of(call.func)))
    source, call = session
    if not any(mounts.is_general(run.project, one) for one in present) and (
        target := names.target_of(source, call)
    ):
        draft, before = drafts[source], definitions.anchor(source, call)
        adapter = _adapter(run, draft, before, known_pools.adapter_class(draft, before))
        draft.insert_once_bound(call, f"{source.of(target)}.mount({source.quoted('https://')}, {adapter}())")


def _adapter(run: FaultyRun, draft: Draft, before: ast.stmt, base: str) -> str:
    fields = {"options": _options(run, draft, before), "usual": _usual_options(draft, before)}
    key = draft.source.quoted("socket_options")
    return definitions.from_template(
        draft, before, "KeepAliveAdapter", _ADAPTER, base=base, key=key, **fields
    )


def _for_pool(run: FaultyRun, pool: CallSite, drafts: Drafts) -> None:
    (source, call), draft = pool, drafts[pool.source]
    if not arguments.are_written_out(call):
        raise Unsuitable(f"the arguments at {pool} may have socket options already")
    given, before = arguments.keyword(call, "socket_options"), definitions.anchor(source, call)
    kept = f"list({source.of(given.value)})" if given else _usual_options(draft, before)
    arguments.put(draft, call, "socket_options", f"{kept} + {_options(run, draft, before)}")


def _for_connection(call: EndlessCall, drafts: Drafts) -> None:
    """Set the options after each request, since an HTTPSConnection may have connected anew for it."""
    for request in call.requests:
        source, function = request.source, request.function
        if (
            isinstance(function, ast.Attribute)
            and function.attr == "request"
            and names.is_read(function.value)
        ):
            draft = drafts[source]
            options, option = (
                _options(call.run, draft, definitions.anchor(source, function)),
                draft.fresh("option"),
            )
            setting = f"{source.of(function.value)}.sock.setsockopt(*{option})"
            draft.insert_after(
                source.statement(function), f"for {option} in {options}:\n{source.indent_step}{setting}"
            )


def _for_all(run: FaultyRun, outermost: Position, drafts: Drafts) -> None:
    """Extend urllib3's list in place, since a default argument holds that very list."""
    if statement := outermost.statement:
        source, draft = outermost.source, drafts[outermost.source]
        above = source.body[: source.top_index(statement)]
        imported = max((at + 1 for at, one in enumerate(above) if isinstance(one, Import)), default=0)
        before = source.body[imported]
        options = _options(run, draft, before)
        definitions.define(draft, before, f"{_usual_options(draft, before)} += {options}")


def _expire(run: FaultyRun, site: CallSite, keyword: str, drafts: Drafts) -> None:
    given = arguments.keyword(site.node, keyword)
    if given and (amounts.of(run.project, site.source, given.value).number or float("inf")) > _seconds(run):
        arguments.put(drafts[site.source], site.node, keyword, str(_seconds(run)))
