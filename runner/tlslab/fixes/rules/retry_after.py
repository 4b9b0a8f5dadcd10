"""Caps, or ignores, the sleep that a server's Retry-After asks for. Neither is ever safe."""

import ast
from functools import partial

from tlslab.analysis import wait_chains, wait_wording
from tlslab.fixes.cautions.new_deadlines import CAP, DISOBEYS, OBEYS
from tlslab.fixes.deadlines import endless_calls
from tlslab.fixes.deadlines.endless_calls import EndlessCall
from tlslab.fixes.edits import call_sites
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.edits.offers import Candidates, Drafts, offer
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.source import arguments, definitions, imports, names
from tlslab.fixes.source.codebase import CallSite
from tlslab.fixes.source.draft import Draft

ORDER = 2
_SECONDS = 60
_MOST = "retry_after_max"
_HAS_A_CAP = (2, 6, 3)
_MOST_POLICIES = 2
_CAPPED = '''\
class {name}({base}):
    """Sleeps for {seconds} s at most, whatever a Retry-After asks for."""

    def parse_retry_after(self, retry_after):
        return min({base}.parse_retry_after(self, retry_after), {seconds})'''


def propose(run: FaultyRun) -> Candidates:
    for call in endless_calls.in_run(run):
        if call.how == "retry-after":
            yield from _caps(run, call)
    sleeps = (wait for wait in wait_chains.at_the_hang(run.result) if wait.is_for_retry_after)
    if sleep := next((wait for wait in sleeps if wait.caller and "urllib3/" in wait.caller.file), None):
        seen = (
            f"urllib3 slept for the {wait_wording.seconds(sleep.seconds or 0)} that a Retry-After asked for"
        )
        for site in _policies(run):
            name, write = f"do not wait for Retry-After at {site}", partial(_disobey, site)
            yield from offer(name, Priority(Tier.EVIDENT, 1), write, DISOBEYS, observation=seen)


def _caps(run: FaultyRun, call: EndlessCall) -> Candidates:
    name, best = f"cap Retry-After at {_SECONDS} s at {{}}".format, Priority(Tier.EVIDENT)
    if "urllib3" in call.modules:
        for site in _policies(run):
            yield from offer(name(site), best, partial(_cap_policy, run, site), CAP)
        for site, keyword in _counts(run, call):
            yield from offer(name(site), best.after(), partial(_cap_count, run, site, keyword), CAP)
    elif call.site and names.last_name(call.site.node.func) in ("sleep", "wait") and call.site.node.args:
        yield from offer(name(call.site), best, partial(_cap_sleep, call.site), CAP)


def _policies(run: FaultyRun) -> list[CallSite]:
    """Return each Retry that was made, and whose author did not choose whether it obeys the header."""
    kinds = ("urllib3.Retry", "requests.Retry")
    made = (site for site in run.project.calls() if call_sites.kind(run.project, site) in kinds)
    ran = (site for site in made if run.has_run(*site))
    return [site for site in ran if not arguments.keywords(site.node, OBEYS)][:_MOST_POLICIES]


def _counts(run: FaultyRun, call: EndlessCall) -> list[tuple[CallSite, str]]:
    """Return the calls that give a bare number of retries, or else the pool that has urllib3's default."""
    found = []
    for site in (one for one in run.project.calls() if run.has_run(*one)):
        is_a_client = names.package(call_sites.kind(run.project, site)) in ("requests", "urllib3")
        if is_a_client or any(site.node is one.call for one in call.requests):
            given = arguments.keywords(site.node, "max_retries", "retries")
            found += [
                (site, one.arg or "") for one in given if not run.project.origins(site.source, one.value)
            ]
    pools = [one.client for one in call.requests if one.client and one.library == "urllib3"]
    return found[:_MOST_POLICIES] or [(pool, "retries") for pool in pools[:1] if not _policies(run)]


def _disobey(site: CallSite, drafts: Drafts) -> None:
    arguments.put(drafts[site.source], site.node, OBEYS, "False")


def _cap_policy(run: FaultyRun, site: CallSite, drafts: Drafts) -> None:
    (source, call), draft = site, drafts[site.source]
    if run.version("urllib3") >= _HAS_A_CAP:
        arguments.put(draft, call, _MOST, str(_SECONDS))
    else:
        before = definitions.anchor(source, call, [call.func])
        draft.replace(call.func, _capped_class(draft, before, source.of(call.func)))


def _cap_count(run: FaultyRun, site: CallSite, keyword: str, drafts: Drafts) -> None:
    (source, call), draft = site, drafts[site.source]
    given, before = arguments.keyword(call, keyword), definitions.anchor(source, call)
    count = source.of(given.value) if given else "3"
    retry = imports.refer(draft, "urllib3.util", "Retry", before, bare=True)
    if run.version("urllib3") >= _HAS_A_CAP:
        arguments.put(draft, call, keyword, f"{retry}({count}, {_MOST}={_SECONDS})")
    else:
        arguments.put(draft, call, keyword, f"{_capped_class(draft, before, retry)}({count})")


def _capped_class(draft: Draft, before: ast.stmt, base: str) -> str:
    return definitions.from_template(draft, before, "CappedRetry", _CAPPED, base=base, seconds=str(_SECONDS))


def _cap_sleep(site: CallSite, drafts: Drafts) -> None:
    seconds = site.node.args[0]
    drafts[site.source].replace(seconds, f"min({site.source.of(seconds)}, {_SECONDS})")
