"""A leak that is the run's fault, or that used up what the run then lacked."""

import re

from tlslab.analysis.faults import leading_leak
from tlslab.analysis.findings.leak import Leak
from tlslab.analysis.judgement import Judgement
from tlslab.results.model import Cause

RANK = 0
_RUNS_OUT = {
    "descriptor": r"Too many open files|filedescriptor out of range",
    "thread": r"can't start new thread",
    "memory": r"MemoryError|Cannot allocate memory",
}


def explain(run: Judgement) -> Cause | None:
    if found := leading_leak(run):
        return Cause(text=found.text, stack=found.stack)
    errors = " ".join([run.error or "", *(one.text for one in run.earlier_exceptions)])
    for found in Leak.faults_among(run.findings):
        if any(re.search(_RUNS_OUT[name], errors) for name in found.rates if name in _RUNS_OUT):
            return Cause(text=f"A leak led to the error. {found.text}", stack=found.stack)
    return None
