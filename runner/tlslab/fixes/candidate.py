"""Changes that might cure a fault, and the sources that propose them.

A source is any module under `tlslab.fixes` that defines both of these. No list names it.

propose  a function from a FaultContext to Candidates, in the order of their priorities, each with
         its observation
BEST     a Priority that none of its candidates beats, so it is not asked while better ones wait
"""

import contextlib
import importlib
import pkgutil
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from tlslab import fixes
from tlslab.analysis.judgement import Judgement
from tlslab.base.errors import LabError
from tlslab.environments.index_catalog import IndexCatalog
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.project_files import ProjectFiles
from tlslab.fixes.safety import Safety
from tlslab.spec.cell import Cell
from tlslab.spec.change import Change


@dataclass(frozen=True)
class FaultContext:
    """The input of each source's `propose`. After a first step of a fix, it describes the changed cell."""

    cell: Cell
    result: Judgement
    """With the findings and the timeline of the closely observed runs."""
    sources: Mapping[str, bytes]
    """The user's Python files, by the names that frames have for them."""
    script: str | None = None
    """Which of them is run. A command has none."""
    catalog: IndexCatalog | None = None
    """None where packages cannot be changed."""
    nearby: ProjectFiles = field(default_factory=ProjectFiles)
    """The project as it is on disk. Read `files`."""
    fruitless: Sequence["Candidate"] = field(default=(), compare=False)
    """The candidates that left this fault as it was. It grows while a source is drawn from."""

    @property
    def files(self) -> ProjectFiles:
        """All the project's files, also those that the run did not use. No edit can reach those."""
        return self.nearby.with_edits(self.sources)


@dataclass(frozen=True)
class Candidate:
    name: str
    changes: tuple[Change, ...]
    priority: Priority = field(default=Priority(Tier.POSSIBLE))
    safety: Safety = field(default=Safety())
    note: str = ""
    """Why it was chosen, or how to apply it. This holds for the whole only, so a reduction drops it."""
    smaller: Callable[[], Iterable["Candidate"]] = field(default=tuple, compare=False)
    """Makes lesser moves in the same direction, the smallest first. They are bisected if this one works."""
    refused: str = ""
    """Why this must not be tried. It is reported, and never run."""
    observation: str = ""
    """What the run showed that suggests it, as a clause. The search drops a candidate that has none."""
    is_users_own: bool = False
    """It came with --try, so nothing is known of what it may do."""
    is_pasted: bool = False
    """It is a remedy that alters a library, written into the user's file. An edit of their call is better."""

    @property
    def targets(self) -> frozenset[Hashable]:
        """What its changes set."""
        return frozenset(change.target or change for change in self.changes)

    def only(self, changes: Collection[Change]) -> Self:
        """Return the part of it that makes these changes. That keeps its safety."""
        kept = tuple(change for change in self.changes if change in changes)
        if kept == self.changes:
            return self
        name = " and ".join(dict.fromkeys(change.describe() for change in kept))
        return replace(self, name=name, changes=kept, note="", smaller=tuple)

    def lesser_moves(self) -> Iterator["Candidate"]:
        """Yield `smaller`. A move that declares no safety of its own keeps this one's."""
        with contextlib.suppress(LabError):  # without the index, the whole move is still a fix
            for move in self.smaller():
                safety = self.safety if move.safety == Safety() else move.safety
                yield replace(move, safety=safety, observation=self.observation)


@dataclass(frozen=True)
class CandidateSource:
    propose: Callable[[FaultContext], Iterator[Candidate]]
    best: Priority


def sources() -> list[CandidateSource]:
    """Import every source. That is slow, so it waits until there is a fault."""
    names = (found.name for found in pkgutil.walk_packages(fixes.__path__, f"{fixes.__name__}."))
    modules = map(importlib.import_module, names)
    return [CandidateSource(module.propose, module.BEST) for module in modules if hasattr(module, "BEST")]
