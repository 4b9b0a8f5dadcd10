"""Changes that might cure a fault. Every module here is a source of them, and defines:

propose       a function from Clues to Candidates, the most promising first
MOST_PROMISE  optional: none of its candidates has more, so it is not asked while better ones wait
"""

import importlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.safety import Safety
from tlslab.fixes.versions.catalog import Catalog
from tlslab.results.model import CellResult
from tlslab.spec.cell import Cell
from tlslab.spec.change import Change

NARROW_PROMISE = 0.95
"""A change of TLS settings has at least this much, so all are tried before any package is moved."""


@dataclass(frozen=True)
class FaultContext:
    """What a source has to go on. After a first step of a fix, it describes the changed cell."""

    cell: Cell
    result: CellResult
    """With the findings and the timeline of the closely observed runs."""
    sources: Mapping[str, bytes]
    """The user's Python files, by the names that frames have for them."""
    script: str | None = None
    """Which of them is run. A command has none."""
    catalog: Catalog | None = None
    """None where packages cannot be changed."""


@dataclass(frozen=True)
class Candidate:
    name: str
    changes: tuple[Change, ...]
    priority: Priority = field(default=Priority(Tier.POSSIBLE))
    safety: Safety = field(default=Safety())
    note: str = ""
    """Why it was chosen, or how to apply it. This holds for the whole only, so a reduction drops it."""
    smaller: Iterable["Candidate"] = ()
    """Lesser moves in the same direction, the smallest first. They are bisected if this one works."""
    refused: str = ""
    """Why this must not be tried. It is reported, and never run."""
    # These four go once the edits give a priority and a safety.
    hint: str = ""
    promise: float = 0
    weakens: str | None = None
    exposure: int | None = None

    def __post_init__(self) -> None:
        if self.promise:
            object.__setattr__(self, "priority", Priority(Tier.TLS_SETTING, share=self.promise))
        if self.exposure is not None:
            object.__setattr__(
                self, "safety", Safety.of_setting(self.weakens or "", self.exposure, self.hint)
            )
        elif self.weakens:
            object.__setattr__(self, "safety", Safety.of_process([self.weakens]))
        elif self.hint:
            object.__setattr__(self, "safety", Safety.caution(self.hint))


@dataclass(frozen=True)
class CandidateSource:
    propose: Callable[[FaultContext], Iterator[Candidate]]
    most_promise: float = 1.0


def sources() -> list[CandidateSource]:
    versions = ("interpreters", "add_or_remove", "suspect_interpreter", "other_releases")
    names = ["rules", *(f"versions.{name}" for name in versions)]
    modules = (importlib.import_module(f"tlslab.fixes.{name}") for name in names)
    return [CandidateSource(module.propose, getattr(module, "MOST_PROMISE", 1.0)) for module in modules]
