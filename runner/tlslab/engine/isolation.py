"""Keeps runs that share the host's ports and files from disturbing each other.

A script's first run has no company of its kind until it is waiting for the server. Once a script is seen
to take a fixed port or file, it runs in turn, and a run of it that had company is made again.
"""

from collections.abc import Collection, Hashable
from dataclasses import dataclass, field

from tlslab.spec.cell import Cell, Image


@dataclass(eq=False)
class Claim:
    """One run's place among the others."""

    script: Hashable
    kind: Hashable
    """Runs of one kind are likely to take the same ports and files."""
    listens: bool = False
    """It is known beforehand to take a port."""
    company: set[Hashable] = field(default_factory=set)

    @classmethod
    def of(cls, cell: Cell, shares_ports: bool) -> "Claim":
        workload = cell.workload
        script = workload.script, workload.program, workload.command
        python = None if isinstance(cell.environment, Image) else cell.environment.python
        return cls(script, (script, workload.args, python), shares_ports and bool(cell.load.url))


class Isolation:
    """The caller holds one lock around every call."""

    def __init__(self) -> None:
        self._known: set[Hashable] = set()
        self._holders: set[Hashable] = set()

    def allows(self, claim: Claim, running: Collection[Claim]) -> bool:
        if claim.listens and any(other.listens for other in running):
            return False
        if claim.script in self._holders:
            return not any(other.script in self._holders for other in running)
        return claim.kind in self._known or not any(other.kind == claim.kind for other in running)

    def admit(self, claim: Claim, running: Collection[Claim]) -> None:
        for other in running:
            other.company.add(claim.script)
            claim.company.add(other.script)

    def learn(self, claim: Claim, holds: bool) -> None:
        self._known.add(claim.kind)
        if holds:
            self._holders.add(claim.script)

    def was_disturbed(self, claim: Claim) -> bool:
        return claim.script in self._holders and bool(claim.company & self._holders)
