"""`tlslab run`: cells, and for PROFILE, TRACE, SOCKET_CLASS and LOG_LEVEL runs of their own beside them."""

from collections.abc import Sequence
from dataclasses import dataclass

from tlslab.analysis.result import result_of
from tlslab.base.threads import in_background, parallel_map
from tlslab.engine.builder import CANNOT_RUN
from tlslab.engine.scheduler import run_cells
from tlslab.engine.session import Session
from tlslab.execution.launch import RunOptions
from tlslab.results.model import Results
from tlslab.spec.cell import Cell


@dataclass(frozen=True)
class Profiles:
    profile: bool = False
    count: int = 20
    trace: bool = False
    socket_class: bool = False
    log_level: str | None = None

    @property
    def runs(self) -> list[RunOptions]:
        """The profiler and the tracer use one hook, so they cannot share a run."""
        others = {"trace": self.trace, "sockets": self.socket_class, "log": self.log_level}
        watches = [("profile",) if self.profile else (), tuple(name for name in others if others[name])]
        variables = (("TLSLAB_PROFILE_COUNT", str(self.count)), ("TLSLAB_LOG_LEVEL", self.log_level or ""))
        return [RunOptions(watch, variables) for watch in watches if watch]


@dataclass(frozen=True)
class RunRequest:
    cells: Sequence[Cell]
    profiles: Profiles = Profiles()


def run(session: Session, request: RunRequest) -> Results:
    def profile(job: tuple[Cell, RunOptions]) -> dict[str, list[str]]:
        try:
            return result_of(job[0], session.runs.observe(*job)).profiles
        except CANNOT_RUN:
            return {}  # the timed run says why

    cells = request.cells
    session.runs.spare.is_worthwhile = len({cell.server.name for cell in cells}) > 1
    jobs = [(cell, options) for cell in cells if cell.workload.script for options in request.profiles.runs]
    timed = in_background(lambda: run_cells(session, cells))
    if any(cell.sampling.measure for cell in cells):
        timed.result()
    found = parallel_map(profile, jobs, session.runs.limits.most_running)
    timed.result()
    for (cell, _), lines in zip(jobs, found, strict=True):
        result = session.log.judgements[cell.id]
        session.log.keep(cell, result.but(profiles=result.profiles | lines))
    return session.log.results
