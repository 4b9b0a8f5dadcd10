"""Says what an outage showed of a client."""

from tlslab.analysis.findings.no_recovery import NoRecovery
from tlslab.analysis.outage import Outage, outage_of
from tlslab.base.text import plural
from tlslab.results.model import CellResult

_TO_TEST_IT = "To test it, have the script send requests for longer, or give a shorter outage=TIME."


def sentences(cell: CellResult) -> list[str]:
    """Return the account of an outage. The first sentence fits a row of a grid."""
    outage = outage_of(cell.server)
    if not outage or not outage.struck:
        return ["Recovery went untested: no request met the outage."]
    rounds = _rounds(outage)
    if found := NoRecovery.faults_among(cell.findings):
        return ["It did not fully recover." if found[0].partial else "It did not recover.", *rounds]
    after_silence = outage.first_round.arrived_after if outage.first_round else 0
    if outage.arrived_after and (after_silence or not outage.first_round):
        return ["It recovered.", *rounds]
    if outage.arrived_after or after_silence:
        tested, untested = ("silence", outage.status) if after_silence else (outage.status, "silence")
        return [f"It recovered from {tested}; {untested} went untested.", *rounds, _TO_TEST_IT]
    why = "it ended first" if outage.healed_for is None else "it sent nothing afterwards"
    return [f"Recovery went untested: {why}.", *rounds, _TO_TEST_IT]


def _rounds(outage: Outage) -> list[str]:
    requests, after = plural(outage.struck, "request"), _afterwards(outage.arrived_after, outage.healed_for)
    if not (first := outage.first_round):
        return [f"The server left {requests} unanswered, {after}."]
    silence = f"The server left {plural(first.unanswered, 'request')} unanswered"
    return [
        f"{silence}, and got {first.arrived_after or 'none'} once it had healed.",
        f"In a second run it answered {requests} with {outage.status}, {after}.",
    ]


def _afterwards(arrived: int, healed_for: float | None) -> str:
    if healed_for is None:
        return "and the run ended before it healed"
    return f"and got {arrived or 'none'} once it had healed"
