"""Says what an outage showed of a client."""

from tlslab.analysis.findings.no_recovery import NoRecovery
from tlslab.analysis.outage import Outage, outage_of
from tlslab.base.text import plural
from tlslab.results.model import CellResult

UNTESTED = "Recovery went untested"
_TO_TEST_IT = "To test it, have the script send requests for longer, or give a shorter outage=TIME."


def sentences(cell: CellResult) -> list[str]:
    """Return the account of an outage. The first sentence fits a row of a grid."""
    outage = outage_of(cell.server)
    if not outage or not outage.struck:
        return [f"{UNTESTED}: no request met the outage."]
    rounds = [outage, *filter(None, [outage.last_round])]
    told = [_told(one) for one in rounds]
    if found := NoRecovery.faults_among(cell.findings):
        how = "did not fully recover" if found[0].partial else "did not recover"
        return [f"It {how} from {_failure(outage)}.", *told]
    if any(not wait.gave_up for wait in outage.waits) and outage.healed_for is not None:
        return ["A request from the outage was still waiting at the end.", *told]
    tested = [_failure(one) for one in rounds if one.arrived_after]
    untested = [one for one in rounds if not one.arrived_after]
    if not untested:
        return [f"It recovered from {' and from '.join(tested)}.", *told]
    if tested:
        return [f"It recovered from {tested[0]}; {_failure(untested[0])} went untested.", *told, _TO_TEST_IT]
    why = "it ended first" if outage.healed_for is None else "it sent nothing afterwards"
    return [f"{UNTESTED}: {why}.", *told, _TO_TEST_IT]


def _failure(outage: Outage) -> str:
    return f"status {outage.status}" if outage.status else "silence"


def _told(outage: Outage) -> str:
    requests = plural(outage.struck, "request")
    did = f"The server left {requests} unanswered"
    if outage.status:
        did = f"In a second run the server answered {requests} with {outage.status}"
    if outage.healed_for is not None:
        return f"{did}, and got {outage.arrived_after or 'none'} once it had healed."
    lost = f" By then a pool had lost {plural(outage.lost_slots, 'slot')}." if outage.lost_slots else ""
    return f"{did}, and the run ended before it healed.{lost}"
