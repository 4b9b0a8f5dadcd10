"""Words what a run showed as a short clause, for a candidate's observation."""

from collections.abc import Sequence

from tlslab.analysis import findings, injected_faults, sites
from tlslab.analysis.error_identity import error_type
from tlslab.analysis.faults import waits_of
from tlslab.analysis.judgement import Judgement
from tlslab.results.model import BROKEN, Finding, Frame, Verdict
from tlslab.spec.stage import Remedy

_MOST_PLACES = 3


def of_fault(result: Judgement, answered: Sequence[Finding] = ()) -> str:
    """Name the findings of the first kind that a change answers, or else the run's worst fault."""
    worst = () if result.verdict in BROKEN else (*waits_of(result).values(), *findings.costs(result.findings))
    if found := injected_faults.found_in(result) or answered or worst:
        alike = [one for one in found if one.kind == found[0].kind][:_MOST_PLACES]
        places = dict.fromkeys(filter(None, (_at(one.stack) for one in alike)))
        return f"the run had a {found[0].kind} finding{' and'.join(places)}"
    if result.verdict == Verdict.ERROR:
        name = error_type(result.error) if result.error_stack else "an error"
        return f"the run had {name}{_at(result.error_stack)}"
    if result.verdict in BROKEN:
        return f"the run ended in a {result.verdict}"
    return f"the server saw at most {result.server.peak_in_flight} of the requests at once"


def of_remedy(remedy: Remedy, result: Judgement) -> str:
    """Name the fault, and those of the remedy's conditions that say what the run had."""
    costs = [cost for cost in findings.costs(result.findings) if cost.COST_NAME in remedy.faults]
    imported = [f"{name} imported" for name in remedy.imported]
    installed = [f"{name} installed" for name in (*remedy.installed, *remedy.remove)]
    fault, conditions = of_fault(result, costs), " and ".join([*imported, *installed])
    return f"{fault}, with {conditions}" if conditions else fault


def _at(stack: Sequence[Frame]) -> str:
    line = sites.line_of(stack)
    return f" at {line}" if line else ""
