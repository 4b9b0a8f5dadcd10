"""A driver that had too few requests open at once to show more overlap than the run had."""

from tlslab.analysis.findings.serial_workers import SerialWorkers
from tlslab.analysis.findings.thread_limit import ThreadLimit
from tlslab.analysis.obstacle import Obstacle
from tlslab.analysis.typed_finding import Evidence, OverlapFinding, TypedFinding
from tlslab.execution.driver import DriverEnd
from tlslab.results.model import SLOW

_WAITED_FOR = 0.8
"""The share of the upstreams' time that the driver must have spent waiting for the service."""


class DriverLimit(OverlapFinding, Obstacle):
    KIND = "driver-limit"
    RANK = 27
    WHAT = "The driver's own pace"

    def replaces(self, other: TypedFinding) -> bool:
        return isinstance(other, SerialWorkers | ThreadLimit)

    @classmethod
    def find(cls, evidence: Evidence) -> list["DriverLimit"]:
        """Pass over a service that answers first and calls later: its driver's pace limits nothing."""
        ledger, end = evidence.result.server, evidence.seen.first(DriverEnd)
        if not (end and evidence.result.verdict in SLOW and 0 < end.most_at_once <= ledger.peak_in_flight):
            return []
        if sum(end.waits) < _WAITED_FOR * sum(span.end - span.start for span in ledger.spans):
            return []
        if end.most_at_once == 1:
            did, advice = "waited for each answer before it sent its next request", ""
        else:
            did = f"had at most {end.most_at_once} requests open at once"
            advice = f", or run this again with --count {ledger.peak_in_flight}"
        return [
            cls(
                text=f"The driver {did}, so the run cannot show whether the service would overlap more.",
                advice=f"have the driver send more requests at once, as `xargs -P` does{advice}",
            )
        ]
