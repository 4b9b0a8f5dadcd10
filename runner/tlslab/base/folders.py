"""Walks and copies a user's folder, following links and skipping what has no content to copy."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path


def flaw_of(path: Path) -> str | None:
    """Return why the path cannot be copied, or None if it can."""
    if not os.path.exists(path):
        return "a link that leads nowhere" if os.path.islink(path) else "it cannot be read"
    if not (path.is_file() or path.is_dir()):
        return "neither a file nor a folder"
    if not os.access(path, os.R_OK | os.X_OK if path.is_dir() else os.R_OK):
        return "it cannot be read"
    if path.is_symlink() and path.is_dir() and _leads_back(path):
        return "a link to a folder that holds it"
    return None


def walk(path: Path) -> Iterator[Path]:
    """Yield the path and all below it that can be copied, each folder before its contents."""
    pending = [path]
    while pending:
        yield (current := pending.pop())
        if current.is_dir():
            pending += (child for child in sorted(current.iterdir(), reverse=True) if not flaw_of(child))


def copy_folder(source: Path, target: Path) -> None:
    def flawed(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if flaw_of(Path(folder, name))]

    shutil.copytree(source, target, ignore=flawed, dirs_exist_ok=True)


def _leads_back(link: Path) -> bool:
    """True if following the link would come to it again, perhaps by way of other links."""
    target = link.resolve()
    return any(parent.resolve().is_relative_to(target) for parent in link.parents)
