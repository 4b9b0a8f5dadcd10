"""Raises the limit of a pool or a client at which work queued, or which discarded connections."""

import ast
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

from tlslab.fixes.candidate import Candidate
from tlslab.fixes.edits import call_sites, default_pools, known_pools, locks
from tlslab.fixes.edits.faulty_run import FaultyRun, figure, number
from tlslab.fixes.edits.offers import Drafts, offer
from tlslab.fixes.source import arguments, names
from tlslab.fixes.source.codebase import Codebase, Located
from tlslab.results.model import Finding, Frame

ORDER = 6
_MOST = 1000
_MOST_PROCESSES = 32
_TIMED_OUT_IN_A_QUEUE = re.compile(r"PoolTimeout|EmptyPoolError|in request queue")


@dataclass(frozen=True)
class _Backlog:
    stack: list[Frame]
    limit: int
    setting: str = ""
    owner: str = ""


@dataclass(frozen=True)
class _Limit:
    """A place where a limit is set, or could be."""

    site: Located[ast.Call]
    name: str
    value: int | None
    write: Callable[[int, Drafts], None]
    is_written: bool = False


def propose(run: FaultyRun) -> Iterator[Candidate]:
    result = run.result
    for finding in run.findings("queueing"):
        if refusal := locks.refusal(run.project, finding):
            yield refusal
        else:
            waiting = number(finding, "waiting_count")
            seen = waiting + number(finding, "held") if waiting else 0
            yield from _shorten(run, _queue(finding), seen, 0.87)
    peak = result.server.peak_in_flight
    if peak and not (run.findings("queueing") or run.findings("blocking")):
        if _TIMED_OUT_IN_A_QUEUE.search(result.error or ""):
            yield from _shorten(run, _Backlog(result.error_stack, peak), result.attempts or 0, 0.7)
        elif waits := [stack for stack in result.hang_stacks if known_pools.is_waited_at(stack)]:
            for limit in _limits(run.project, known_pools.CONCURRENCY_LIMITS, _Backlog(waits[0], 0)):
                if limit.is_written and limit.value and limit.value <= result.server.connections:
                    yield from _raise(limit, max(100, 10 * limit.value), 0.6)
        elif run.slow:  # no snapshot caught the queue, but a limit that equals the peak is suspect
            yield from _shorten(run, _Backlog([], peak, owner=default_pools.class_of_size(peak)), 0, 0.7)
    for finding in run.findings("connections"):
        yield from _keep_more(run, finding)


def _queue(finding: Finding) -> _Backlog:
    setting, owner = (str(figure(finding, key) or "") for key in ("setting", "owner"))
    limit = number(finding, "value") or number(finding, "held")
    return _Backlog(finding.stack, limit, setting.strip("_"), owner)


def _shorten(run: FaultyRun, queue: _Backlog, seen: int, promise: float) -> Iterator[Candidate]:
    """Tries the declared count first, then all that waited, then all that the server saw."""
    wishes = (run.declared, seen, run.result.server.delayed)
    sizes = [size for size in dict.fromkeys(wishes) if queue.limit < size <= _MOST][:2]
    project = run.project
    used = set(call_sites.objects(project, queue.stack))
    owner = queue.owner.rpartition(".")[2]

    def fit(limit: _Limit) -> int:
        owns = names.last_name(limit.site.node.func) == owner
        if limit.value != queue.limit and not (limit.value is None and owns):
            return 0
        return 1 + limit.is_written + owns + 2 * (limit.name == queue.setting) + 2 * (limit.site in used)

    found = sorted(
        filter(fit, _limits(project, known_pools.CONCURRENCY_LIMITS, queue)), key=fit, reverse=True
    )[:3]
    for step, size in enumerate(sizes):
        for rank, limit in enumerate(found):
            forks = re.match(r"multiprocessing\.(pool\.)?Pool|.*ProcessPool", project.callee(*limit.site))
            if not forks or size <= _MOST_PROCESSES:
                yield from _raise(limit, size, promise - 0.1 * rank - 0.25 * step)
        write = partial(default_pools.enlarge, run, queue.stack, queue.owner, size)
        yield from offer(
            f"give the default pool {size} threads", promise - 0.1 * len(found) - 0.25 * step, write
        )


def _keep_more(run: FaultyRun, finding: Finding) -> Iterator[Candidate]:
    """A pool that keeps fewer connections than are in use at once closes the rest after each request."""
    project, size = run.project, max(run.result.server.peak_in_flight, number(finding, "peak"))
    used = set(call_sites.objects(project, finding.stack))
    found = [
        limit
        for limit in _limits(project, known_pools.KEEP_ALIVE_LIMITS, _Backlog([], 0))
        if (limit.is_written if limit.value is None else limit.value < size)
    ]
    workers = [
        one.value for one in _limits(project, known_pools.WORKER_LIMITS, _Backlog([], 0)) if one.is_written
    ]
    enough = max([run.connections_to_keep, *filter(None, workers)])
    found.sort(key=lambda limit: (call_sites.is_repeated(project, *limit.site), limit.site not in used))
    for rank, limit in enumerate(found[:3]):
        promise = 0.4 if call_sites.is_repeated(project, *limit.site) else 0.87
        yield from _raise(limit, enough, promise - 0.1 * rank)
        yield from _raise(limit, 3 * enough, promise - 0.1 * rank - 0.25)


def _raise(limit: _Limit, size: int, promise: float) -> Iterator[Candidate]:
    hint = f"{size} is enough for this run. Choose the number that your load needs and the server allows"
    return offer(f"raise {limit.name} to {size} at {limit.site}", promise, partial(limit.write, size), hint)


def _limits(
    project: Codebase, table: Mapping[str, list[known_pools.Parameter]], queue: _Backlog
) -> Iterator[_Limit]:
    kinds = {site: call_sites.kind(project, site) for site in project.calls()}
    for site, kind in kinds.items():
        call, last = site.node, names.last_name(site.node.func)
        if not kind or locks.is_lock_class(kind):
            continue
        parameters = table.get(kind, [])
        if not parameters and arguments.keyword(call, queue.setting or "?"):
            parameters = [known_pools.Parameter(queue.setting)]
        elif not parameters and call.args and last == queue.owner.rpartition(".")[2]:
            parameters = [known_pools.Parameter(queue.setting or "the limit", 0)]
        for parameter in [one for one in parameters if one.keyword == queue.setting] or parameters:
            yield _parameter(project, site, parameter)
        option = known_pools.OPTIONS.get(kind)
        if option and not any(arguments.keyword(call, name) for name in (option.keyword, "transport")):
            if table is known_pools.CONCURRENCY_LIMITS or option.module.startswith("botocore"):
                yield _Limit(site, option.setting, option.default, partial(_add_option, site, option))
            elif option.module == "httpx":
                yield _Limit(
                    site, "max_keepalive_connections", option.keeps, partial(_keep_alive, site, option)
                )
        if (
            kind in known_pools.SESSIONS
            and table is known_pools.KEEP_ALIVE_LIMITS
            and "requests.HTTPAdapter" not in kinds.values()
        ):
            yield _Limit(site, "pool_maxsize", known_pools.SESSION_KEEPS, partial(_mount, site))


def _parameter(project: Codebase, site: Located[ast.Call], parameter: known_pools.Parameter) -> _Limit:
    source, call = site
    given = parameter.given(call)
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
    """The number that an argument comes from, and whether nothing but pools depends on it."""
    source, node = site
    if isinstance(node, ast.Constant):
        return (Located(source, node) if str(node.value).isdecimal() else None), True
    if isinstance(node, ast.Call) and node.args and names.last_name(node.func) in ("int", "get", "getenv"):
        return _literal(project, Located(source, node.args[-1]), depth)  # the default of a setting
    values = project.values(source, node)
    if len(values) != 1 or depth > 5:
        return None, False
    literal, is_only_a_limit = _literal(project, values[0], depth + 1)
    others = [read for binder in project.binders(source, node) for read in project.references(*binder)]
    return literal, is_only_a_limit and all(
        read.node is node or _is_harmless(project, read) for read in others
    )


def _is_harmless(project: Codebase, read: Located[ast.expr]) -> bool:
    """True if the number is only shown there, or sizes another pool."""
    source, node = read
    call = next((outer for outer in source.ancestors(node) if not isinstance(outer, ast.keyword)), None)
    kind = call_sites.kind(project, Located(source, call)) if isinstance(call, ast.Call) else ""
    return kind in known_pools.CONCURRENCY_LIMITS or source.in_formatted_string(node)


def _add_option(site: Located[ast.Call], option: known_pools.Option, size: int, drafts: Drafts) -> None:
    draft = drafts[site.source]
    arguments.append(draft, site.node, known_pools.option_text(draft, option, size, site.node))


def _keep_alive(site: Located[ast.Call], option: known_pools.Option, size: int, drafts: Drafts) -> None:
    """httpx's Limits has no defaults, so the client's own most connections are spelled out."""
    draft = drafts[site.source]
    text = known_pools.option_text(draft, option, max(size, option.default), site.node)
    arguments.append(draft, site.node, f"{text[:-1]}, max_keepalive_connections={size})")


def _mount(site: Located[ast.Call], size: int, drafts: Drafts) -> None:
    source, call = site
    if target := names.target_of(source, call):
        draft = drafts[source]
        draft.insert_once_bound(call, known_pools.mount_text(draft, source.of(target), size, call))
