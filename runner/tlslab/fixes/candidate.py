"""Changes that might cure a fault. Every module here is a source of them, and defines:

propose       a function from Clues to Candidates, the most promising first
MOST_PROMISE  optional: none of its candidates has more, so it is not asked while better ones wait
"""

import importlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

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
    hint: str = ""
    promise: float = 0.5
    """From 0 to 1. Only the order of tries depends on it."""
    smaller: Iterable["Candidate"] = ()
    """Lesser moves in the same direction, the smallest first. They are bisected if this one works."""
    weakens: str | None = None
    exposure: int | None = None
    """For a change of TLS settings, how much it gives up: 0 for nothing, and more for worse or wider."""
    refused: str = ""
    """Why this must not be tried. It is reported, and never run."""


@dataclass(frozen=True)
class CandidateSource:
    propose: Callable[[FaultContext], Iterator[Candidate]]
    most_promise: float = 1.0


def sources() -> list[CandidateSource]:
    versions = ("interpreters", "add_or_remove", "suspect_interpreter", "other_releases")
    names = ["rules", *(f"versions.{name}" for name in versions)]
    modules = (importlib.import_module(f"tlslab.fixes.{name}") for name in names)
    return [CandidateSource(module.propose, getattr(module, "MOST_PROMISE", 1.0)) for module in modules]
