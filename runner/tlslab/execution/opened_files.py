"""Reads what `probe/opened_files.py` saw of a run."""

import os

from tlslab.execution.events import Event
from tlslab.execution.observation import Observation


class Opened(Event):
    KIND = "opened"
    files: list[str]
    folders: list[str]


def opened_in(seen: Observation) -> list[str] | None:
    """Return the files that a run read and the folders that it used, or None if nothing watched them.

    The names start at the working folder.
    """
    if not (events := seen.of(Opened)):  # the set-up has its own
        return None
    names = dict.fromkeys(name for event in events for name in (*event.files, *event.folders) if name)
    return [os.fsdecode(name.encode("latin-1", "replace")) for name in names]
