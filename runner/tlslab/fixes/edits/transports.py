"""Has the clients of httpx share a transport, and the sessions of aiohttp a connector.

Each caller keeps its own client, and so its cookies, headers and auth. The shared pool has no limit,
since the callers had none between them.
"""

import ast
from collections.abc import Sequence

from tlslab.fixes.edits import fork_hooks, make_once, repeated_calls
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.offers import Drafts
from tlslab.fixes.edits.repeated_calls import Repeat
from tlslab.fixes.source import arguments, definitions, imports, names
from tlslab.fixes.source.draft import Draft
from tlslab.fixes.source.source_file import Unsuitable

_CLIENTS = ("httpx.Client", "httpx.AsyncClient", "aiohttp.ClientSession")
# A transport that is given ignores these, or would share them.
_OF_THE_TRANSPORT = (
    "transport",
    "mounts",
    "app",
    "cert",
    "limits",
    "http1",
    "http2",
    "proxy",
    "proxies",
    "trust_env",
)
_OF_THE_CONNECTOR = ("connector", "connector_owner", "loop")
_DEFAULT_LIMIT = 100
_HAS_TRANSPORTS = (0, 18)
_LEAVES_GENERATORS_OPEN = ("run_until_complete", "run_forever", "new_event_loop", "run_sync", "IOLoop")

_TRANSPORT = '''\
class {name}({base}):
    """Stays open when a client that uses it is closed."""

    def __exit__(self, *error):
        pass

    def close(self):
        pass'''
_ASYNC_TRANSPORT = '''\
class {name}({base}):
    """Stays open when a client that uses it is closed."""

    async def __aexit__(self, *error):
        pass

    async def aclose(self):
        pass'''
_UNLESS_PROXIED = """\
if {getproxies}().keys() - {{{no}}}:
    return None  # given a transport, httpx ignores the proxy variables
"""
_KEEPER = '''\
async def {name}({parameters}):
    """Yield the same {word} again and again, and close it when the event loop shuts down."""
    {word} = {value}
    try:
        while True:
            yield {word}
    finally:
        del {table}[{key}]
        await {closing}'''
_ASYNC_GETTER = """\
async def {name}({parameters}):
{guard}    loop = {running}()
    return await {table}.setdefault({entry}, {keeper}({key})).__anext__()"""


def client_of(repeat: Repeat) -> str | None:
    """Return which of the clients the call makes, be it as a subclass."""
    outermost = repeat.making.built[0]
    return (
        outermost.base if outermost.base in _CLIENTS and outermost.classes == repeat.making.classes else None
    )


def share(run: FaultyRun, found: Sequence[Repeat], drafts: Drafts) -> None:
    repeated_calls.check_connections_are_anonymous(run)
    anchors: dict[Draft, ast.stmt] = {}
    for repeat in repeated_calls.suitable(found, lambda repeat: _check(run, repeat)):
        draft = drafts[repeat.source]
        before = anchors.setdefault(draft, definitions.anchor(repeat.source, repeat.call))
        if client_of(repeat) == "aiohttp.ClientSession":
            connector = _connector(draft, before)
            arguments.append(draft, repeat.call, f"connector=await {connector}(), connector_owner=False")
            continue
        verify = "".join(repeat.source.of(one.value) for one in repeat.given("verify"))
        if client_of(repeat) == "httpx.Client":
            transport = _transport(run, draft, before, bool(verify))
        else:
            transport = f"await {_async_transport(draft, before, bool(verify))}"
        arguments.append(draft, repeat.call, f"transport={transport}({verify})")


def _check(run: FaultyRun, repeat: Repeat) -> None:
    if repeated_calls.has_own_constructor(run, repeat) or not repeat.has_plain_import:
        raise Unsuitable(f"{repeat.site} does not make a plain {repeat.kind}")
    if client_of(repeat) != "httpx.Client":
        _check_loop(run, repeat)
    if client_of(repeat) == "aiohttp.ClientSession":
        _check_pool_is_plain(repeat, _OF_THE_CONNECTOR)
        return
    if run.version("httpx") < _HAS_TRANSPORTS:
        raise Unsuitable("this release of httpx has no transport to share")
    _check_pool_is_plain(repeat, _OF_THE_TRANSPORT)
    repeat.refuse_if_varying("verify")
    if any(
        call.args or call.keywords
        for one in repeat.given("verify")
        for call in repeat.source.find(ast.Call, one)
    ):
        raise Unsuitable(f"the `verify` at {repeat.site} would be worked out twice")


def _check_pool_is_plain(repeat: Repeat, keywords: Sequence[str]) -> None:
    """Refuse if the call, or a library's subclass, chooses more of the pool than a wide limit."""
    repeat.refuse_with(keywords)
    client, pool = repeat.making.built[0], repeat.making.built[-1]
    chosen = {name for name, shown in client.arguments.items() if shown != "None"} - set(
        repeat.making.arguments
    )
    most = pool.arguments.get("max_connections", "")
    if most.isdigit() and int(most) >= _DEFAULT_LIMIT:
        chosen.discard("limits")
    if name := next((one for one in (*keywords, "verify") if one in chosen), None):
        raise Unsuitable(f"{repeat.making.callee} at {repeat.site} has its own `{name}`")


def _check_loop(run: FaultyRun, repeat: Repeat) -> None:
    """Refuse unless the call can await, in a loop of asyncio's that closes its generators at its end."""
    source = repeat.source
    scope = names.scope(source, repeat.call)
    if not isinstance(scope, ast.AsyncFunctionDef) or run.python < (3, 7):
        raise Unsuitable(f"{repeat.site} is not in a coroutine, so its event loop is not known")
    for other, node in run.project.reads():
        is_of_trio = names.package(names.qualified(other, node)) == "trio"
        if is_of_trio or names.last_name(node) in _LEAVES_GENERATORS_OPEN:
            raise Unsuitable(f"the event loop of {other.place(node)} would not close shared connections")


def _making(draft: Draft, before: ast.stmt, transport: str, has_verify: bool) -> str:
    limits = imports.refer(draft, "httpx", "Limits", before)
    return f"{transport}({'verify=verify, ' * has_verify}limits={limits}(max_connections=None))"


def _guard(draft: Draft, before: ast.stmt) -> str:
    getproxies = imports.refer(draft, "urllib.request", "getproxies", before, bare=True)
    return _UNLESS_PROXIED.format(getproxies=getproxies, no=draft.source.quoted("no"))


def _transport(run: FaultyRun, draft: Draft, before: ast.stmt, has_verify: bool) -> str:
    base = imports.refer(draft, "httpx", "HTTPTransport", before)
    transport = definitions.from_template(draft, before, "SharedTransport", _TRANSPORT, base=base)
    guard = _guard(draft, before).replace("    ", draft.source.indent_step)
    body = f"{guard}return {_making(draft, before, transport, has_verify)}"
    name = make_once.getter(run, draft, before, "shared_transport", body, "verify" * has_verify)
    fork_hooks.add(run, draft, before, f"{name}.cache_clear")
    return name


def _async_transport(draft: Draft, before: ast.stmt, has_verify: bool) -> str:
    base = imports.refer(draft, "httpx", "AsyncHTTPTransport", before)
    transport = definitions.from_template(draft, before, "SharedAsyncTransport", _ASYNC_TRANSPORT, base=base)
    value, guard = _making(draft, before, transport, has_verify), _guard(draft, before)
    guard = "".join(f"    {line}\n" for line in guard.splitlines())
    return _one_for_each_loop(
        draft, before, "transport", value, f"{base}.aclose(transport)", has_verify, guard
    )


def _connector(draft: Draft, before: ast.stmt) -> str:
    value = f"{imports.refer(draft, 'aiohttp', 'TCPConnector', before)}(limit=0)"
    return _one_for_each_loop(draft, before, "connector", value, "connector.close()")


def _one_for_each_loop(
    draft: Draft,
    before: ast.stmt,
    word: str,
    value: str,
    closing: str,
    has_verify: bool = False,
    guard: str = "",
) -> str:
    """Return the name of a coroutine function that gives the running loop's own pool."""
    if (table := draft.defined.get(word)) is None:
        table = draft.defined[word] = draft.fresh(f"{word}s")
        definitions.define(
            draft, before, f"{table} = {{}}  # for each event loop, since connections belong to one"
        )
    key = "loop, verify" if has_verify else "loop"
    shared = {"table": table, "key": key}
    keeper = definitions.from_template(
        draft,
        before,
        f"keep_{word}",
        _KEEPER,
        parameters=key,
        word=word,
        value=value,
        closing=closing,
        **shared,
    )
    return definitions.from_template(
        draft,
        before,
        f"shared_{word}",
        _ASYNC_GETTER,
        parameters="verify" * has_verify,
        guard=guard,
        running=imports.refer(draft, "asyncio", "get_running_loop", before),
        entry=f"({key})" if has_verify else key,
        keeper=keeper,
        **shared,
    )
