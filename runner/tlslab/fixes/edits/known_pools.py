"""Where the well-known pools and clients take their limits, and how to give one to those that have none."""

import ast
from collections.abc import Sequence
from typing import NamedTuple

from tlslab.fixes.edits.offers import Drafts
from tlslab.fixes.source import arguments, imports
from tlslab.fixes.source.codebase import CallSite, Codebase
from tlslab.fixes.source.draft import Draft
from tlslab.results.model import Frame


class Parameter(NamedTuple):
    keyword: str
    position: int | None = None
    default: int | None = None  # None if there is no limit, or if it depends on the machine


class Option(NamedTuple):
    """A client's keyword that takes the object which holds its limit."""

    keyword: str
    module: str
    holder: str
    setting: str
    default: int
    keeps: int  # how many connections it keeps by default


_URLLIB3 = ("PoolManager", "ProxyManager", "HTTPSConnectionPool", "HTTPConnectionPool", "connection_from_url")
_TORNADO = ("AsyncHTTPClient", "SimpleAsyncHTTPClient", "CurlAsyncHTTPClient", "configure")

# How many connections are kept for another request.
KEEP_ALIVE_LIMITS = {
    "requests.HTTPAdapter": [Parameter("pool_maxsize", 1, 10)],
    "botocore.Config": [Parameter("max_pool_connections", None, 10)],
    "httpx.Limits": [Parameter("max_keepalive_connections")],
    **{f"urllib3.{name}": [Parameter("maxsize", None, 1)] for name in _URLLIB3},
}
# How much runs at once.
CONCURRENCY_LIMITS = {
    **KEEP_ALIVE_LIMITS,
    "httpx.Limits": [Parameter("max_connections")],
    "aiohttp.TCPConnector": [Parameter("limit", None, 100), Parameter("limit_per_host")],
    "concurrent.ThreadPoolExecutor": [Parameter("max_workers", 0)],
    "concurrent.ProcessPoolExecutor": [Parameter("max_workers", 0)],
    "multiprocessing.Pool": [Parameter("processes", 0)],
    "multiprocessing.ThreadPool": [Parameter("processes", 0)],
    "gevent.Pool": [Parameter("size", 0)],
    "gevent.ThreadPool": [Parameter("maxsize", 0)],
    "eventlet.GreenPool": [Parameter("size", 0, 1000)],
    "eventlet.GreenPile": [Parameter("size_or_pool", 0, 1000)],
    "eventlet.set_num_threads": [Parameter("nthreads", 0)],
    "grequests.map": [Parameter("size", 2)],
    "grequests.imap": [Parameter("size", 2, 2)],
    "grequests.imap_enumerated": [Parameter("size", 2, 2)],
    "requests_futures.FuturesSession": [Parameter("max_workers", 1, 8)],
    **{f"tornado.{name}": [Parameter("max_clients", None, 10)] for name in _TORNADO},
}
_WORKER_POOLS = ("Executor", ".Pool", "ThreadPool")
WORKER_LIMITS = {kind: found for kind, found in CONCURRENCY_LIMITS.items() if kind.endswith(_WORKER_POOLS)}
_WAITS_FOR_A_CONNECTION = ("_get_conn", "_wait_for_available_connection", "wait_for_connection")

_HTTPX = Option("limits", "httpx", "Limits", "max_connections", 100, 20)
_BOTO = Option("config", "botocore.config", "Config", "max_pool_connections", 10, 10)
OPTIONS = {
    "aiohttp.ClientSession": Option("connector", "aiohttp", "TCPConnector", "limit", 100, 100),
    **{f"httpx.{name}": _HTTPX for name in ("Client", "AsyncClient", "HTTPTransport", "AsyncHTTPTransport")},
    **dict.fromkeys(("boto3.client", "boto3.resource", "botocore.create_client"), _BOTO),
}
SESSIONS = ("requests.Session", "requests.session")
SESSION_KEEPS = 10


def is_waited_at(stack: Sequence[Frame]) -> bool:
    """Check that the stack waits for a client's pool to have a connection free."""
    in_aiohttp = ("aiohttp/connector.py", "connect") in [(frame.file, frame.function) for frame in stack]
    return in_aiohttp or any(frame.function in _WAITS_FOR_A_CONNECTION for frame in stack)


def option_text(draft: Draft, option: Option, settings: str, at: ast.AST) -> str:
    holder = imports.refer(draft, option.module, option.holder, at, bare="." in option.module)
    return f"{option.keyword}={holder}({settings})"


def keep_none(project: Codebase, client: CallSite, kind: str, drafts: Drafts) -> None:
    """Turn keep-alive off in a client of httpx or aiohttp."""
    (source, call), option = client, OPTIONS[kind]
    name, value = ("max_keepalive_connections", "0") if option is _HTTPX else ("force_close", "True")
    if given := arguments.keyword(call, option.keyword):
        for one in project.origins(source, given.value):
            arguments.put(drafts[one.source], one.node, name, value)
    else:
        most = "max_connections=100, " if option is _HTTPX else ""  # the default, which Limits() would drop
        text = option_text(drafts[source], option, f"{most}{name}={value}", call)
        arguments.append(drafts[source], call, text)


def adapter_class(draft: Draft, at: ast.AST) -> str:
    return imports.refer(draft, "requests.adapters", "HTTPAdapter", at, bare=True)


def mount_text(draft: Draft, session: str, argument: str, at: ast.AST) -> str:
    return f"{session}.mount({draft.source.quoted('https://')}, {adapter_class(draft, at)}({argument}))"


def with_pool_size(draft: Draft, kind: str, value: str, name: str, size: int, at: ast.AST) -> str:
    """Return what follows `name =`, such that one client can serve `size` requests that had one each."""
    option = OPTIONS.get(kind)
    if kind in SESSIONS and size > SESSION_KEEPS:
        return f"{value}\n{mount_text(draft, name, f'pool_maxsize={size}', at)}"
    if option and size > option.keeps and f"{option.keyword}=" not in value:
        return arguments.with_another(value, option_text(draft, option, f"{option.setting}={size}", at))
    if kind.startswith("urllib3.") and size > 1 and "maxsize=" not in value:
        return arguments.with_another(value, f"maxsize={size}")
    return value
