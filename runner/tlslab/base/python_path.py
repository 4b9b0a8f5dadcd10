"""Keeps the user's PYTHONPATH, which is meant for their own code, out of the lab's processes."""

import os
import sys
from pathlib import Path


def _foreign_entries() -> set[str]:
    """Return PYTHONPATH's entries, or none if PYTHONPATH is how the lab itself was found."""
    entries = {os.path.abspath(path) for path in os.environ.get("PYTHONPATH", "").split(os.pathsep) if path}
    return set() if str(Path(__file__).parents[2]) in entries else entries


def ignore_pythonpath() -> None:
    foreign = {entry for entry in _foreign_entries() if not entry.startswith(sys.prefix + os.sep)}
    sys.path[:] = [entry for entry in sys.path if entry not in foreign]


def module_command(name: str) -> list[str]:
    """Return the command that runs one of the lab's own modules."""
    return [sys.executable, "-PE" if _foreign_entries() else "-P", "-m", name]
