"""What is in the way of a run: a database, a name that was never called, or a server's own limit."""

from tlslab.analysis import findings
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.typed_finding import OverlapFinding
from tlslab.results.model import Cause

RANK = 1


def explain(run: Judgement) -> Cause | None:
    found = findings.obstacle_of(run.verdict, run.findings)
    if not found:
        return None
    is_no_lines_fault = isinstance(found, OverlapFinding)
    return Cause(text=found.text, stack=[] if is_no_lines_fault else found.stack)
