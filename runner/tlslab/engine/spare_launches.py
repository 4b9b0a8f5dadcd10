"""Keeps a container that a run left as new for the next run of the same cell.

A proof takes dozens of runs, and starting a container costs more than most scripts do. Of a local
sandbox, only the packages are kept.
"""

import threading

from tlslab.base.threads import in_background
from tlslab.engine.builder import Builder
from tlslab.execution.launch import Launch, RunOptions
from tlslab.execution.network_choice import network_of
from tlslab.spec.cell import Cell

_MOST_SPARE = 16


class SpareLaunches:
    """The launches that may serve again. Those that are left over end with their backend."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._spare: list[Launch] = []
        self._changing = threading.Lock()
        self.is_worthwhile = False
        """Set it where cells will be repeated."""

    def take(self, cell: Cell, options: RunOptions, is_sealed: bool) -> Launch:
        # The check reads the time of every file, so it is made only when a container is wanted.
        while launch := self._take_alike(cell, is_sealed):
            if launch.is_as_new():
                launch.cell, launch.options = cell, options
                return launch
            launch.close()
        return self._builder.launch(cell, options, is_sealed)

    def _take_alike(self, cell: Cell, is_sealed: bool) -> Launch | None:
        with self._changing:
            for launch in self._spare:
                has = launch.cell.environment, launch.cell.workload, launch.network, bool(launch.built.clock)
                network = network_of(cell, launch.built.backend, is_sealed)
                is_alike = has == (cell.environment, cell.workload, network, cell.server.moves_clock)
                if is_alike and launch.trust == launch.server.trust(cell.server.name):
                    self._spare.remove(launch)
                    return launch
        return None

    def take_back(self, launch: Launch) -> None:
        """Keep a launch whose run has ended, if it may serve again, or else close it."""
        if self.is_worthwhile:
            launch.sandbox.used_since = launch.laid_out
        is_reusable = launch.built.environment and not launch.cell.workload.needs_preparing
        if self.is_worthwhile and launch.built.backend.is_isolated and is_reusable:
            with self._changing:
                self._spare.append(launch)
                if len(self._spare) > _MOST_SPARE:
                    in_background(self._spare.pop(0).close)
        elif launch.built.backend.is_isolated and not launch.cell.sampling.measure:
            in_background(launch.close)  # only a timing has to wait for a container's removal
        else:
            launch.close()
