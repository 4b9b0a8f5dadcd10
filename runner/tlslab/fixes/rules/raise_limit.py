"""Raises the limit of a pool or a client at which work queued, or which discarded connections."""

import ast
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from tlslab.analysis.findings.blocking import Blocking
from tlslab.analysis.findings.connections import Connections
from tlslab.analysis.findings.queueing import Queueing
from tlslab.fixes.edits import call_sites, default_pools, known_pools, locks
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.known_pools import CONCURRENCY_LIMITS, KEEP_ALIVE_LIMITS, WORKER_LIMITS, Parameter
from tlslab.fixes.edits.offers import Candidates, Drafts, offer
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.source import arguments, names
from tlslab.fixes.source.codebase import CallSite, Codebase, Located
from tlslab.results.model import Frame

ORDER = 6
_SEEN, _INFERRED = Priority(Tier.LIKELY, 4), Priority(Tier.PLAUSIBLE, 4)
_KEPT_BY_HTTPX = "max_keepalive_connections"
_MOST = 1000
_MOST_PROCESSES = 32
_TIMED_OUT_IN_A_QUEUE = re.compile(r"PoolTimeout|EmptyPoolError|in request queue")


class _Backlog(NamedTuple):
    """Work that waited for a limit, and what is known of the limit."""

    limit: int = 0
    stack: Sequence[Frame] = ()
    setting: str = ""
    owner: str = ""


class _Limit(NamedTuple):
    """A place where a limit is set, or could be."""

    site: CallSite
    name: str
    value: int | None
    write: Callable[[int, Drafts], None]
    is_written: bool = False


def propose(run: FaultyRun) -> Candidates:
    for finding in run.findings(Queueing):
        if refusal := locks.refusal(run.project, finding):
            yield refusal
            continue
        limit = finding.value or finding.held
        queue = _Backlog(limit, finding.stack, finding.setting.strip("_"), finding.owner)
        seen = finding.waiting_count + finding.held if finding.waiting_count else 0
        yield from _shorten(run, queue, seen, _SEEN)
    if run.result.server.peak_in_flight and not run.findings(Queueing) and not run.findings(Blocking):
        yield from _for_an_unseen_queue(run)
    for discards in run.findings(Connections):
        yield from _keep_more(run, discards)


def _for_an_unseen_queue(run: FaultyRun) -> Candidates:
    """Infer a queue that no snapshot caught from an error, a hang, or a limit that equals the peak."""
    result, peak = run.result, run.result.server.peak_in_flight
    if _TIMED_OUT_IN_A_QUEUE.search(result.error or ""):
        yield from _shorten(run, _Backlog(peak, result.error_stack), result.attempts or 0, _INFERRED)
    elif any(map(known_pools.is_waited_at, result.hang_stacks)):
        for limit in _limits(run.project, CONCURRENCY_LIMITS, _Backlog()):
            if limit.is_written and limit.value and limit.value <= result.server.connections:
                yield from _raise(limit, max(100, 10 * limit.value), Priority(Tier.POSSIBLE, 6))
    elif run.slow:
        yield from _shorten(run, _Backlog(peak, owner=default_pools.class_of_size(peak)), 0, _INFERRED)


def _shorten(run: FaultyRun, queue: _Backlog, seen: int, priority: Priority) -> Candidates:
    """Try the declared count first, then all that waited, then all that the server saw."""
    wishes = (run.declared, seen, run.result.server.delayed)
    found = _best_fitting(run.project, queue)[:3]
    for size in [size for size in dict.fromkeys(wishes) if queue.limit < size <= _MOST][:2]:
        for rank, limit in enumerate(found):
            forks = re.match(r"multiprocessing\.(pool\.)?Pool|.*ProcessPool", run.project.callee(*limit.site))
            if not forks or size <= _MOST_PROCESSES:
                yield from _raise(limit, size, priority.lower(rank))
        write = partial(default_pools.enlarge, run, queue.stack, queue.owner, size)
        yield from offer(f"give the default pool {size} threads", priority.lower(len(found)), write)
        priority = priority.lower(2).after()


def _best_fitting(project: Codebase, queue: _Backlog) -> list[_Limit]:
    """Return the limits that may be the queue's, those with the most signs of it first."""
    used = set(call_sites.objects(project, queue.stack))
    scores = {}
    for limit in _limits(project, CONCURRENCY_LIMITS, queue):
        owns = names.last_name(limit.site.node.func) == names.member(queue.owner)
        if limit.value == queue.limit or (limit.value is None and owns):
            weak, strong = [limit.is_written, owns], [limit.name == queue.setting, limit.site in used]
            scores[limit] = weak.count(True) + 2 * strong.count(True)
    return sorted(scores, key=scores.__getitem__, reverse=True)


def _keep_more(run: FaultyRun, finding: Connections) -> Candidates:
    """Enlarge a pool that keeps fewer connections than are in use at once, and so closes the rest."""
    project, size = run.project, max(run.result.server.peak_in_flight, finding.peak)
    used = set(call_sites.objects(project, finding.stack))
    limits = _limits(project, KEEP_ALIVE_LIMITS, _Backlog())
    found = [one for one in limits if (one.is_written if one.value is None else one.value < size)]
    workers = [one.value for one in _limits(project, WORKER_LIMITS, _Backlog()) if one.is_written]
    enough = max([run.connections_to_keep, *filter(None, workers)])
    found.sort(key=lambda limit: (call_sites.is_repeated(project, *limit.site), limit.site not in used))
    for rank, limit in enumerate(found[:3]):
        best = Priority(Tier.UNLIKELY, 15) if call_sites.is_repeated(project, *limit.site) else _SEEN
        yield from _raise(limit, enough, best.lower(rank))
        yield from _raise(limit, 3 * enough, best.lower(rank + 2).after())


def _raise(limit: _Limit, size: int, priority: Priority) -> Candidates:
    caution = f"{size} is enough for this run. Choose the number that your load needs and the server allows"
    name = f"raise {limit.name} to {size} at {limit.site}"
    return offer(name, priority, partial(limit.write, size), caution)


def _limits(project: Codebase, table: Mapping[str, list[Parameter]], queue: _Backlog) -> Iterator[_Limit]:
    """Yield the limits of the table's kind that the user's calls set, or could set."""
    kinds = {site: call_sites.kind(project, site) for site in project.calls()}
    has_adapter = "requests.HTTPAdapter" in kinds.values()
    for site, kind in kinds.items():
        if not kind or locks.LOCK_CLASS.search(kind):
            continue
        parameters = table.get(kind) or _guessed_parameters(site.node, queue)
        for parameter in [one for one in parameters if one.keyword == queue.setting] or parameters:
            yield _parameter(project, site, parameter)
        if option := known_pools.OPTIONS.get(kind):
            yield from _default_of(site, option, is_concurrency=table is CONCURRENCY_LIMITS)
        if kind in known_pools.SESSIONS and table is KEEP_ALIVE_LIMITS and not has_adapter:
            yield _Limit(site, "pool_maxsize", known_pools.SESSION_KEEPS, partial(_mount, site))


def _guessed_parameters(call: ast.Call, queue: _Backlog) -> list[Parameter]:
    """Return where a call that no table has takes its limit, judging by the queue's setting and owner."""
    if arguments.keyword(call, queue.setting or "?"):
        return [Parameter(queue.setting)]
    is_owner = call.args and names.last_name(call.func) == names.member(queue.owner)
    return [Parameter(queue.setting or "the limit", 0)] if is_owner else []


def _default_of(site: CallSite, option: known_pools.Option, is_concurrency: bool) -> Iterator[_Limit]:
    """Yield the limit of a client that is given no object to hold one."""

    def write(name: str, size: int, drafts: Drafts) -> None:
        draft, settings = drafts[site.source], f"{name}={size}"
        if name != option.setting:  # httpx's Limits has no defaults, so the client's own is spelled out
            settings = f"{option.setting}={max(size, option.default)}, {settings}"
        arguments.append(draft, site.node, known_pools.option_text(draft, option, settings, site.node))

    if arguments.keywords(site.node, option.keyword, "transport"):
        return
    if is_concurrency or option.module.startswith("botocore"):
        yield _Limit(site, option.setting, option.default, partial(write, option.setting))
    elif option.module == "httpx":
        yield _Limit(site, _KEPT_BY_HTTPX, option.keeps, partial(write, _KEPT_BY_HTTPX))


def _parameter(project: Codebase, site: CallSite, parameter: Parameter) -> _Limit:
    source, call = site
    keyword = arguments.keyword(call, parameter.keyword)
    positional = [] if parameter.position is None else call.args[parameter.position :]
    given = keyword.value if keyword else next(iter(positional), None)
    literal, is_only_a_limit = _literal(project, Located(source, given)) if given else (None, False)

    def write(size: int, drafts: Drafts) -> None:
        if literal and is_only_a_limit:
            written = literal.source.of(literal.node)
            drafts[literal.source].replace(literal.node, written.replace(str(literal.node.value), str(size)))
        elif given:
            drafts[source].replace(given, str(size))
        else:
            arguments.append(drafts[source], call, f"{parameter.keyword}={size}")

    value = int(str(literal.node.value)) if literal else None if given else parameter.default
    return _Limit(site, parameter.keyword, value, write, is_written=given is not None)


def _literal(
    project: Codebase, site: Located[ast.expr], depth: int = 0
) -> tuple[Located[ast.Constant] | None, bool]:
    """Return the number that an argument comes from, and whether nothing but pools depends on it."""
    source, node = site
    if isinstance(node, ast.Constant):
        return (Located(source, node) if str(node.value).isdecimal() else None), True
    if isinstance(node, ast.Call) and node.args and names.last_name(node.func) in ("int", "get", "getenv"):
        return _literal(project, Located(source, node.args[-1]), depth)  # the default of a setting
    values = project.values(source, node)
    if len(values) != 1 or depth > 5:
        return None, False
    literal, is_only_a_limit = _literal(project, values[0], depth + 1)
    reads = [read for binder in project.binders(source, node) for read in project.references(*binder)]
    return literal, is_only_a_limit and all(one.node is node or _is_harmless(project, one) for one in reads)


def _is_harmless(project: Codebase, read: Located[ast.expr]) -> bool:
    """Check that the number is only shown there, or sizes another pool."""
    source, node = read
    call = next((outer for outer in source.ancestors(node) if not isinstance(outer, ast.keyword)), None)
    return call_sites.kind_at(project, source, call) in CONCURRENCY_LIMITS or source.in_formatted_string(node)


def _mount(site: CallSite, size: int, drafts: Drafts) -> None:
    source, call = site
    if target := names.target_of(source, call):
        mount = known_pools.mount_text(drafts[source], source.of(target), f"pool_maxsize={size}", call)
        drafts[source].insert_once_bound(call, mount)
