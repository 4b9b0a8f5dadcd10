"""A trial: one set of changes to a faulty cell, with all the evidence on it."""

import itertools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Self

from tlslab.analysis.oracle import Oracle, Outcome, Ruling
from tlslab.fixes import weakening
from tlslab.fixes.candidate import Candidate
from tlslab.fixes.safety import Safety
from tlslab.results.model import CellResult, Ratio, Verdict
from tlslab.search.runner import Run, Watch
from tlslab.spec.cell import Cell
from tlslab.spec.change import Change, CodeFirst, OtherOpenSSL, OtherPython, applied, source_of


@dataclass(eq=False)
class Baseline:
    """A cell that shows the fault, which changed cells are compared with."""

    cell: Cell
    result: CellResult
    oracle: Oracle
    unchanged: list[CellResult] = field(default_factory=list)
    """Its fresh runs, without the one in which the fault was first seen."""
    uncovered: dict[Hashable, CellResult] = field(default_factory=dict)
    """The fault that each first step of a fix led to, by what the step sets."""
    _numbers: "itertools.count[int]" = field(default_factory=lambda: itertools.count(1))

    @property
    def watch(self) -> Watch:
        return Watch.FINDINGS if self.oracle.needs_watchers else Watch.NOTHING

    def fresh(self, cell: Cell | None = None) -> Run:
        """Return a run, of the unchanged cell by default, that has not been made before."""
        return Run(cell or self.cell, next(self._numbers), self.watch)

    @property
    def failures(self) -> int:
        """How many of the fresh runs showed all of the faults."""
        return sum(not self.oracle.judge(result).passed for result in self.unchanged)

    @property
    def faulty_runs(self) -> int:
        """How many showed any."""
        return sum(self.oracle.judge(result).outcome != Outcome.CURED for result in self.unchanged)


@dataclass(eq=False)
class Trial:
    baseline: Baseline
    steps: tuple[Candidate, ...]
    cell: Cell
    ruling: Ruling = field(default=Ruling(Outcome.UNBUILT))
    result: CellResult | None = None
    """Of the screening run."""
    runs: int = 0
    failures: int = 0
    control_runs: int = 0
    control_failures: int = 0
    is_proven: bool = False
    doubt: str = ""
    """Why a change that passed its screening is not proven."""
    saving: Ratio | None = None

    @classmethod
    def of(cls, baseline: Baseline, steps: Sequence[Candidate]) -> Self:
        """Raises Conflict if the steps cannot be combined."""
        changes = (change for step in steps for change in step.changes)
        return cls(baseline, tuple(steps), applied(baseline.cell, changes))

    @classmethod
    def not_tried(cls, baseline: Baseline, candidate: Candidate, why: str) -> Self:
        return cls(baseline, (candidate,), baseline.cell, Ruling(Outcome.UNBUILT, why))

    @property
    def changes(self) -> list[Change]:
        return [change for step in self.steps for change in step.changes]

    @property
    def name(self) -> str:
        return " and ".join(step.name for step in self.steps)

    @property
    def safety(self) -> Safety:
        whole = Safety.combined([step.safety for step in self.steps])
        return Safety.combined([whole, Safety.of_process(self._costs)]) if self._costs else whole

    @property
    def weakens(self) -> str | None:
        return self.safety.weakens

    @property
    def _costs(self) -> list[str]:
        """What the run shows that the steps give up, of those that do not say so themselves."""
        silent = [step for step in self.steps if not (step.safety.is_tls_setting or step.safety.weakens)]
        if not (silent and self.result and self.ruling.passed):
            return []
        changes, baseline = [change for step in silent for change in step.changes], self.baseline
        faults = [baseline.result, *(baseline.uncovered.get(targets_of(step)) for step in self.steps[:-1])]
        costs = (weakening.of_cure(fault, self.result, changes) for fault in faults if fault)
        return list(dict.fromkeys(filter(None, costs)))

    @property
    def exposure(self) -> int:
        """How much security it gives up. Before its run, this is the least that it may be."""
        return self.safety.exposure

    @property
    def is_narrow(self) -> bool:
        """True if it only changes TLS settings in the user's source."""
        return self.safety.is_tls_setting

    @property
    def screening(self) -> Run:
        return Run(self.cell, 0, self.baseline.watch)

    @property
    def control(self) -> Cell:
        """The unchanged cell. Edits move a script out of the user's folder, so its control moves too."""
        cell, edits = self.baseline.cell, self.cell.workload.edits
        if not (edits and (name := cell.workload.script_name) and cell.workload.folder):
            return cell
        return cell.but(workload=cell.workload.but(edits=((name, source_of(cell, name)),)))

    @property
    def is_fix(self) -> bool:
        return self.is_proven and self.ruling.outcome == Outcome.CURED

    @property
    def changes_interpreter(self) -> bool:
        return any(isinstance(change, OtherPython | OtherOpenSSL) for change in self.changes)

    @property
    def runs_code_first(self) -> bool:
        return any(isinstance(change, CodeFirst) for change in self.changes)

    @property
    def changed_nothing(self) -> bool:
        """True for an upgrade of what is the newest already, for example."""
        before, after = self.baseline.result, self.result
        is_same_lock = bool(after and after.lock and after.lock == before.lock)
        return is_same_lock and self.cell.workload == self.baseline.cell.workload

    @property
    def rank(self) -> tuple[Hashable, ...]:
        """Lower is better: a cure, that weakens least, that leaves the run healthy, and changes least."""
        is_slow = bool(self.result and self.result.verdict in (Verdict.SERIAL, Verdict.PARTIAL))
        cost = max((change.cost for change in self.changes), default=0)
        return self.ruling.outcome != Outcome.CURED, self.exposure, is_slow, cost


def targets_of(step: Candidate) -> frozenset[Hashable]:
    return frozenset(change.target or change for change in step.changes)
