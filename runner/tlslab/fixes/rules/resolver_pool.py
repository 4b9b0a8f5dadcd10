"""Gives more threads to the pool at which look-ups queued."""

from functools import partial

from tlslab.analysis import look_up_queue
from tlslab.analysis.findings.queueing import Queueing
from tlslab.fixes.edits import default_pools
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.offers import Candidates, offer
from tlslab.fixes.priority import Priority, Tier

_MOST = 1000
_NOTE = "{} is enough for this run. Choose the number of connections that your load opens at once"


def propose(run: FaultyRun) -> Candidates:
    for queue in (one for one in run.findings(Queueing) if one.unit == look_up_queue.UNIT):
        # A busy machine shortens the queue, so leave room for every look-up of the run.
        look_ups = run.result.server.injected.struck if run.result.server.injected else 0
        at_once = queue.held + (queue.waiting_count or 0)
        wanted = max(run.declared, at_once, min(look_ups, 2 * at_once))
        if (threads := default_pools.size_for(queue.owner, queue.held, wanted)) <= _MOST:
            write = partial(default_pools.enlarge_for_look_ups, run, queue, threads)
            name = f"give the resolver's pool {threads} threads"
            yield from offer(name, Priority(Tier.LIKELY, 4), write, note=_NOTE.format(threads))
