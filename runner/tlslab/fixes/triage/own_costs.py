"""Recognises a cost that follows from how a library is used, and that it does not run up by itself."""

from tlslab.analysis import findings, sites
from tlslab.analysis.faults import faults_of, leading_leak
from tlslab.analysis.findings.ca_loads import CaLoads
from tlslab.analysis.findings.connections import Connections
from tlslab.analysis.findings.leak import Leak
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.typed_finding import CostFinding
from tlslab.fixes.triage.stacks import below_own, is_in_a_package


def reason(result: Judgement) -> str:
    kinds = {fault.kind for fault in faults_of(result)}
    costs = [cost for cost in findings.costs(result.findings) if cost.kind in kinds]
    if (leak := leading_leak(result)) and all(one.is_own for one in Leak.faults_among(result.findings)):
        return f"The leak at {sites.line_of(leak.stack)} is your own code's, so no package is suspected."
    if not costs or any(_is_the_librarys(cost, result) for cost in costs):
        return ""
    line = sites.line_of(costs[0].stack)
    return (
        f"Nothing shows that a package causes the repeated {costs[0].NOUN}{f' at {line}' if line else ''} on "
        "its own account, so none is suspected. How clients are made, kept and sized decides that."
    )


def _is_the_librarys(cost: CostFinding, result: Judgement) -> bool:
    if isinstance(cost, Leak):
        return not cost.is_own
    if not is_in_a_package(cost.stack):
        return False
    if isinstance(cost, CaLoads):  # for each connection, and not for each client that is made
        return all(frame.function != "__init__" for frame in below_own(cost.stack))
    if isinstance(cost, Connections):  # one client, with no more requests than any pool keeps connections
        built = (one for making in result.makings for one in making.built)
        pools = max((one.count for one in built if one.role in ("client", "pool")), default=0)
        return not cost.discarded and cost.peak <= 1 and 2 * pools < (cost.count or 0)
    return True
