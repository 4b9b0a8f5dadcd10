"""The trials of one search: which fix leads, whether it is good enough, and what could still beat it."""

from collections.abc import Callable, Hashable, Iterable

from tlslab.analysis.oracle import Outcome
from tlslab.fixes import weakening
from tlslab.fixes.trial import FixTrial
from tlslab.search.proof import Prover

_TRIES_FOR_A_FREE_FIX = 6
"""Of changes other than TLS settings, once a fix that weakens security is proven."""
_TRIES_FOR_A_SAFE_FIX = 15
"""The same, once a fix with other cautions is proven, or a cure has changed behaviour."""


class Standings:
    def __init__(self, prover: Prover, wants_patch: bool) -> None:
        self._prover = prover
        self._wants_patch = wants_patch
        self._tries = 0
        self.trials: list[FixTrial] = []
        self.started: set[Hashable] = set()
        """The key of each cell that has had a screening run."""
        self.announced: list[FixTrial] = []
        self.on_fix: Callable[[FixTrial], None] | None = None

    @property
    def fixes(self) -> list[FixTrial]:
        """The proven cures, the best first."""
        found = [trial for trial in self.trials if trial.is_fix]
        return sorted(found, key=lambda fix: (fix.rank, self._lacks_patch(fix), fix.is_pasted))

    def confirm(self, trials: Iterable[FixTrial], most: int | None = None) -> None:
        """Prove or reject the best of the trials that passed their screening and have had no proof."""
        passed = [trial for trial in trials if trial.ruling.passed and not (trial.is_proven or trial.doubt)]
        self._prover.confirm(sorted(passed, key=lambda trial: trial.rank)[:most])
        self.announce()

    def announce(self) -> None:
        """Pass each fix to `on_fix`, once."""
        for fix in self.fixes:
            if self.on_fix and fix not in self.announced:
                self.announced.append(fix)
                self.on_fix(fix)

    def _lacks_patch(self, fix: FixTrial) -> bool:
        return self._wants_patch and fix.runs_code_first

    @property
    def is_settled(self) -> bool:
        """True once a fix is safe, keeps the interpreter, and can be a patch if one is wanted.

        Tests that could not check one fix would not check another, so their caution ends the search too.
        """
        safe = (fix for fix in self.fixes if fix.safety.is_safe or fix.lacks_only_tests)
        return any(not (fix.changes_interpreter or self._lacks_patch(fix)) for fix in safe)

    @property
    def unsafe_leader(self) -> FixTrial | None:
        """The best fix so far, if it is unsafe."""
        return next((fix for fix in self.fixes[:1] if not fix.safety.is_safe), None)

    @property
    def wants_only_settings(self) -> bool:
        """True once a cure is known that may do harm, and only a narrower TLS setting could do better.

        Where a looser setting cures, the client refused on purpose, and no other release accepts for free.
        """
        fix = self.unsafe_leader
        if not (fix and fix.safety.weakens):
            return self._tries >= _TRIES_FOR_A_SAFE_FIX
        is_on_purpose = fix.safety.is_tls_setting or weakening.is_unavoidable(fix.baseline.result)
        return is_on_purpose or self._tries >= _TRIES_FOR_A_FREE_FIX

    @property
    def _knows_a_harmful_cure(self) -> bool:
        rejected = (trial for trial in self.trials if trial.ruling.outcome == Outcome.CHANGED)
        has_unsafe = not all(fix.safety.is_safe for fix in self.fixes)
        return has_unsafe or any(not trial.is_users_own for trial in rejected)

    def is_safer(self, trial: FixTrial) -> bool:
        """Check that a trial risks less than the best fix, if that is unsafe."""
        return not (fix := self.unsafe_leader) or trial.safety.risk < fix.safety.risk

    def could_lead(self, trial: FixTrial) -> bool:
        """Check whether a trial would beat the best fix, if it cured."""
        return self.is_safer(trial) and (trial.safety.is_tls_setting or not self.wants_only_settings)

    def admit(self, trial: FixTrial) -> bool:
        """Check that a trial is new and could lead, and if so count it as started."""
        if trial.cell.key in self.started or not self.could_lead(trial):
            return False
        self.started.add(trial.cell.key)
        if self._knows_a_harmful_cure and not trial.safety.is_tls_setting:
            self._tries += 1
        return True
