"""Limits the whole time of a call, which no timeout for each read does.

The error is the client's own timeout where the handlers around the call expect that, and else TimeoutError.
"""

import ast
from collections.abc import Callable, Iterator
from functools import partial

from tlslab.fixes.deadlines.endless_calls import EndlessCall
from tlslab.fixes.deadlines.timeouts import SECONDS
from tlslab.fixes.edits import monkey_patches
from tlslab.fixes.edits.offers import Drafts
from tlslab.fixes.source import amounts, arguments, blocks, definitions, imports, names
from tlslab.fixes.source.codebase import CallSite, Located
from tlslab.fixes.source.draft import Draft
from tlslab.fixes.source.source_file import Loop, With

Write = Callable[[Drafts], None]

_OWN_TIMEOUTS = {
    "requests": ("requests", "ReadTimeout"),
    "httpx": ("httpx", "ReadTimeout"),
    "aiohttp": ("aiohttp", "ServerTimeoutError"),
}
_AWAITING = '''\
async def {name}(seconds, call):
    """Limit the whole call. The client's own timeout limits only each wait for bytes."""
    try:
        return await {wait_for}(call, seconds)
    except {expired}:
        raise {error} from None'''
_SHUTTING = '''\
@{manager}
def {name}(seconds, response):
    """Limit the time for the whole body. `timeout` limits only each wait for bytes."""
    end = {now}() + seconds
    timer = {timer}(seconds, response.raw.shutdown)
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
        if {now}() >= end:
            response.close()
            raise {error}'''
_READING = """\
def {name}(seconds, response):
    with {deadline}(seconds, response):
        response.content
    return response"""
_READING_PIECES = '''\
def {name}(seconds, response):
    """Read the whole body in time. `timeout` limits only each wait for bytes."""
    deadline, body = {now}() + seconds, bytearray()
    while piece := response.read1(65536):
        if {now}() > deadline:
            response.close()
            raise {error}
        body += piece
    if response.length:
        raise {incomplete}(bytes(body), response.length)
    return bytes(body)'''
_IN_A_THREAD = '''\
def {name}(seconds, call):
    """Stop waiting for a call after so long. Its thread goes on until the call ends."""
    outcomes = {queue}()

    def run():
        try:
            outcomes.put((call(), None))
        except BaseException as error:
            outcomes.put((None, error))

    {thread}(target=run, daemon=True).start()
    try:
        result, error = outcomes.get(timeout=seconds)
    except {empty}:
        raise {error} from None
    if error is not None:
        raise error
    return result'''
IN_A_THREAD = "in a thread"


def ways_for(call: EndlessCall) -> Iterator[tuple[str, Write]]:
    """Yield each way that fits the call, the best first, with the words that name it."""
    position = next(iter(call.positions), None)
    if not (position and position.statement):
        return
    source, site, python = position.source, call.site, call.run.python
    whole = Located(source, _whole_exchange(call, Located(source, position.statement)))
    if isinstance(source.function(whole.node), ast.AsyncFunctionDef) and _waits(position.statement):
        if "trio" in call.modules:
            yield "with trio.fail_after", partial(_wrap, call, whole, "with", "trio", "fail_after")
            return
        is_awaited = site and isinstance(source.parent(site.node), ast.Await)
        if site and is_awaited:
            yield "with asyncio.wait_for", partial(_wait_for, call, site)
        if python >= (3, 11):
            yield "with asyncio.timeout", partial(_wrap, call, whole, "async with", "asyncio", "timeout")
    elif green := next((name for name in monkey_patches.GREEN if name in call.modules), None):
        yield f"with {green}.Timeout", partial(_wrap, call, whole, "with", green, "Timeout")
    elif python >= (3, 3):
        yield from _without_a_scheduler(call, whole)


def _without_a_scheduler(call: EndlessCall, whole: Located[ast.stmt]) -> Iterator[tuple[str, Write]]:
    (source, statement), site, request = whole, call.site, _request_to_shut_down(call)
    is_beside = (
        request and request.source is source and source.function(request.node) is source.function(statement)
    )
    response = names.target_of(*request) if request and is_beside else None
    if call.how != "drip":  # no body has begun
        yield from [(IN_A_THREAD, partial(_in_a_thread, call, site))] if site else []
    elif request and request == site and not arguments.keywords(request.node, "stream", None):
        yield "on its body", partial(_read_body, call, request)
    elif response and not source.within(response, statement):
        yield "on its body", partial(_limit_stream, call, whole, response)
    elif site and _is_a_plain_read(call, site):  # closing that response would wait for a thread
        yield from [("on its body", partial(_read_pieces, call, site))] if call.run.python >= (3, 8) else []
    elif isinstance(statement, Loop):
        yield "on its loop", partial(_check_in_loop, call, Located(source, statement))
    elif site:
        yield IN_A_THREAD, partial(_in_a_thread, call, site)


def seconds_for(call: EndlessCall) -> str:
    """Return the usual deadline, or the longest timeout that the user gave this request if that is more."""
    takers = [Located(one.source, one.call) for one in call.requests if one.call]
    takers += [one.client for one in call.requests if one.client]
    given = (
        Located(source, one.value) for source, node in takers for one in arguments.keywords(node, "timeout")
    )
    numbers = (number for one in given for number in amounts.of(call.run.project, *one).numbers)
    return f"{max([SECONDS, *(number for number in numbers if number < float('inf'))]):g}"


def _waits(statement: ast.stmt) -> bool:
    return any(isinstance(node, ast.Await | ast.AsyncFor | ast.AsyncWith) for node in ast.walk(statement))


def _whole_exchange(call: EndlessCall, statement: Located[ast.stmt]) -> ast.stmt:
    """Return the statement, or the loop around it that reads one response piece by piece."""
    source, found = statement
    sent = [one.function for one in call.requests if one.source is source]
    for outer in source.ancestors(found):
        if not isinstance(outer, Loop | With | ast.If | ast.Try) or any(
            source.within(one, outer) for one in sent
        ):
            break
        found = outer if sent and isinstance(outer, Loop) else found
    return found


def _expects_its_own(call: EndlessCall) -> bool:
    """Check that a handler names an error of the client's, and that none would catch a TimeoutError."""
    is_caught = {names.member(one) for one in call.caught} & {"TimeoutError", "Exception", "OSError"}
    return (
        call.library in {names.package(one) for one in call.caught} & _OWN_TIMEOUTS.keys() and not is_caught
    )


def _error(call: EndlessCall, draft: Draft, at: ast.AST) -> str:
    """Return the expression of the error to raise."""
    only_generic = "TimeoutError" in call.caught and call.library not in map(names.package, call.caught)
    if call.library in _OWN_TIMEOUTS and not only_generic:
        kind = imports.refer(draft, *_OWN_TIMEOUTS[call.library], at)
    elif "URLError" in map(names.member, call.caught) and call.run.python >= (3,):
        kind = imports.refer(draft, "urllib.error", "URLError", at, bare=True)
    elif call.library == "urllib3" and not only_generic:
        kind = imports.refer(draft, "urllib3", "exceptions.TimeoutError", at)
    else:
        kind = "TimeoutError" if call.run.python >= (3, 10) else imports.refer(draft, "socket", "timeout", at)
    return f"{kind}({draft.source.quoted('no whole answer in time')})"


def _wrap(
    call: EndlessCall, whole: Located[ast.stmt], word: str, module: str, name: str, drafts: Drafts
) -> None:
    draft = drafts[whole.source]
    error = f", {_error(call, draft, whole.node)}" if module in monkey_patches.GREEN else ""
    limit = imports.refer(draft, module, name, whole.node)
    blocks.wrap(draft, [whole.node], f"{word} {limit}({seconds_for(call)}{error}):")


def _helper(call: EndlessCall, draft: Draft, at: ast.AST, wish: str, template: str, **dotted: str) -> str:
    """Define a function, and return its name. Each further field is a member of a module."""
    before = definitions.anchor(draft.source, at)
    parts = {key: name.rpartition(".") for key, name in dotted.items()}
    fields = {key: imports.refer(draft, module, name, before) for key, (module, _, name) in parts.items()}
    return definitions.from_template(
        draft, before, wish, template, error=_error(call, draft, before), **fields
    )


def _surround(draft: Draft, node: ast.AST, before: str, after: str = ")") -> None:
    draft.insert(draft.source.start(node), before)
    draft.insert(draft.source.end(node), after)


def _wait_for(call: EndlessCall, site: CallSite, drafts: Drafts) -> None:
    draft, node = drafts[site.source], site.node
    if _expects_its_own(call):
        fields = {"wait_for": "asyncio.wait_for", "expired": "asyncio.TimeoutError"}
        _surround(
            draft, node, f"{_helper(call, draft, node, 'within', _AWAITING, **fields)}({seconds_for(call)}, "
        )
    else:
        _surround(
            draft, node, f"{imports.refer(draft, 'asyncio', 'wait_for', node)}(", f", {seconds_for(call)})"
        )


def _request_to_shut_down(call: EndlessCall) -> CallSite | None:
    """Return its one call of requests, if the installed urllib3 can end a read from another thread."""
    is_able = (
        call.library == "requests" and "OpenSSL" not in call.modules and call.run.version("urllib3") >= (2, 3)
    )
    sent = [
        Located(one.source, one.call) for one in call.requests if one.call and one.call.func is one.function
    ]
    return sent[0] if is_able and len(sent) == 1 else None


def _shutting(call: EndlessCall, draft: Draft, at: ast.AST) -> str:
    fields = {"manager": "contextlib.contextmanager", "now": "time.monotonic", "timer": "threading.Timer"}
    return _helper(call, draft, at, "deadline", _SHUTTING, **fields)


def _read_body(call: EndlessCall, site: CallSite, drafts: Drafts) -> None:
    draft, node = drafts[site.source], site.node
    deadline, before = _shutting(call, draft, node), definitions.anchor(site.source, node)
    name = definitions.from_template(draft, before, "read_within", _READING, deadline=deadline)
    arguments.append(draft, node, "stream=True")
    _surround(draft, node, f"{name}({seconds_for(call)}, ")


def _limit_stream(call: EndlessCall, whole: Located[ast.stmt], response: ast.expr, drafts: Drafts) -> None:
    source, draft = whole.source, drafts[whole.source]
    header = f"with {_shutting(call, draft, whole.node)}({seconds_for(call)}, {source.of(response)}):"
    blocks.wrap(draft, [whole.node], header)


def _is_a_plain_read(call: EndlessCall, site: CallSite) -> bool:
    """Check for `response.read()` or `json.load(response)`, with a response of the standard library's."""
    source, node = site
    is_a_read = (
        names.last_name(node.func) == "read" and isinstance(node.func, ast.Attribute) and not node.args
    )
    is_a_load = names.qualified(source, node.func) == "json.load" and bool(node.args)
    return call.library in ("urllib", "http") and (is_a_read or is_a_load)


def _read_pieces(call: EndlessCall, site: CallSite, drafts: Drafts) -> None:
    (source, node), draft = site, drafts[site.source]
    fields = {"now": "time.monotonic", "incomplete": "http.client.IncompleteRead"}
    opening = f"{_helper(call, draft, node, 'read_within', _READING_PIECES, **fields)}({seconds_for(call)}, "
    if node.args:
        draft.replace(node.func, imports.refer(draft, "json", "loads", node))
        draft.superseded.append(node.func)
        _surround(draft, node.args[0], opening)
    elif isinstance(node.func, ast.Attribute):
        draft.replace(node, f"{opening}{source.of(node.func.value)})")


def _check_in_loop(call: EndlessCall, loop: Located[Loop], drafts: Drafts) -> None:
    (source, node), draft = loop, drafts[loop.source]
    now, deadline = imports.refer(draft, "time", "monotonic", node), draft.fresh("deadline")
    draft.insert_before(node, f"{deadline} = {now}() + {seconds_for(call)}")
    check = f"if {now}() > {deadline}:\n{source.indent_step}raise {_error(call, draft, node)}"
    draft.insert_before(node.body[0], check)


def _in_a_thread(call: EndlessCall, site: CallSite, drafts: Drafts) -> None:
    draft, node = drafts[site.source], site.node
    fields = {"queue": "queue.Queue", "empty": "queue.Empty"}
    name = _helper(call, draft, node, "within", _IN_A_THREAD, thread="threading.Thread", **fields)
    _surround(draft, node, f"{name}({seconds_for(call)}, lambda: ")
