"""Raises the limit of a pool or a client at which work queued, or which discarded connections.

A library's default is safe to raise. One that the user wrote gets its caution from `fixes/cautions`.
"""

import re
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from tlslab.analysis import look_up_queue, wait_chains
from tlslab.analysis.findings.blocking import Blocking
from tlslab.analysis.findings.connections import Connections
from tlslab.analysis.findings.queueing import Queueing
from tlslab.fixes.edits import call_sites, default_pools, known_pools, limit_sites, locks
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.limit_sites import LimitSite
from tlslab.fixes.edits.offers import Candidates, offer
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.rules import pool_timeouts
from tlslab.results.model import Frame, Verdict

ORDER = 6
_SEEN, _INFERRED = Priority(Tier.LIKELY, 4), Priority(Tier.PLAUSIBLE, 4)
_MOST = 1000
_MOST_PROCESSES = 32
_MOST_SITES = 3
_FORKS = re.compile(r"multiprocessing\.(pool\.|get_context\.)?Pool|.*ProcessPool")
_NOTE = "{} is enough for this run. Choose the number that your load needs and the server allows"
_ONLY_LATER = "The pool at {} ran out because its connections are not given back, so a larger one hangs later"


class _Backlog(NamedTuple):
    """Work that waited for a limit, and what is known of the limit."""

    limit: int
    stack: Sequence[Frame] = ()
    setting: str = ""
    owner: str = ""
    jobs: int = 0
    """How many ran or waited at once, if that was seen."""


def propose(run: FaultyRun) -> Candidates:
    queues, discards = run.findings(Queueing), run.findings(Connections)
    for finding in (one for one in queues if one.unit != look_up_queue.UNIT):
        if refusal := locks.refusal(run.project, finding):
            yield refusal
            continue
        jobs = finding.waiting_count + finding.held if finding.waiting_count else 0
        setting = finding.setting.strip("_")
        queue = _Backlog(finding.value or finding.held, finding.stack, setting, finding.owner, jobs)
        yield from _shorten(run, queue, _SEEN)
    if run.result.server.peak_in_flight and not queues and not run.findings(Blocking):
        yield from _for_an_unseen_queue(run)
    for discard in discards:
        yield from _keep_more(run, discard)


def _for_an_unseen_queue(run: FaultyRun) -> Candidates:
    """Infer a queue that no snapshot caught from an error, a hang, or a limit that equals the peak."""
    result, peak = run.result, run.result.server.peak_in_flight
    if known_pools.TIMED_OUT_IN_A_QUEUE.search(result.error or ""):
        yield from _shorten(run, _Backlog(peak, result.error_stack, jobs=result.attempts or 0), _INFERRED)
    elif stack := next(filter(known_pools.is_waited_at, result.hang_stacks), None):
        queue = _Backlog(result.server.connections, stack, jobs=max(100, 10 * result.server.connections))
        yield from _shorten(run, queue, Priority(Tier.POSSIBLE, 6))
    elif run.slow:
        yield from _shorten(run, _Backlog(peak), _INFERRED)


def _shorten(run: FaultyRun, queue: _Backlog, priority: Priority) -> Candidates:
    """Try the declared count first, then all that waited, then all that the server saw."""
    wishes = (run.declared, queue.jobs, run.result.server.delayed)
    found = _of_the_stack(run, queue.stack, [one for one in limit_sites.find(run) if _fits(run, one, queue)])
    if any(candidate.changes for candidate in pool_timeouts.propose(run)):  # which keeps the user's limit
        found = [limit for limit in found if not limit.written]
    for size in [size for size in dict.fromkeys(wishes) if queue.limit < size <= _MOST][:2]:
        for rank, limit in enumerate(found):
            if size <= _MOST_PROCESSES or not _forks(run, limit):
                yield from _raise(run, limit, size, queue.limit, priority.lower(rank))
        threads = default_pools.size_for(queue.owner, queue.limit, size)
        write = partial(default_pools.enlarge, run, queue.owner, queue.limit, threads)
        name = f"give the default pool {threads} threads"
        yield from offer(name, priority.lower(len(found)), write, note=_NOTE.format(threads))
        priority = priority.lower(2).after()


def _fits(run: FaultyRun, limit: LimitSite, queue: _Backlog) -> bool:
    """Check that this can be the limit of the queue, by its class and by its size."""
    parameter, kind = limit.parameter, limit.kind
    if not parameter.bounds or (parameter.keeps and not known_pools.blocks(limit.site.node)):
        return False
    if not queue.owner:
        return queue.limit in limit.sizes
    is_another_setting = kind.startswith("aiohttp.") and queue.setting not in ("", parameter.keyword)
    if is_another_setting or not known_pools.may_own(kind, queue.owner):
        return False
    if written := limit.written:
        return queue.limit in limit.sizes or bool(written.unknown) or any(map(run.has_variable, written.keys))
    return queue.limit in limit.sizes or kind == "concurrent.ThreadPoolExecutor"


def _of_the_stack(run: FaultyRun, stack: Sequence[Frame], limits: list[LimitSite]) -> list[LimitSite]:
    """Keep the limits of what the stack uses, if the text shows any. A written one rules out the defaults."""
    used = known_pools.used_by(run.project, stack)
    if not (own := [one for one in limits if one.site in used]):
        return limits[:_MOST_SITES]
    return ([one for one in own if one.written] or own)[:_MOST_SITES]


def _forks(run: FaultyRun, limit: LimitSite) -> bool:
    return bool(_FORKS.match(run.project.callee(*limit.site) or limit.kind))


def _keep_more(run: FaultyRun, finding: Connections) -> Candidates:
    """Enlarge a pool that keeps fewer connections than are in use at once, and so closes the rest."""
    peak, limits = max(run.result.server.peak_in_flight, finding.peak), limit_sites.find(run)
    small = [one for one in limits if one.parameter.keeps and _may_be_below(one, peak)]
    small = [one for one in small if finding.discarded or not _is_made_again(run, one)]
    workers = [size for one in limits if one.written and _has_workers(one) for size in one.sizes]
    enough = max([run.connections_to_keep, *(int(size) for size in workers if size <= _MOST)])
    for rank, limit in enumerate(_of_the_stack(run, finding.stack, small)):
        best = _INFERRED if _is_made_again(run, limit) else _SEEN
        yield from _raise(run, limit, enough, None, best.lower(rank))
        yield from _raise(run, limit, 3 * enough, None, best.lower(rank + 2).after())


def _may_be_below(limit: LimitSite, peak: int) -> bool:
    return any(size < peak for size in limit.sizes) or bool(limit.written and limit.written.unknown)


def _is_made_again(run: FaultyRun, limit: LimitSite) -> bool:
    return limit.making.count > 1 if limit.making else call_sites.is_repeated(run.project, *limit.site)


def _has_workers(limit: LimitSite) -> bool:
    return limit.kind.endswith(("Executor", ".Pool", "ThreadPool"))


def _raise(run: FaultyRun, limit: LimitSite, size: int, seen: int | None, priority: Priority) -> Candidates:
    if not limit.written and _has_workers(limit):  # its default depends on the machine, and must not fall
        size = max(size, known_pools.MOST_DEFAULT_THREADS)
    name = f"raise {limit.parameter.keyword} to {size} at {limit.site}"
    is_used_up = run.result.verdict == Verdict.HANG and any(map(known_pools.is_waited_at, run.stacks))
    is_used_up = is_used_up or wait_chains.is_used_up(run.result)
    caution = _ONLY_LATER.format(limit.site) if is_used_up and seen is not None else ""
    return offer(
        name,
        priority.lower() if caution else priority,
        partial(limit.write, size, seen),
        caution,
        _NOTE.format(size),
    )
