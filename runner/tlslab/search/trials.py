"""A faulty cell, and a changed one with all the evidence on it."""

import itertools
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import TypeVar

from tlslab.analysis.judgement import Judgement
from tlslab.analysis.oracle import Oracle, Outcome, Ruling
from tlslab.search.runner import Run, Watch
from tlslab.spec.cell import Cell


@dataclass(eq=False)
class Baseline:
    """A cell that shows the fault, which changed cells are compared with."""

    cell: Cell
    result: Judgement
    oracle: Oracle
    unchanged: list[Judgement] = field(default_factory=list)
    """Its fresh runs, without the one in which the fault was first seen."""
    uncovered: dict[Hashable, Judgement] = field(default_factory=dict)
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
        """How many of the fresh runs showed any of the faults."""
        return sum(self.oracle.judge(result).outcome != Outcome.CURED for result in self.unchanged)


@dataclass(eq=False)
class Trial:
    baseline: Baseline
    cell: Cell
    ruling: Ruling = field(default=Ruling(Outcome.UNBUILT))
    result: Judgement | None = None
    """Of the screening run."""
    runs: int = 0
    failures: int = 0
    control_runs: int = 0
    control_failures: int = 0
    changed: list[Judgement] = field(default_factory=list)
    """Its further runs that passed."""
    controls: list[Judgement] = field(default_factory=list)
    """The unchanged runs of its proof."""
    is_proven: bool = False
    doubt: str = ""
    """Why a change that passed its screening is not proven."""
    is_cut_short: bool = False
    """The budget ended before it was judged in full."""

    def cut_short(self, before: str) -> None:
        """Record what the budget left undone. The change is not proven, whatever it had passed."""
        self.is_proven, self.is_cut_short, self.doubt = False, True, f"the budget ended before {before}"

    @property
    def screening(self) -> Run:
        return Run(self.cell, 0, self.baseline.watch)

    @property
    def control(self) -> Cell:
        """The cell that its proof compares it with."""
        return self.baseline.cell

    @property
    def is_cure(self) -> bool:
        """True if its screening run had none of the faults."""
        return self.ruling.outcome == Outcome.CURED

    @property
    def is_fix(self) -> bool:
        return self.is_proven and self.is_cure


AnyTrial = TypeVar("AnyTrial", bound=Trial)
