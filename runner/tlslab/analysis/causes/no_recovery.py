"""The cause of a run that an outage left stuck, or whose pool it broke."""

from tlslab.analysis.findings.no_recovery import NoRecovery
from tlslab.analysis.judgement import Judgement
from tlslab.results.model import BROKEN, Cause

RANK = 6


def explain(run: Judgement) -> Cause | None:
    for found in NoRecovery.among(run.findings):
        is_its_error = "FullPoolError" in found.text and "FullPoolError" in (run.error or "")
        if is_its_error or not (found.remark or (found.partial and run.verdict in BROKEN)):
            return Cause(text=found.text, stack=found.stack)
    return None
