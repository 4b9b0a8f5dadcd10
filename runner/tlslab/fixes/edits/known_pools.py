"""Where the well-known pools and clients take their limits, and how to give one to those that have none."""

import ast
import re
from collections.abc import Sequence
from typing import NamedTuple

from tlslab.fixes.edits import call_sites
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.offers import Drafts
from tlslab.fixes.source import arguments, imports, names
from tlslab.fixes.source.codebase import CallSite, Codebase
from tlslab.fixes.source.draft import Draft
from tlslab.results.model import Frame


class Parameter(NamedTuple):
    keyword: str
    position: int | None = None
    default: int | None = None
    """None if there is no limit, or if it depends on the machine."""
    bounds: bool = True
    """It can limit how much runs at once."""
    keeps: bool = False
    """It limits how many connections are kept for another request."""

    def given_in(self, call: ast.Call) -> ast.expr | None:
        if keyword := arguments.keyword(call, self.keyword):
            return keyword.value
        return None if self.position is None else next(iter(call.args[self.position :]), None)


class Pool(NamedTuple):
    owner: str
    """A pattern for the class that holds the limit at run time."""
    parameters: Sequence[Parameter]


class Option(NamedTuple):
    """A client's keyword that takes the object which holds its limits."""

    keyword: str
    module: str
    holder: str
    since: tuple[int, ...]
    """The first release that has the holder, with these parameters."""
    defaults: Pool
    """The limits of a client that is given no holder."""

    def is_available(self, run: FaultyRun) -> bool:
        """Check that the installed release has the holder. One that is not known is taken to."""
        return not () < run.version(names.package(self.module)) < self.since


MOST_DEFAULT_THREADS = 32
"""What an executor of threads has by default on the largest machine."""
_URLLIB3 = ("PoolManager", "ProxyManager", "HTTPSConnectionPool", "HTTPConnectionPool", "connection_from_url")
_TORNADO = ("AsyncHTTPClient", "SimpleAsyncHTTPClient", "CurlAsyncHTTPClient", "configure")
_OF_URLLIB3, _OF_HTTPX, _OF_GEVENT = r"urllib3\.|^botocore\.", r"^(httpcore|httpx)\.", r"^gevent\.pool\."
_OF_EXECUTOR = r"\.ThreadPoolExecutor$"
_HTTPX_KEEPS = Parameter("max_keepalive_connections", bounds=False, keeps=True)

POOLS = {
    "requests.HTTPAdapter": Pool(_OF_URLLIB3, [Parameter("pool_maxsize", 1, 10, keeps=True)]),
    **{
        f"urllib3.{name}": Pool(_OF_URLLIB3, [Parameter("maxsize", None, 1, keeps=True)]) for name in _URLLIB3
    },
    "botocore.Config": Pool(_OF_URLLIB3, [Parameter("max_pool_connections", None, 10, False, keeps=True)]),
    "httpx.Limits": Pool(_OF_HTTPX, [Parameter("max_connections"), _HTTPX_KEEPS]),
    "aiohttp.TCPConnector": Pool(r"^aiohttp\.", [Parameter("limit", None, 100), Parameter("limit_per_host")]),
    "concurrent.ThreadPoolExecutor": Pool(_OF_EXECUTOR, [Parameter("max_workers", 0)]),
    "concurrent.ProcessPoolExecutor": Pool(r"\.ProcessPoolExecutor$", [Parameter("max_workers", 0)]),
    "multiprocessing.Pool": Pool(r"^multiprocessing\.", [Parameter("processes", 0)]),
    "multiprocessing.ThreadPool": Pool(r"^multiprocessing\.", [Parameter("processes", 0)]),
    "gevent.Pool": Pool(_OF_GEVENT, [Parameter("size", 0)]),
    "gevent.ThreadPool": Pool(r"^gevent\.threadpool\.", [Parameter("maxsize", 0)]),
    "eventlet.GreenPool": Pool(r"^eventlet\.", [Parameter("size", 0, 1000)]),
    "eventlet.GreenPile": Pool(r"^eventlet\.", [Parameter("size_or_pool", 0, 1000)]),
    "eventlet.set_num_threads": Pool(r"^eventlet\.", [Parameter("nthreads", 0)]),
    "grequests.map": Pool(_OF_GEVENT, [Parameter("size", 2)]),
    "grequests.imap": Pool(_OF_GEVENT, [Parameter("size", 2, 2)]),
    "grequests.imap_enumerated": Pool(_OF_GEVENT, [Parameter("size", 2, 2)]),
    "requests_futures.FuturesSession": Pool(_OF_EXECUTOR, [Parameter("max_workers", 1, 8)]),
    **{f"tornado.{name}": Pool(r"^tornado\.", [Parameter("max_clients", None, 10)]) for name in _TORNADO},
}
_HTTPX_DEFAULTS = Pool(
    _OF_HTTPX, [Parameter("max_connections", None, 100), _HTTPX_KEEPS._replace(default=20)]
)
_AIOHTTP_DEFAULTS = Pool(r"^aiohttp\.", [Parameter("limit", None, 100)])
_HTTPX = Option("limits", "httpx", "Limits", (0, 15), _HTTPX_DEFAULTS)
_BOTO = Option("config", "botocore.config", "Config", (1, 5), POOLS["botocore.Config"])
OPTIONS = {
    "aiohttp.ClientSession": Option("connector", "aiohttp", "TCPConnector", (2,), _AIOHTTP_DEFAULTS),
    **{f"httpx.{name}": _HTTPX for name in ("Client", "AsyncClient", "HTTPTransport", "AsyncHTTPTransport")},
    **dict.fromkeys(("boto3.client", "boto3.resource", "botocore.create_client"), _BOTO),
}
SESSIONS = ("requests.Session", "requests.session")
SESSION_KEEPS = 10
TIMED_OUT_IN_A_QUEUE = re.compile(r"PoolTimeout|EmptyPoolError|in request queue")
_WAITS_FOR_A_CONNECTION = ("_get_conn", "_wait_for_available_connection", "wait_for_connection")


def may_own(kind: str, owner: str) -> bool:
    """Check that a call of this kind makes an object of the class `owner`, or sets one up."""
    pool = POOLS.get(kind) or (OPTIONS[kind].defaults if kind in OPTIONS else None)
    return bool(re.search(pool.owner, owner)) if pool else names.member(kind) == names.member(owner) != ""


def blocks(call: ast.Call) -> bool:
    """Check that a pool of urllib3's is told to wait for a free connection, and not to open another."""
    given = arguments.keywords(call, "block", "pool_block")
    return any(getattr(one.value, "value", True) for one in given)


def default_made_binding(kind: str, call: ast.Call) -> Parameter | None:
    """Return the size that a call leaves at its default, if it makes a limit of it by asking to block."""
    sizes = POOLS[kind].parameters if kind in POOLS and blocks(call) else ()
    return next((one for one in sizes if not one.given_in(call)), None)


def used_by(project: Codebase, stack: Sequence[Frame]) -> list[CallSite]:
    """Return the calls that made what the stack's lines use, and what those were given or have mounted."""
    found = list(dict.fromkeys(call_sites.objects(project, stack)))
    for site in found:
        source, call = site
        given = [*arguments.values(call), getattr(call.func, "value", call.func)]
        more = [made for value in given for made in project.origins(source, value)]
        more += mounted_on(project, site) if call_sites.kind(project, site) in SESSIONS else []
        found += [one for one in dict.fromkeys(more) if one not in found]
    return found


def mounted_on(project: Codebase, session: CallSite) -> list[CallSite]:
    """Return the calls that made the adapters which a session of requests has for HTTPS."""
    found = []
    for source, call in project.calls():
        match call:
            case ast.Call(func=ast.Attribute(value=owner, attr="mount"), args=[prefix, adapter]):
                is_plain = getattr(prefix, "value", "") == "http://"
                if not is_plain and session in project.origins(source, owner):
                    found += project.origins(source, adapter)
    return found


def is_waited_at(stack: Sequence[Frame]) -> bool:
    """Check that the stack waits for a client's pool to have a connection free."""
    in_aiohttp = ("aiohttp/connector.py", "connect") in [(frame.file, frame.function) for frame in stack]
    return in_aiohttp or any(frame.function in _WAITS_FOR_A_CONNECTION for frame in stack)


def option_text(draft: Draft, option: Option, settings: str, at: ast.AST) -> str:
    holder = imports.refer(draft, option.module, option.holder, at, bare="." in option.module)
    return f"{option.keyword}={holder}({settings})"


def keep_none(run: FaultyRun, client: CallSite, kind: str, drafts: Drafts) -> None:
    """Turn keep-alive off in a client of httpx or aiohttp."""
    project, (source, call), option = run.project, client, OPTIONS[kind]
    if option is _HTTPX and not option.is_available(run):  # aiohttp's `force_close` is older than its limits
        return
    name, value = ("max_keepalive_connections", "0") if option is _HTTPX else ("force_close", "True")
    if given := arguments.keyword(call, option.keyword):
        for one in project.origins(source, given.value):
            if names.member(call_sites.kind(project, one)) == option.holder:
                arguments.put(drafts[one.source], one.node, name, value)
    elif not arguments.keywords(call, "transport", None):  # either may bring limits of its own
        most = "max_connections=100, " if option is _HTTPX else ""  # the default, which Limits() would drop
        text = option_text(drafts[source], option, f"{most}{name}={value}", call)
        arguments.append(drafts[source], call, text)


def adapter_class(draft: Draft, at: ast.AST) -> str:
    return imports.refer(draft, "requests.adapters", "HTTPAdapter", at, bare=True)


def mount_text(draft: Draft, session: str, argument: str, at: ast.AST) -> str:
    return f"{session}.mount({draft.source.quoted('https://')}, {adapter_class(draft, at)}({argument}))"
