"""Cautions for a cure after which more database connections are held at once than a pool or a server has."""

import ast
import contextlib
import math
import re
from collections.abc import Iterator
from itertools import islice

from tlslab.fixes.cautions.evidence.green_calls import GreenCalls
from tlslab.fixes.cautions.evidence.mentions import uses
from tlslab.fixes.cautions.evidence.new_switches import NewSwitches
from tlslab.fixes.cure import Cure
from tlslab.fixes.source import arguments, names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.fixes.state import holds
from tlslab.fixes.state.tracing import TooMuchCode, Tracer

_POOLS = ("SimpleConnectionPool", "ThreadedConnectionPool", "StaticPool")
_AT_ONCE = re.compile(r"(?:^| )(?:-c|--concurrency|--worker-connections)[ =]?(\d+)")
_SET_AT_ONCE = re.compile(
    r"(?:worker_concurrency|celeryd_concurrency|worker_connections)\W{1,6}(\d+)", re.IGNORECASE
)
_MAX_CONNECTIONS = 100
"""PostgreSQL's default."""


def find(cure: Cure) -> Iterator[str]:
    if GreenCalls(cure).has_new_wait_callback:
        yield from (*islice(_small_pools(cure), 1), *islice(_unbounded_connections(cure), 1))
    elif cure.after.mentions_of("getconn") and _keeps_a_connection(cure):
        yield from islice(_small_pools(cure), 1)


def _keeps_a_connection(cure: Cure) -> bool:
    with contextlib.suppress(RecursionError, TooMuchCode):  # for which `switching` has a caution
        new = NewSwitches(cure)
        tracer = Tracer(cure.after, new.switches)
        return any(holds.keeps_a_drawn_connection(tracer.steps_of(function)) for function in new.functions)
    return False


def _small_pools(cure: Cure) -> Iterator[str]:
    """Name a pool that does not make callers wait. While queries blocked, few held a connection at once."""
    greenlets = _greenlets(cure) or math.inf
    for project, word, site in uses(cure, *_POOLS):
        if word == "StaticPool":
            yield f"The StaticPool at {site} has one connection, which several greenlets can now use at once"
        elif (call := names.call_of(*site)) and _size(project, Located(site.source, call)) < greenlets:
            yield f"The pool at {site} raises PoolError once it is empty, and more tasks now draw on it"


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
