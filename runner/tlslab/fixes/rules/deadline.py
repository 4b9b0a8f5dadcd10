"""Gives a deadline to a call that would wait without end. Its number is a guess, so none of these is safe."""

from dataclasses import replace
from functools import partial

from tlslab.fixes.cautions.new_deadlines import DEADLINE
from tlslab.fixes.deadlines import endless_calls, timeouts, total_deadlines
from tlslab.fixes.deadlines.endless_calls import EndlessCall
from tlslab.fixes.deadlines.timeouts import SECONDS
from tlslab.fixes.edits import call_sites
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.offers import Candidates, Drafts, offer
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.safety import Safety
from tlslab.fixes.source import imports
from tlslab.fixes.source.codebase import CallSite, Position
from tlslab.fixes.tls.request_sites import sites_in

ORDER = 9
_MOST_ONE_BY_ONE = 3
_GOES_ON = "After the deadline its thread still reads, and holds the connection"


def propose(run: FaultyRun) -> Candidates:
    calls = [call for call in endless_calls.in_run(run) if call.how != "retry-after" and call.positions]
    for call in calls:
        # A patch that lets a timer fire comes first, and so does keeping a connection alive.
        best = (
            Priority(Tier.PLAUSIBLE, 5)
            if call.is_unfired or call.how == "idle-drop"
            else Priority(Tier.EVIDENT)
        )
        is_enough = call.how != "drip" or call.library == "aiohttp"
        found = list(_timeouts(call, best)) if is_enough else []
        yield from found
        is_certain = bool(found and call.requests) and not call.is_in_an_sdk
        if not (call.is_unfired or is_certain):
            yield from _total(call, best.lower(2) if found else best)
    lacking = list(filter(timeouts.lacks_one, sites_in(run.project))) if calls else []
    if len(lacking) > _MOST_ONE_BY_ONE and calls[0].how == "stall":
        name, write = f"a timeout of {SECONDS} s for each request", partial(timeouts.give, run, lacking)
        yield from offer(name, Priority(Tier.LIKELY, 9), write, DEADLINE)


def _timeouts(call: EndlessCall, best: Priority) -> Candidates:
    run, position = call.run, call.positions[0]
    if requests := call.requests:
        name = f"a timeout of {SECONDS} s at {' and '.join(dict.fromkeys(map(str, requests)))}"
        yield from offer(name, best, partial(timeouts.give, run, requests), DEADLINE)
    if call.is_in_an_sdk or not requests:
        for rank, (site, keyword) in enumerate(dict.fromkeys(timeouts.of_an_sdk(call)), 1):
            write = partial(timeouts.put, run, site, keyword=keyword)
            yield from offer(f"{keyword}={SECONDS} at {site}", best.after(rank), write, DEADLINE)
        if call.library in ("urllib", "http"):  # the others pass their own None
            name = f"a default timeout of {SECONDS} s for all sockets"
            yield from offer(name, best.lower(), partial(_for_all_sockets, position), DEADLINE)
    if call.site and any(call_sites.kind(run.project, one) == "pycurl.Curl" for one in call.objects):
        yield from offer(
            f"a timeout of {SECONDS} s at {call.site}", best, partial(_for_curl, call.site), DEADLINE
        )


def _total(call: EndlessCall, best: Priority) -> Candidates:
    position, seconds = call.positions[0], total_deadlines.seconds_for(call)
    for rank, (way, write) in enumerate(total_deadlines.ways_for(call)):
        name = f"a deadline of {seconds} s at {position.source.name}:{position.line}, {way}"
        is_left_running = way == total_deadlines.IN_A_THREAD
        safety = Safety((DEADLINE, _GOES_ON) if is_left_running else (DEADLINE,))
        priority = best.lower(2) if is_left_running else best.after(rank)
        yield from (replace(one, safety=safety) for one in offer(name, priority, write))


def _for_all_sockets(position: Position, drafts: Drafts) -> None:
    if statement := position.statement:
        draft = drafts[position.source]
        setter = imports.refer(draft, "socket", "setdefaulttimeout", statement)
        draft.insert_before(statement, f"{setter}({SECONDS})")


def _for_curl(site: CallSite, drafts: Drafts) -> None:
    source, call = site
    if handle := getattr(call.func, "value", None):
        option = imports.refer(drafts[source], "pycurl", "TIMEOUT", call)
        drafts[source].insert_before(
            source.statement(call), f"{source.of(handle)}.setopt({option}, {SECONDS})"
        )
