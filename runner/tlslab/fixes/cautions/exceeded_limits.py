"""Cautions against a change after which more requests are in flight than a limit of the user's allowed.

It rests on the two runs, so it holds however the limit was bypassed.
"""

import ast
from collections.abc import Iterator

from tlslab.analysis.findings.blocking import Blocking
from tlslab.analysis.findings.queueing import Queueing
from tlslab.fixes.cautions import loosened_limits
from tlslab.fixes.cautions.evidence import flow_controls
from tlslab.fixes.cautions.evidence.flow_controls import Control, Kind
from tlslab.fixes.cure import Cure
from tlslab.fixes.edits import call_sites, known_pools
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.source import names


def find(cure: Cure) -> Iterator[str]:
    run = cure.before
    was, now = run.result.server.peak_in_flight, cure.result.server.peak_in_flight
    if not 0 < was < now:
        return
    for limit in _reached(run)[:1]:
        said = f"your limit `{limit.name}` at "
        if not any(said in text for text in loosened_limits.find(cure)):
            yield f"It lets {now} requests be in flight at once, where {said}{limit.site} allowed {was}"


def _reached(run: FaultyRun) -> list[Control]:
    """Return the user's limits that held the run back: by its queues, or else by being equal to its peak."""
    limits = [
        one for one in flow_controls.of(run.project) if one.kind is Kind.LIMIT and run.has_run(*one.site)
    ]
    peak, blocked = run.result.server.peak_in_flight, bool(run.findings(Blocking))
    queues = [one for one in Queueing.among(run.result.findings) if 0 < one.held <= peak]
    if blocked or run.broken:  # the peak is that fault's doing, and another queue may be unrelated
        queues = [one for one in queues if not one.remark and one.held == peak]
    if queues or blocked or run.broken:
        return [one for queue in queues for one in limits if _is_of(run, one, queue, len(queues) == 1)]
    return [one for one in limits if one.amount.number == peak > 1 and _bounds_work(run, one)]


def _is_of(run: FaultyRun, limit: Control, queue: Queueing, is_the_only_queue: bool) -> bool:
    owner, kind = queue.owner or queue.limiter or "", call_sites.kind_at(run.project, *limit.site)
    is_its_class = known_pools.may_own(kind or _called(limit), owner)
    is_its_setting = limit.name.strip("_") == queue.setting.strip("_")
    is_used = limit.site in known_pools.used_by(run.project, queue.stack)
    if limit.amount.number == queue.held and _bounds_work(run, limit):
        is_assigned = is_its_setting and isinstance(limit.site.node, ast.Assign)
        return is_its_class or is_assigned or (is_used and not owner)
    # The number in the source may be only the default of a setting.
    is_named = is_its_setting if queue.setting else is_the_only_queue and limit.amount.number is None
    return is_used and is_its_class and is_named


def _called(limit: Control) -> str:
    node = limit.site.node
    return names.last_name(node.func) if isinstance(node, ast.Call) else ""


def _bounds_work(run: FaultyRun, limit: Control) -> bool:
    """Return False for a number of connections to keep, which lets any number be opened."""
    source, node = limit.site
    pool = known_pools.POOLS.get(call_sites.kind_at(run.project, source, node))
    parameter = next((one for one in pool.parameters if one.keyword == limit.name), None) if pool else None
    if parameter and parameter.keeps and isinstance(node, ast.Call):
        return known_pools.blocks(node)
    return True
