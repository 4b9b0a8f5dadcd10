"""`tlslab doctor --pid`: looks at a running process and its workers from outside."""

import threading

from tlslab.analysis.attached import result_of_samples
from tlslab.engine.session import Session
from tlslab.execution.attach import sample
from tlslab.results.model import Results
from tlslab.spec.cell import Load

DEFAULT_SECONDS = 10.0


def attach(session: Session, pid: int, load: Load, stop: threading.Event) -> Results:
    """Sample for so many seconds, or until `stop` is set."""
    seconds = load.timeout or DEFAULT_SECONDS
    session.progress.say(f"sampling process {pid} and its workers for {seconds:g} s; Ctrl-C ends it sooner")
    result = result_of_samples(sample(pid, seconds, stop), "doctor")
    session.listener.diagnosis(session.log.record(result))
    return session.log.results
