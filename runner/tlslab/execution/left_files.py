"""Has `probe/left_files.py` pack the files that a set-up left, and lay them out for a run."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tlslab.backends.backend import Files, Sandbox
from tlslab.base.errors import LabError
from tlslab.execution.companions import Prepared
from tlslab.spec.cell import Workload

ARCHIVE = "left/files.tar"
"""Below a sandbox's root."""
MOST_BYTES = 1024**3
_NOT_FILES = ("/dev", "/proc", "/sys")


@dataclass(frozen=True)
class Places:
    """Where a sandbox has its files."""

    sandbox: Sandbox
    python: str
    cwd: str
    is_private: bool
    """No write in it reaches the user's files."""
    is_container: bool


def files_for(workload: Workload, prepared: Prepared) -> Files:
    """Return what a sandbox needs for packing or unpacking."""
    if prepared.files:
        return {ARCHIVE: prepared.files}
    return {"left/.keep": b""} if workload.setup_commands else {}


def _step(places: Places, step: str, ignored: Sequence[str] = (), changed: Sequence[str] = ()) -> None:
    sandbox, root = places.sandbox, places.sandbox.root
    named = [("work", places.cwd), ("prefix", sandbox.prefix), ("root", root), ("system", "/")]
    if not places.is_private:  # what it wrote outside its own folder is still there
        named = [(name, folder) for name, folder in named if f"{folder}/".startswith(f"{root}/")]
    plan = {
        "archive": f"{root}/{ARCHIVE}",
        "folders": ["/"] if places.is_container else [root],
        "ignored": [f"{root}/left", f"{root}/left.json", *_NOT_FILES, *sandbox.saved_folders, *ignored],
        "changed": changed,
        "places": sorted(named, key=lambda place: -len(place[1].rstrip("/"))),
    }
    sandbox.write(f"{root}/left.json", json.dumps(plan))
    command = [places.python, "-SB", f"{sandbox.probe}/left_files.py", step, f"{root}/left.json"]
    sandbox.build(command, "carry over the files of --setup")


def list_beforehand(places: Places) -> None:
    _step(places, "list")


def packed(places: Places, folder: Path) -> Path | None:
    """Return the archive of what has changed since the listing, if anything has."""
    _step(places, "pack", changed=[one.path for one in places.sandbox.changed_elsewhere()])
    places.sandbox.fetch(ARCHIVE, folder)
    if not (path := folder / Path(ARCHIVE).name).exists():
        return None
    if path.stat().st_size > MOST_BYTES:
        raise LabError(
            f"--setup left over {MOST_BYTES // 2**30} GB of files, the limit for what every run must copy."
        )
    return path


def lay_out(places: Places, edited: Sequence[str]) -> None:
    """Unpack the archive, but for the files that the run has other contents for."""
    _step(places, "unpack", ignored=[f"{places.cwd}/{name}" for name in edited])
