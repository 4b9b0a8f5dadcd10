"""What a search for a fix is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tlslab.results.model import CellResult
from tlslab.search import candidates
from tlslab.search.candidates import Candidate, Clues, Source
from tlslab.search.trials import Baseline
from tlslab.spec.cell import Cell

DEFAULT_BUDGET = 120.0


class NoCopy(Exception):
    """There is no rebuilt environment that shows the fault. The message says why."""


@dataclass(frozen=True)
class Problem:
    baseline: Baseline
    clues: Callable[[Cell, CellResult], Clues]
    listed: Sequence[Candidate] = ()
    """The listed remedies and the user's own ideas. All are tried, whatever the budget."""
    rebuilt: Callable[[], Baseline] | None = None
    """For an environment that is not the lab's to change, gives a copy that is. It may raise NoCopy."""
    written: Callable[[Candidate], Candidate | None] = lambda candidate: candidate
    """Gives a candidate with the code that it would run first written into the user's script."""
    budget: float = DEFAULT_BUDGET
    wants_patch: bool = False
    sources: Sequence[Source] = field(default_factory=candidates.sources)
