"""What a search for a fix is given."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tlslab.analysis.judgement import Judgement
from tlslab.fixes import candidate
from tlslab.fixes.candidate import Candidate, CandidateSource, FaultContext
from tlslab.fixes.vetting import Checks
from tlslab.search.trials import Baseline
from tlslab.spec.cell import Cell


class NoCopy(Exception):
    """There is no rebuilt environment that shows the fault. The message says why."""


@dataclass(frozen=True)
class Problem:
    baseline: Baseline
    context_of: Callable[[Cell, Judgement], FaultContext]
    listed: Sequence[Candidate] = ()
    """The listed remedies and the user's own ideas. All are tried, whatever the budget."""
    rebuilt: Callable[[], Baseline] | None = None
    """For an environment that is not the lab's to change, gives a copy that is. It may raise NoCopy."""
    written: Callable[[Candidate], Candidate | None] = lambda candidate: candidate
    """Gives a candidate with the code that it would run first written into the user's script."""
    budget: float = math.inf
    wants_patch: bool = False
    checks: Checks = field(default_factory=Checks)
    sources: Sequence[CandidateSource] = field(default_factory=candidate.sources)
