"""Cautions against a new deadline, or a cap on Retry-After. No run can show which number is right."""

from collections.abc import Iterator

from tlslab.analysis import injected_faults, wait_chains
from tlslab.analysis.findings.no_deadline import NoDeadline
from tlslab.fixes.cautions.evidence import flow_controls
from tlslab.fixes.cautions.evidence.flow_controls import Kind
from tlslab.fixes.cure import Cure
from tlslab.fixes.source import arguments
from tlslab.fixes.source.codebase import Codebase
from tlslab.results.model import Verdict

DEADLINE = "It sets a deadline whose number is yours to choose: a call that rightly takes longer now fails"
CAP = "It caps Retry-After at a number that is yours to choose, so a retry may come before it is wanted"
DISOBEYS = (
    "It ignores the server's Retry-After, so a request may be sent again sooner than the server asked, "
    "or your code gets the error status at once"
)
OBEYS = "respect_retry_after_header"


def find(cure: Cure) -> Iterator[str]:
    before = cure.fault.result
    endless = NoDeadline.faults_among(before.findings)
    if not (cure.edited and (injected_faults.found_in(before) or before.verdict == Verdict.HANG)):
        return
    slept = any(wait.is_for_retry_after for wait in wait_chains.at_the_hang(before))
    if slept or any(one.how == "retry-after" for one in endless):
        yield DISOBEYS if _choices(cure.after) > _choices(cure.before.project) else CAP
    elif _timeouts(cure.after) > _timeouts(cure.before.project):
        yield DEADLINE
    elif endless and injected_faults.given_up(cure.result) and not injected_faults.has_unfired_timer(before):
        yield DEADLINE  # in whatever form, since nothing ended the wait before


def _choices(project: Codebase) -> int:
    return sum(len(arguments.keywords(call, OBEYS)) for _, call in project.calls())


def _timeouts(project: Codebase) -> int:
    return sum(one.kind is Kind.TIMEOUT for one in flow_controls.of(project))
