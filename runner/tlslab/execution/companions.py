"""What starts beside a sandbox for one run, and ends with it: a database, for one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol


class Companion(Protocol):
    """A server, or a group of them. It is ready once it has been made."""

    def is_at(self, host: str, port: int) -> bool:
        """Say whether a connection to this address comes to it."""

    def save(self, into: Path) -> None:
        """Stop, and write all of its data as the file or the folder `into`."""

    def written(self) -> Mapping[str, str] | None:
        """Return what a fix must leave as it is, as texts by name. None if that cannot be read."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class Prepared:
    """What the set-up left. Every run starts from a copy of it."""

    files: Path | None = None
    """An archive of `probe/left_files.py`."""
    saved: Mapping[str, Path] = field(default_factory=dict)
    """What each companion saved, by its name."""
    events: str = ""
    """Those that tell which of the user's files the set-up read, if that was noted."""


NOTHING_PREPARED = Prepared()
