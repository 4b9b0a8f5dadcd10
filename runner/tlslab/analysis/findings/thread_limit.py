"""A server whose own threads or greenlets were all in use. `serial_workers` has workers with one thread."""

from collections.abc import Collection

from tlslab.analysis.findings import server_limits
from tlslab.analysis.findings.queueing import Queueing
from tlslab.analysis.obstacle import Obstacle
from tlslab.analysis.typed_finding import Evidence, OverlapFinding, TypedFinding


class ThreadLimit(OverlapFinding, Obstacle):
    KIND = "thread-limit"
    RANK = 45
    WATCHERS = ("queues", "connections")
    QUOTES_ONLY_CODE = True
    WHAT = "The server's limit"

    threads: int = 0
    """Of each process."""
    processes: int = 1

    def replaces(self, other: TypedFinding) -> bool:
        return server_limits.is_its_queue(other)

    def is_named_by(self, fail_on: Collection[str]) -> bool:
        return super().is_named_by(fail_on) or Queueing.KIND in fail_on

    @classmethod
    def find(cls, evidence: Evidence) -> list["ThreadLimit"]:
        limit = server_limits.limit_in(evidence)
        if not limit or limit.has_one_thread:
            return []
        return [cls(text=limit.sentences, threads=limit.each, processes=limit.processes, advice=limit.advice)]
