"""`tlslab doctor --pid`: looks at a running process and its workers from outside."""

import threading

from tlslab.analysis import service_load
from tlslab.analysis.attached import result_of_samples
from tlslab.base.errors import UsageError
from tlslab.base.text import plural
from tlslab.base.threads import in_background
from tlslab.engine.session import Session
from tlslab.execution.observation import Observation
from tlslab.execution.py_spy import check_can_attach, sample
from tlslab.execution.service import answers_at, sending
from tlslab.results.model import CellResult, Results, Verdict
from tlslab.spec.cell import DEFAULT_TIMEOUT, Load
from tlslab.spec.load_url import place_of

DEFAULT_SECONDS = 10.0
_SAMPLING = "sampling process {} and its workers"


def doctor_pid(session: Session, pid: int, load: Load, stop: threading.Event) -> Results:
    """Sample for so many seconds, or for as long as the load takes, or until `stop` is set."""
    if load.url:
        result = _under_load(session, pid, load, stop)
    else:
        seconds = load.timeout or DEFAULT_SECONDS
        session.progress.say(f"{_SAMPLING.format(pid)} for {seconds:g} s; Ctrl-C ends it sooner")
        result = result_of_samples(sample(pid, seconds, stop), "doctor")
    session.listener.diagnosis(session.log.record(result))
    return session.log.results


def _under_load(session: Session, pid: int, load: Load, stop: threading.Event) -> CellResult:
    assert load.url
    check_can_attach(pid)
    if not answers_at(load.url):
        raise UsageError(f"--load: nothing answers on {place_of(load.url)}. Give the URL of process {pid}.")
    session.progress.say(f"{_SAMPLING.format(pid)} under {plural(load.count or 0, 'request')}")
    with sending(load, pid) as (sender, events):

        def stop_at_its_end() -> None:
            sender.wait()
            stop.set()

        in_background(stop_at_its_end)
        result = result_of_samples(sample(pid, load.timeout or DEFAULT_TIMEOUT, stop), "doctor")
        result.load = service_load.load_of(load, Observation(events=events()))
    result.settings.count = load.count
    if result.load and result.load.answers and (complaint := service_load.complaint(result.load)):
        result.verdict = Verdict.ERROR.value
        result.error, result.error_source = complaint, service_load.SOURCE
    return result
