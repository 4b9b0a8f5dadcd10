"""A trial of one or more candidates, and what they cost the user."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from tlslab.analysis.judgement import Judgement
from tlslab.analysis.oracle import Outcome, Ruling
from tlslab.fixes import weakening
from tlslab.fixes.candidate import Candidate
from tlslab.fixes.safety import Safety
from tlslab.results.model import SLOW, Ratio
from tlslab.search.trials import Baseline, Trial
from tlslab.spec.cell import Cell
from tlslab.spec.change import Change, CodeFirst, OtherOpenSSL, OtherPython, SourceEdit, applied, source_of


@dataclass(eq=False, kw_only=True)
class FixTrial(Trial):
    steps: tuple[Candidate, ...]
    weight: float = 1.0
    """How far the steps before the last scale the chance of what follows them."""
    saving: Ratio | None = None
    cautions: tuple[str, ...] = ()
    """Those that were found once it had cured, beside what its steps declare."""
    dropped: Judgement | None = None
    """Its run under idle-drop, if that hung or lost a request only because of the change."""
    tests: str = ""
    """What the user's own tests showed."""
    lacks_only_tests: bool = False
    """It would be safe if those tests could have checked it."""

    @classmethod
    def of(cls, baseline: Baseline, steps: Sequence[Candidate], weight: float = 1.0) -> Self:
        """Apply the steps to the baseline's cell. Raise Conflict if they cannot be combined."""
        changes = (change for step in steps for change in step.changes)
        return cls(baseline, applied(baseline.cell, changes), steps=tuple(steps), weight=weight)

    @classmethod
    def not_tried(cls, baseline: Baseline, candidate: Candidate, why: str) -> Self:
        return cls(baseline, baseline.cell, Ruling(Outcome.UNBUILT, why), steps=(candidate,))

    @property
    def changes(self) -> list[Change]:
        return [change for step in self.steps for change in step.changes]

    @property
    def name(self) -> str:
        return " and ".join(step.name for step in self.steps)

    @property
    def safety(self) -> Safety:
        """What the steps declare, with what the run showed. Before its run, this is the best case."""
        declared = [step.safety for step in self.steps]
        seen = self._weakenings_seen()
        known = Safety.combined([*declared, Safety.of_process(seen)] if seen else declared)
        return replace(known, cautions=tuple(dict.fromkeys([*known.cautions, *self.cautions])))

    def _weakenings_seen(self) -> list[str]:
        """Return the weakenings that the run shows, for the steps that declare none."""
        silent = [step for step in self.steps if not (step.safety.is_tls_setting or step.safety.weakens)]
        if not (silent and self.result and self.ruling.passed):
            return []
        changes, baseline = [change for step in silent for change in step.changes], self.baseline
        faults = [baseline.result, *(baseline.uncovered.get(step.targets) for step in self.steps[:-1])]
        costs = (weakening.of_cure(fault, self.result, changes) for fault in faults if fault)
        return list(dict.fromkeys(filter(None, costs)))

    @property
    def control(self) -> Cell:
        """The unchanged cell. Edits move a script out of the user's folder, so its control moves too."""
        cell, edits = self.baseline.cell, self.cell.workload.edits
        if not (edits and (name := cell.workload.script_name) and cell.workload.folder):
            return cell
        return cell.but(workload=cell.workload.but(edits=((name, source_of(cell, name)),)))

    @property
    def changes_interpreter(self) -> bool:
        return any(isinstance(change, OtherPython | OtherOpenSSL) for change in self.changes)

    @property
    def changes_code(self) -> bool:
        return any(isinstance(change, SourceEdit | CodeFirst) for change in self.changes)

    @property
    def is_users_own(self) -> bool:
        return any(step.is_users_own for step in self.steps)

    @property
    def is_pasted(self) -> bool:
        return any(step.is_pasted for step in self.steps)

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
        """Lower is better: a cure, that risks least, that leaves the run healthy, and changes least."""
        is_slow = bool(self.result and self.result.verdict in SLOW)
        cost = max((change.cost for change in self.changes), default=0)
        return not self.is_cure, self.safety.risk, is_slow, cost
