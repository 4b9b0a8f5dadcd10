"""Workers that each sent one request at a time, where no blocked line or queue says why."""

from tlslab.analysis.evidence import Evidence
from tlslab.analysis.findings import blocking, queueing
from tlslab.analysis.traffic import Traffic, each_is_serial
from tlslab.results.model import SLOW, Finding

KIND = "serial-workers"
RANK = 28
WATCHERS = ("connections",)


def find(evidence: Evidence) -> list[Finding]:
    """A script's own pool of processes is meant to work so. It is a fault only short of a declared count."""
    is_slow = evidence.result.verdict in SLOW
    if not (is_slow or evidence.cell.runs_once):
        return []
    workers = Traffic.of(evidence.seen).serial_workers()
    if not workers or any(not found.remark for kind in (blocking, queueing) for found in kind.find(evidence)):
        return []
    return [Finding(kind=KIND, text=each_is_serial(workers), serial_workers=workers, remark=not is_slow)]
