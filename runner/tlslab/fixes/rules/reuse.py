"""Shares connections between the clients that the code makes for each request.

A client that has cookies is never shared: only its pool is. One that holds nothing of a caller's is.
"""

from collections.abc import Sequence
from functools import partial

from tlslab.analysis.findings.ca_loads import CaLoads
from tlslab.analysis.findings.connections import Connections
from tlslab.fixes.candidate import Candidate
from tlslab.fixes.edits import fixed_values, instances, make_once, repeated_calls, requests_pool, transports
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.offers import Candidates, Drafts, offer
from tlslab.fixes.edits.repeated_calls import Repeat
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.source import definitions, imports, names
from tlslab.fixes.source.source_file import Unsuitable

ORDER = 8

_BOTO_KEEPS = 10
_NOTE = "Connections now stay open between calls. Cookies, headers and auth are not shared"


def propose(run: FaultyRun) -> Candidates:
    if not run.findings(Connections) and not run.findings(CaLoads):
        return
    found, priority = repeated_calls.find(run), Priority(Tier.LIKELY, 6)
    write = partial(requests_pool.share, run, [one for one in found if requests_pool.is_for(one)])
    yield from offer("share one connection pool between the calls of requests", priority, write, note=_NOTE)
    for kind in dict.fromkeys(one.kind for one in found):
        alike = [one for one in found if one.kind == kind]
        if transports.client_of(alike[0]):
            name = f"share one connection pool between the clients of {names.package(kind)}"
            yield from offer(name, priority.after(), partial(transports.share, run, alike), note=_NOTE)
        elif kind in instances.SAFE_TO_SHARE:
            yield from offer(f"make the {kind} once", priority.after(), partial(_share_whole, run, alike))
        elif run.findings(Connections) and _is_another_client(alike[0]):
            reason = f"{alike[0].site} makes a client each time, and no way is known to share only its pool"
            yield Candidate(f"share the connections of {kind}", (), priority.lower(), refused=reason)


def _is_another_client(repeat: Repeat) -> bool:
    return repeat.making.has("client") and not repeat.making.sends and not requests_pool.is_for(repeat)


def _share_whole(run: FaultyRun, found: Sequence[Repeat], drafts: Drafts) -> None:
    for repeat in repeated_calls.suitable(found, partial(_check, run)):
        make_once.share(run, repeat, drafts, _size(run, repeat, drafts))


def _check(run: FaultyRun, repeat: Repeat) -> None:
    repeat.refuse_with(["block"])  # with which each caller would wait for the others
    make_once.check_shareable(run, repeat)
    if repeat.kind != "boto3.client":
        return
    sessions = (site for site in run.project.reads() if names.last_name(site.node) == "setup_default_session")
    if place := fixed_values.changed_variable(run.project, ("AWS_",)) or next(sessions, None):
        raise Unsuitable(f"{place} may change the credentials that the client at {repeat.site} is made with")


def _size(run: FaultyRun, repeat: Repeat, drafts: Drafts) -> str:
    """Return the argument with which one client keeps as many connections as its callers use at once."""
    size = run.connections_to_keep
    if repeat.kind != "boto3.client":
        return f"maxsize={size}" if size > 1 and "maxsize" not in repeat.making.arguments else ""
    if size <= _BOTO_KEEPS or repeat.given("config"):
        return ""
    before = definitions.anchor(repeat.source, repeat.call)
    config = imports.refer(drafts[repeat.source], "botocore.config", "Config", before, bare=True)
    return f"config={config}(max_pool_connections={size})"
