"""PROFILE, TRACE, SOCKET_CLASS and LOG_LEVEL: runs of their own, beside the timed one."""

from collections.abc import Sequence
from dataclasses import dataclass

from tlslab.analysis.result import result_of
from tlslab.base.threads import in_background, parallel_map
from tlslab.engine.scheduler import run_cells
from tlslab.engine.session import Lab
from tlslab.engine.trial import CANNOT_RUN, observe
from tlslab.results.model import CellResult
from tlslab.spec.cell import Cell


@dataclass(frozen=True)
class Profiles:
    profile: bool = False
    count: int = 20
    trace: bool = False
    socket_class: bool = False
    log_level: str | None = None

    def runs(self, cell: Cell) -> list[Cell]:
        """The profiler and the tracer use one hook, so they cannot share a run."""
        others = {"trace": self.trace, "sockets": self.socket_class, "log": self.log_level}
        watches = [("profile",) if self.profile else (), tuple(name for name in others if others[name])]
        variables = (("TLSLAB_PROFILE_COUNT", str(self.count)), ("TLSLAB_LOG_LEVEL", self.log_level or ""))
        return [cell.but(watch=watch, variables=variables) for watch in watches if watch and cell.script]


def run_with_profiles(lab: Lab, cells: Sequence[Cell], profiles: Profiles) -> list[CellResult]:
    def profile(cell: Cell) -> dict[str, list[str]]:
        try:
            with lab.pace.in_flight:
                return result_of(cell, observe(lab, cell)).profiles
        except CANNOT_RUN:
            return {}  # the timed run says why

    runs = [run for cell in cells for run in profiles.runs(cell)]
    timed = in_background(lambda: run_cells(lab, cells))
    if any(cell.measure for cell in cells):
        timed.result()
    found = parallel_map(profile, runs, lab.pace.limit)
    results = {result.id: result for result in timed.result()}
    for run, lines in zip(runs, found, strict=True):
        results[run.id].profiles |= lines
    return list(results.values())
