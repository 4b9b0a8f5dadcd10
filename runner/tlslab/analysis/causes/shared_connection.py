"""A failure on a TLS connection that two processes or two event loops used."""

from tlslab.analysis.findings.shared_connection import SharedConnection
from tlslab.analysis.judgement import Judgement
from tlslab.results.model import BROKEN, Cause

RANK = 5
_HARM = {
    "process": "Each process has its own copy of the TLS state, so one's traffic spoils the other's.",
    "loop": "A connection belongs to the loop that opened it, and cannot run on another.",
}


def explain(run: Judgement) -> Cause | None:
    for found in SharedConnection.faults_among(run.findings) if run.verdict in BROKEN else ():
        return Cause(text=f"{found.text} {_HARM[found.across]}", stack=found.stack)
    return None
