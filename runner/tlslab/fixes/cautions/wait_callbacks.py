"""Cautions for what psycopg2 no longer does under a wait callback. `switching` has the races."""

import ast
import math
import re
from collections.abc import Iterator
from itertools import islice

from tlslab.fixes.cautions.evidence.green_calls import GreenCalls
from tlslab.fixes.cure import Cure
from tlslab.fixes.source import arguments, names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.suite_edits import OF_TESTS

_REFUSED = {
    **dict.fromkeys(("copy_from", "copy_to", "copy_expert", "CopyManager", "CopyMapping"), "COPY"),
    "lobject": "large objects",
}
_TIMEOUT = re.compile(rb"PGCONNECT_TIMEOUT|\bconnect_timeout\b")
_OF_POSTGRES = re.compile(rb"postgres|psycopg|\bPG|DATABASE|create_engine", re.IGNORECASE)
_POOLS = ("SimpleConnectionPool", "ThreadedConnectionPool", "StaticPool")
_AT_ONCE = re.compile(r"(?:^| )(?:-c|--concurrency|--worker-connections)[ =]?(\d+)")
_SET_AT_ONCE = re.compile(
    r"(?:worker_concurrency|celeryd_concurrency|worker_connections)\W{1,6}(\d+)", re.IGNORECASE
)
_MAX_CONNECTIONS = 100
"""PostgreSQL's default."""


def find(cure: Cure) -> Iterator[str]:
    if GreenCalls(cure).has_new_wait_callback:
        for check in (_refused_calls, _ignored_timeouts, _small_pools, _unbounded_connections):
            yield from islice(check(cure), 1)
        if not cure.files.is_whole:
            yield "The project is too large to check that it uses no COPY, which fails under a wait callback"


def _uses(cure: Cure, *words: str) -> Iterator[tuple[Codebase, str, Located[ast.expr]]]:
    project = cure.fault.files.mentioning(*words)
    for word in words:
        sites = project.mentions_of(word)
        yield from ((project, word, site) for site in sites if not OF_TESTS.search(site.source.name))


def _refused_calls(cure: Cure) -> Iterator[str]:
    for _, word, site in _uses(cure, *_REFUSED):
        yield f"{site} uses {_REFUSED[word]}, which psycopg2 refuses once it has a wait callback"


def _ignored_timeouts(cure: Cure) -> Iterator[str]:
    files = cure.fault.files
    settings = {f"--env {name}": f"{name}={value}".encode() for name, value in cure.cell.workload.settings}
    for name, content in {**files.python, **files.configuration, **settings}.items():
        if _TIMEOUT.search(content) and _OF_POSTGRES.search(content) and not OF_TESTS.search(name):
            yield f"The connect_timeout in {name} no longer holds: libpq ignores it under a wait callback"


def _small_pools(cure: Cure) -> Iterator[str]:
    """Name a pool that does not make callers wait. While queries blocked, few held a connection at once."""
    greenlets = _greenlets(cure) or math.inf
    for project, word, site in _uses(cure, *_POOLS):
        if word == "StaticPool":
            yield f"The StaticPool at {site} has one connection, which several greenlets can now use at once"
        elif (call := names.call_of(*site)) and _size(project, Located(site.source, call)) < greenlets:
            yield f"The pool at {site} raises PoolError once it is empty, and more greenlets now draw on it"


def _size(project: Codebase, pool: Located[ast.Call]) -> int:
    """Return `maxconn`, or 0 if the source does not tell."""
    given = [*pool.node.args[1:2], *(one.value for one in arguments.keywords(pool.node, "maxconn"))]
    values = [
        value for one in given for _, value in project.values(pool.source, one) or [Located(pool.source, one)]
    ]
    sizes = [getattr(one, "value", None) for one in values]
    return min((size if isinstance(size, int) else 0 for size in sizes), default=0)


def _unbounded_connections(cure: Cure) -> Iterator[str]:
    """Name what opens a connection for each greenlet, where those are more than a server takes by default."""
    if (greenlets := _greenlets(cure) or 0) <= _MAX_CONNECTIONS:
        return
    project = cure.after
    direct = (one for one in project.calls() if project.callee(*one) == "psycopg2.connect")
    openers = [str(one) for one in direct if one.source.function(one.node)]
    openers += [f"The NullPool at {site}" for site in project.mentions_of("NullPool")]
    openers += ["Django"] * cure.before.uses("django")
    for opener in openers:
        yield (
            f"{opener} opens a connection for each greenlet, and {greenlets} can now wait in a query at "
            f"once. PostgreSQL takes {_MAX_CONNECTIONS} by default"
        )


def _greenlets(cure: Cure) -> int | None:
    """Return how many handlers a process runs at once, if its command or its settings say."""
    workload, files = cure.cell.workload, cure.fault.files
    if found := _AT_ONCE.search(" ".join(workload.command)):
        return int(found[1])
    texts = [one.decode(errors="replace") for one in (*files.python.values(), *files.configuration.values())]
    texts += [f"{name}={value}" for name, value in workload.settings]
    return max((int(number) for text in texts for number in _SET_AT_ONCE.findall(text)), default=None)
