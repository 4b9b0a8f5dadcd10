"""The cause of a hang under an injection: a call with no deadline, or with one that cannot fire."""

from tlslab.analysis.causes.findings import why_it_holds_the_hub
from tlslab.analysis.findings.no_deadline import NoDeadline
from tlslab.analysis.judgement import Judgement
from tlslab.results.model import Cause

RANK = 5


def explain(run: Judgement) -> Cause | None:
    for found in NoDeadline.among(run.findings):
        set_up = why_it_holds_the_hub(found.stack, run) if found.unfired else ()
        return Cause(text=" ".join([found.text, *set_up]), stack=found.stack)
    return None
