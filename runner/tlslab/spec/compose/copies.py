"""Lists the files of a stack's bind mounts, which each run gets a copy of."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path, PurePosixPath

from tlslab.base.errors import UsageError
from tlslab.base.files import head_of
from tlslab.spec.compose.stack import Stack

MAX_FILES = 50_000
MAX_BYTES = 512 * 1024 * 1024

_NEVER_NEEDED = (".git", ".hg", ".tox", ".nox", ".mypy_cache", ".ruff_cache", ".pytest_cache", "__pycache__")
_MOST_NODE_FILES = 2000


@dataclass(frozen=True)
class Copies:
    folders: dict[str, list[Path]]
    """The paths in each folder that is mounted, itself first. Links are among them, and are not followed."""
    remarks: list[str]


def copies_of(stack: Stack) -> Copies:
    """Return what to copy. Raise UsageError as soon as that is past a limit."""
    copies, count, size = Copies({}, []), 0, 0
    mounts = [mount for service in stack.services for mount in service.mounts]
    for source in dict.fromkeys(
        each.source for each in mounts if each.kind in ("folder", "file") and each.source
    ):
        paths = []
        for path in _walk(Path(source), _covered(stack, source), copies.remarks):
            paths.append(path)
            count, size = count + 1, size + path.lstat().st_size
            if count > MAX_FILES or size > MAX_BYTES:
                raise UsageError(
                    f"--compose: the bind mounts hold more than the limit of {MAX_FILES} files or "
                    f"{MAX_BYTES // 2**20} MB, which is passed at {path}. Each run gets a copy, so mount "
                    "less, or put a volume over what is large, in an override file."
                )
        if not os.path.isfile(source):
            copies.folders[source] = paths
        elif not paths:
            raise UsageError(f"--compose: {source} is mounted, and cannot be read.")
    return copies


def _covered(stack: Stack, source: str) -> set[Path]:
    """Return the paths below a source that no service sees, since each has another mount over them."""
    views = [
        {
            Path(source, PurePosixPath(other.target).relative_to(mount.target))
            for other in service.mounts
            if other.target.startswith(f"{mount.target}/")
        }
        for service in stack.services
        for mount in service.mounts
        if mount.source == source
    ]
    return set.intersection(*views)


def _walk(root: Path, covered: set[Path], remarks: list[str]) -> Iterator[Path]:
    pending = [root]
    while pending:
        path = pending.pop()
        if os.path.islink(path):
            yield path
        elif not (os.path.isdir(path) or os.path.isfile(path)):
            continue
        elif why := _why_not(path, is_root=path == root):
            remarks.append(f"warning: {os.path.relpath(path)} is not copied, since {why}")
        else:
            yield path
            children = sorted(path.iterdir(), reverse=True) if path.is_dir() else []
            pending += (each for each in children if each.name not in _NEVER_NEEDED and each not in covered)


def _why_not(path: Path, is_root: bool) -> str | None:
    if not os.access(path, os.R_OK | os.X_OK if path.is_dir() else os.R_OK):
        return "you may not read it"
    if is_root or not path.is_dir():
        return None
    # An environment's scripts hold the path at which it was made.
    if (path / "pyvenv.cfg").exists() and os.fsencode(path) in head_of(path / "bin/activate", 8192):
        return "it is a virtual environment of this machine's"
    if path.name == "node_modules" and any(islice(path.rglob("*"), _MOST_NODE_FILES, None)):
        return f"it has over {_MOST_NODE_FILES} files"
    return None
