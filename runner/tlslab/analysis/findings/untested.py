"""What a run could not judge, and how to test it."""

from collections.abc import Collection, Iterable, Iterator

from pydantic import Field

from tlslab.analysis import service_load, unobserved
from tlslab.analysis.stuck_calls import unmoved_programs
from tlslab.analysis.traffic import refusal
from tlslab.analysis.typed_finding import Evidence, TypedFinding
from tlslab.base.text import plural
from tlslab.results.model import BROKEN, Finding

_DELAYED = 'os.environ["TLSLAB_URL"] + "/delay/1"'


class Untested(TypedFinding):
    KIND = "untested"
    RANK = 90

    remark: bool = True
    unobserved: bool = False
    """A Python process sent requests with no probe in it."""
    refused: dict[str, int] = Field({})
    """The requests that the lab's server could not take, by reason."""
    no_grid: bool = False
    """`--server all` tried no profile."""

    def is_named_by(self, fail_on: Collection[str]) -> bool:
        return self.kind in fail_on

    @classmethod
    def find(cls, evidence: Evidence) -> list["Untested"]:
        went_on = evidence.result.exit_status == 0 and not refusal(evidence.seen.ledger)
        found = list(_limits_of_the_lab(evidence))
        found += [cls(text=gap) for gap in _gaps_of_the_injection(evidence)]
        if evidence.cell.server.moves_clock and evidence.seen.ledger.requests:
            return found
        if went_on or evidence.result.verdict not in BROKEN:
            found += [cls(text=gap) for gap in (*_gaps_in_traffic(evidence), *_gaps_at_the_end(evidence))]
        return found


def has_unobserved(findings: Iterable[Finding]) -> bool:
    """Check whether a Python process sent requests with no probe in it."""
    return any(gap.unobserved for gap in Untested.among(findings))


def _limits_of_the_lab(evidence: Evidence) -> Iterator[Untested]:
    if (processes := unobserved.senders(evidence.seen)) is not None:
        text = unobserved.sentence(processes)
        yield Untested(text=text, count=len(processes) or None, unobserved=True)
    if refused := evidence.seen.ledger.refused:
        count = sum(refused.values())
        text = (
            f"The lab's server refused {plural(count, 'request')}, since it does not take "
            f"{', or '.join(refused)}. That is a limit of the lab, so an error that followed is no proof of "
            "a fault in your code. To test against a server of your own, use --network host."
        )
        yield Untested(text=text, count=count, refused=refused)


def _gaps_of_the_injection(evidence: Evidence) -> Iterator[str]:
    seen, injected = evidence.seen, evidence.seen.ledger.injected
    if programs := unmoved_programs(seen):
        yield (
            f"The deadline went untested: the lab cannot move the clock of {' or '.join(programs)}, "
            "which is linked statically or was started without LD_PRELOAD."
        )
    elif injected and seen.has_moved_clock and seen.stopped and not evidence.cell.load.is_service:
        yield "The end of the script went untested: it was still trying, or asleep, when the lab stopped it."


def _gaps_in_traffic(evidence: Evidence) -> Iterator[str]:
    ledger = evidence.seen.ledger
    is_service = evidence.cell.load.is_service
    if is_service and not ledger.requests:
        yield "HTTPS and overlap went untested: under the load, no request reached the lab's server."
    elif not ledger.requests:
        yield (
            "HTTPS and overlap went untested: no request reached the lab's server. "
            f"To test them, send two or more at once to {_DELAYED}."
        )
    elif ledger.delayed < 2:
        how_many = "only one request was" if ledger.delayed else "no request was"
        how = "give a --count of two or more, and a --delay" if is_service and ledger.hosts else None
        yield (
            f"Overlap went untested: {how_many} delayed. "
            f"To test it, {how or f'send several at once to {_DELAYED}'}."
        )
    if ledger.requests and not ledger.handshakes:
        yield "TLS went untested: all requests used plain HTTP. To test it, use TLSLAB_URL and --proto https."


def _gaps_at_the_end(evidence: Evidence) -> Iterator[str]:
    seen, ledger = evidence.seen, evidence.seen.ledger
    is_service = evidence.cell.load.is_service
    if evidence.cell.workload.command and not is_service and service_load.is_idle(seen):
        yield (
            "The command was waiting for work at its timeout, and was stopped. "
            "If it serves HTTP, --load URL sends it requests. If not, a shorter --timeout saves the wait."
        )
    elif seen.timed_out:
        yield "The end of the script went untested: the timeout came first. To test it, raise --timeout."
    if seen.stopped and not is_service:
        if waiting := ledger.requests - ledger.answered:
            yield (
                f"{plural(waiting, 'request')} to the lab's server had no answer yet when the command was "
                "stopped. To see how they end, let it run longer."
            )
        yield (
            "Whether the service answered its own clients went untested: the lab does not see their "
            "requests. Check the statuses that they got."
        )
