"""Keeps the wait for a pool's connection out of a client's timeout, where requests timed out in that queue.

The limit stays as it is. Where unclosed responses keep the connections, a longer wait would only hang.
"""

import ast
from functools import partial

from tlslab.analysis import wait_chains, wait_wording
from tlslab.fixes.edits import call_sites, known_pools
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.offers import Candidates, Drafts, offer
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.source import arguments, imports, names
from tlslab.fixes.source.codebase import CallSite

ORDER = 5
_HTTPX_CLIENTS = ("httpx.Client", "httpx.AsyncClient")
_HTTPX_DEFAULT = "5.0"
_NO_DEADLINE = "It removes your `total` timeout at {}, so an answer that drips in may take any time"
_LOOSER = "Your `timeout` at {} no longer covers the wait for a connection, so a call may take longer"
_WAITS_ON = "A request then waits for a connection for as long as those ahead of it take"


def propose(run: FaultyRun) -> Candidates:
    timeout = wait_chains.timeout_of(run.result)
    pool = timeout and (timeout.wait if timeout.wait.kind == "pool" else timeout.queue)
    if not timeout or not pool or wait_chains.is_used_up(run.result):
        return
    seen = f"requests were in the queue {wait_wording.what_for(pool)} when the timeout ran out"
    used, best = known_pools.used_by(run.project, run.result.error_stack), Priority(Tier.LIKELY, 3)
    if pool.thing.startswith("aiohttp.") and timeout.expiry.setting == "total":
        for site in _calls_of(run, used, "aiohttp.ClientTimeout"):
            name, write = f"time each connect and read at {site}", partial(_per_step, site)
            yield from offer(name, best, write, _NO_DEADLINE.format(site), observation=seen)
    elif pool.thing.startswith("httpcore.") and timeout.expiry.error.endswith("PoolTimeout"):
        for site in _calls_of(run, used, *_HTTPX_CLIENTS):
            name, write = f"give the pool no timeout at {site}", partial(_no_pool_timeout, run, site)
            caution = _LOOSER.format(site) if arguments.keyword(site.node, "timeout") else ""
            yield from offer(name, best, write, caution, _WAITS_ON, observation=seen)


def _calls_of(run: FaultyRun, used: list[CallSite], *kinds: str) -> list[CallSite]:
    """Return the calls of these kinds that the failing lines use, or else the only one that ran."""
    ran = [site for site in run.project.calls() if call_sites.kind(run.project, site) in kinds]
    ran = [site for site in ran if run.has_run(*site)]
    return [site for site in ran if site in used] or (ran if len(ran) == 1 else [])


def _per_step(site: CallSite, drafts: Drafts) -> None:
    source, call = site
    given = arguments.in_order(source, call)
    total = call.args[0] if call.args else getattr(arguments.keyword(call, "total"), "value", None)
    if (
        len(given) == 1
        and total
        and not any(isinstance(one, ast.Call | ast.Starred) for one in ast.walk(total))
    ):
        drafts[source].replace(given[0], f"sock_connect={source.of(total)}, sock_read={source.of(total)}")


def _no_pool_timeout(run: FaultyRun, client: CallSite, drafts: Drafts) -> None:
    source, call = client
    given = arguments.keyword(call, "timeout")
    if given is None or isinstance(given.value, ast.Constant):
        if arguments.are_written_out(call):
            holder = imports.refer(drafts[source], "httpx", "Timeout", call)
            seconds = source.of(given.value) if given else _HTTPX_DEFAULT
            arguments.put(drafts[source], call, "timeout", f"{holder}({seconds}, pool=None)")
        return
    for other, making in run.project.origins(source, given.value):
        is_a_timeout = names.qualified(other, making.func) == "httpx.Timeout"
        if is_a_timeout and not arguments.keywords(making, "pool", None):  # one that the user wrote is meant
            arguments.put(drafts[other], making, "pool", "None")
