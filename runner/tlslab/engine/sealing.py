"""Decides which runs are sealed, so that the user's code acts on the real system once at most."""

import threading

from tlslab.backends.host import Missing
from tlslab.engine.builder import Builder
from tlslab.execution.network_choice import is_lab, reach_of
from tlslab.results.model import Sealing
from tlslab.spec.cell import Cell


class Seals:
    """The count of a command's sealed and unsealed runs. Every run asks here before it starts."""

    def __init__(self, builder: Builder) -> None:
        self._builder = builder
        self._deciding = threading.Lock()
        self.record = Sealing()

    def obstacle(self, cell: Cell) -> str | None:
        """Say why the cell may run only once. None if it is the lab's own, can be sealed, or need not be."""
        if not cell.is_users_code or self.record.side_effects_allowed:
            return None
        if found := self._builder.backend_of(cell).obstacle_to_sealing():
            self.record.obstacle = found
        return found

    def is_first_run_real(self, cell: Cell) -> bool:
        """Say whether a run of the cell that is marked as the first would now be the one unsealed run."""
        if not cell.is_users_code or self.record.side_effects_allowed or self.record.unsealed_runs:
            return False
        if cell.server.moves_clock:  # a job that is due tomorrow must not run for real
            return bool(self.obstacle(cell))
        is_in_place = cell.workload.folder is not None and not cell.workload.needs_preparing
        return is_in_place or not is_lab(cell, self._builder.backend_of(cell)) or bool(self.obstacle(cell))

    def takes_turns(self, cell: Cell) -> bool:
        """Say whether the cell's runs are all unsealed, and so would disturb each other."""
        if not (cell.is_users_code and self.record.side_effects_allowed):
            return False
        backend = self._builder.backend_of(cell)
        return not (backend.is_isolated and is_lab(cell, backend) and not backend.obstacle_to_sealing())

    def describe(self, cell: Cell) -> str:
        """Say, before any run, what the user's code will be able to get at."""
        reach = reach_of(cell, self._builder.backend_of(cell))
        if self.takes_turns(cell):
            return f"every run has {reach}"
        if self.is_first_run_real(cell):
            return f"one run at most has {reach}"
        return "every run is sealed, with no network but the lab's"

    def admit(self, cell: Cell, is_first: bool = False) -> bool:
        """Count a run that is about to start, and return whether to seal it. Raise if it may not run."""
        if not cell.is_users_code:
            return False
        with self._deciding:
            if self.takes_turns(cell) or (is_first and self.is_first_run_real(cell)):
                self.record.unsealed_runs += 1
                return False
            if obstacle := self.obstacle(cell):
                raise Missing(
                    f"this system cannot seal a run ({obstacle}), so your code runs only once. "
                    "Use Docker, or pass --allow-side-effects."
                )
            self.record.sealed_runs += 1
            return True

    def withdraw(self, is_sealed: bool) -> None:
        """Stop counting a sealed run that could not be laid out. An unsealed one may have run a set-up."""
        with self._deciding:
            self.record.sealed_runs -= is_sealed
