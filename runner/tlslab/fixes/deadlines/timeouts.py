"""Gives a request, a client or an SDK's call the timeout that it takes as an argument."""

import ast
import re
from collections.abc import Iterator

from tlslab.fixes.deadlines.endless_calls import EndlessCall
from tlslab.fixes.edits import call_sites
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.offers import Drafts
from tlslab.fixes.source import arguments, imports, names
from tlslab.fixes.source.codebase import CallSite, Located
from tlslab.fixes.tls.request_sites import RequestSite

SECONDS = 30
_KEYWORD = re.compile(r"_?((requests?|read|socket|http|default)_)?timeout(_s|_secs?|_seconds)?")
_SET_BY_THE_CLIENT = ("httpx", "aiohttp", "urllib3", "http")
_IN_A_HOLDER = {"httpx.Timeout": "read", "urllib3.Timeout": "read", "aiohttp.ClientTimeout": "total"}
_POSITION_IN_URLOPEN = 2


def give(run: FaultyRun, requests: list[RequestSite], drafts: Drafts) -> None:
    """Set each request's timeout, or its client's where that has one and the request does not override it."""
    done: set[ast.AST] = set()
    for request in requests:
        source, taker = request.source, _taker(request)
        if (key := taker.node if taker else request.function) in done:
            continue
        done.add(key)
        if taker:
            put(run, taker, drafts, library=request.library, done=done)
        elif not _is_only_lent(request):  # it is handed to a `map`, which passes no keywords
            partial = imports.refer(drafts[source], "functools", "partial", request.function, bare=True)
            text = f"{partial}({source.of(request.function)}, timeout={SECONDS})"
            drafts[source].replace(request.function, text)


def _is_only_lent(request: RequestSite) -> bool:
    return bool(request.client and request.function is request.client.node.func)


def _taker(request: RequestSite) -> CallSite | None:
    call = request.call
    is_overridden = call and arguments.keyword(call, "timeout")
    if request.client and request.library in _SET_BY_THE_CLIENT and not is_overridden:
        return request.client
    return Located(request.source, call) if call else None


def lacks_one(request: RequestSite) -> bool:
    """Check that a request of a client with no default has no `timeout` written, or `timeout=None`."""
    taker = _taker(request)
    if not taker:
        return False
    if given := arguments.keyword(taker.node, "timeout"):
        return _is_off(given.value)
    return request.library not in ("httpx", "aiohttp") and arguments.are_written_out(taker.node)


def put(
    run: FaultyRun,
    site: CallSite,
    drafts: Drafts,
    keyword: str = "timeout",
    library: str = "",
    done: set[ast.AST] | None = None,
) -> None:
    """Set a call's timeout. Of one that it has, only the part that is off changes."""
    (source, call), draft = site, drafts[site.source]
    given = getattr(arguments.keyword(call, keyword), "value", None)
    if library == "urllib" and names.last_name(call.func) in ("urlopen", "open"):
        given = given or next(iter(call.args[_POSITION_IN_URLOPEN:]), None)
    if given and _fill_parts(run, Located(source, given), drafts, set() if done is None else done):
        return
    if given and isinstance(given, ast.Constant) and not _is_off(given):
        return
    value = str(SECONDS)
    if library == "aiohttp":
        value = f"{imports.refer(draft, 'aiohttp', 'ClientTimeout', call)}(total={SECONDS})"
    if given:
        kept = f"({source.of(given)})" if isinstance(given, ast.IfExp | ast.NamedExpr) else source.of(given)
        draft.replace(given, value if _is_off(given) else f"{kept} or {value}")
    elif options := arguments.keywords(call, None):  # they may bring one, which then holds
        default = f"{{{source.quoted(keyword)}: {value}}}"
        draft.replace(options[0].value, f"dict({default}, **{source.of(options[0].value)})")
    else:
        arguments.append(draft, call, f"{keyword}={value}")


def _is_off(value: ast.AST) -> bool:
    return isinstance(value, ast.Constant) and not value.value


def _fill_parts(run: FaultyRun, given: Located[ast.expr], drafts: Drafts, done: set[ast.AST]) -> bool:
    """Set the limit on reading in a pair or an object of timeouts. Return False if it is neither."""
    is_found = False
    for source, node in [given, *run.project.values(*given)]:
        keyword = _IN_A_HOLDER.get(call_sites.kind_at(run.project, source, node))
        is_found = is_found or bool(keyword) or isinstance(node, ast.Tuple)
        if node in done:
            continue
        done.add(node)
        if isinstance(node, ast.Tuple):
            for part in filter(_is_off, node.elts):
                drafts[source].replace(part, str(SECONDS))
        elif keyword and isinstance(node, ast.Call):
            present = arguments.keyword(node, keyword)
            if not present and node.args and _is_off(node.args[0]):
                drafts[source].replace(node.args[0], str(SECONDS))
            elif _is_off(present.value) if present else not node.args:
                arguments.put(drafts[source], node, keyword, str(SECONDS))
    return is_found


def of_an_sdk(call: EndlessCall) -> Iterator[tuple[CallSite, str]]:
    """Yield the waiting call and what made its client, each with its keyword for a timeout."""
    seen = call_sites.makings(call.run)
    for site in call.objects:
        parameters = seen[site].parameters if site in seen else ()
        written = [one.arg or "" for one in site.node.keywords]
        if keyword := next(filter(_KEYWORD.fullmatch, [*written, *parameters]), None):
            yield site, keyword
    for site in call.objects:  # what takes any keyword, or was not seen to be built, may take the usual one
        is_open = "**" in seen[site].parameters if site in seen else _is_a_client(call, site)
        if is_open:
            yield site, "timeout"


def _is_a_client(call: EndlessCall, site: CallSite) -> bool:
    """Check for a class of a library that is on the stack."""
    dotted = call.run.project.callee(*site)
    return names.package(dotted) in call.modules - {""} and names.member(dotted)[:1].isupper()
