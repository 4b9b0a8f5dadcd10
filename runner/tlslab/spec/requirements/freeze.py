"""What a user's requirements files ask for, whatever their format."""

from dataclasses import dataclass, field
from pathlib import Path

from tlslab.spec.cell import Indexes

MAX_PACKAGES = 2000


@dataclass(frozen=True)
class Line:
    where: str
    text: str
    name: str | None = None
    problem: str | None = None

    def __str__(self) -> str:
        return f"{self.where}: {self.text[:200]}"


@dataclass(frozen=True)
class Parts:
    """The optional parts of a project that are asked for."""

    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    has_default_groups: bool = True


@dataclass
class Freeze:
    parts: Parts = Parts()
    requirements: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    lines: dict[str, Line] = field(default_factory=dict)
    """The line that asks for each package."""
    unrebuildable: list[Line] = field(default_factory=list)
    indexes: Indexes = field(default_factory=Indexes)
    files: list[tuple[Path, bool]] = field(default_factory=list)
    """Each file that was read, included ones too, and whether it was read as constraints."""
