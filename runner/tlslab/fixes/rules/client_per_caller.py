"""Ends the sharing of an object that failed with several callers inside it.

Each caller gets its own. Where the callers only ask a library's object for a client, that client may
instead be made before they start.
"""

from dataclasses import replace
from functools import partial

from tlslab.analysis.findings.handled_error import HandledError
from tlslab.analysis.findings.shared_object import SharedObject, has_another_reason
from tlslab.fixes.edits import call_sites, default_objects, instances, remaking
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.instances import Instance
from tlslab.fixes.edits.offers import Candidates, offer
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.source import names
from tlslab.fixes.source.codebase import CallSite, Located

ORDER = 12
_SCHEDULERS = ("threading.", "concurrent.", "multiprocessing.", "gevent.", "eventlet.", "asyncio.to_thread")


def propose(run: FaultyRun) -> Candidates:
    findings = run.findings(SharedObject)
    for found in findings:
        seen = f"{found.count} {found.unit}s were inside one {found.object} at once"
        for candidate in (*_for_the_call(run, found), *_for_the_object(run, found)):
            yield replace(candidate, observation=seen)
    if not findings:
        yield from _for_single_connections(run)


def _for_the_call(run: FaultyRun, found: SharedObject) -> Candidates:
    """Offer edits of the failing call, if what it does is to ask the shared object for something new."""
    site = default_objects.failing_call(run, found)
    if site is None:
        return
    priority, kind = Priority(Tier.EVIDENT), call_sites.kind(run.project, site)
    if kind in instances.SAFE_TO_SHARE:
        name = f"make the {kind} once, before the {found.unit}s start"
        yield from offer(name, priority, partial(default_objects.make_at_import, run, site))
    if default_objects.stands_for_a_method(run, site, found):
        write = partial(default_objects.call_a_new_one, run, site, found)
        name = f"give each caller its own {found.object}"
        yield from offer(name, priority.after(), write, _lost_state(run, found))


def _for_the_object(run: FaultyRun, found: SharedObject) -> Candidates:
    made = _made_by_the_user(run, found)
    if made is None or (found.sign == "state" and run.project.classes(made.source, made.call)):
        return  # the user's own class is there to share its state
    name, note = f"give each caller its own {made.label}", "Calls no longer reuse its connection"
    write = partial(remaking.make_in_each_function, run, made)
    caution = _lost_state(run, found)
    yield from offer(name, Priority(Tier.EVIDENT, 1), write, caution, note * (found.sign == "connection"))


def _made_by_the_user(run: FaultyRun, found: SharedObject) -> Instance | None:
    """Return what the finding's line makes, if that line is the user's and names it."""
    for position in run.project.positions(found.made_stack[-1:]):
        for source, call in run.project.calls():
            is_there = source is position.source and source.statement(call) is position.statement
            if is_there and names.target_of(source, call):
                return instances.instance(source, call)
    return None


def _lost_state(run: FaultyRun, found: SharedObject) -> str:
    """Return a caution, unless the object is a connection or only gives out clients."""
    site = default_objects.failing_call(run, found)
    if found.sign != "state" or (site and _gives_a_client(run, site)):
        return ""
    return f"What one caller stores in the {found.object} no longer reaches the others"


def _gives_a_client(run: FaultyRun, site: CallSite) -> bool:
    making = call_sites.makings(run).get(site)
    return bool(making and making.has("client") and not making.sends)


def _for_single_connections(run: FaultyRun) -> Candidates:
    """Offer a client for each caller where the probe saw no company, as for an error that was caught."""
    failures = [(one.error, one.stack) for one in run.findings(HandledError)]
    if run.broken:
        failures += [
            (run.result.error or "", one) for one in (run.result.error_stack, *run.result.hang_stacks)
        ]
    stacks = [stack for error, stack in failures if stack and not has_another_reason(error, stack)]
    if not stacks or not _has_several_callers(run):
        return
    for made, kind in remaking.shown_by(run.project, instances.clients(run, stacks), stacks):
        if _has_no_pool(run, made):
            seen = f"it failed in a {kind} that has no pool, and that several callers can reach"
            write = partial(remaking.make_in_each_function, run, made)
            for candidate in offer(
                f"give each caller its own {made.label}", Priority(Tier.PLAUSIBLE, 3), write
            ):
                yield replace(candidate, observation=seen)


def _has_no_pool(run: FaultyRun, made: Instance) -> bool:
    """Check that the run saw the client made once, with no pool."""
    making = call_sites.makings(run).get(Located(made.source, made.call))
    is_single = making is not None and making.count == 1 and making.has("client", "connection")
    has_a_pool = making is not None and making.has("pool")
    return is_single and not has_a_pool


def _has_several_callers(run: FaultyRun) -> bool:
    kinds = (call_sites.kind(run.project, site) for site in run.project.calls() if run.has_run(*site))
    return run.result.load is not None or any(kind.startswith(_SCHEDULERS) for kind in kinds)
