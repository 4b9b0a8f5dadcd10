"""Copies one of the user's projects for a build, with its history if it lies in a git repository."""

import contextlib
import shutil
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from tlslab.base.cache import remove_tree
from tlslab.base.cancellation import Cancellation
from tlslab.base.folders import walk
from tlslab.base.text import digest
from tlslab.environments.git.command import Git, GitError
from tlslab.environments.git.history import write_history
from tlslab.spec.user_script import files_in


@dataclass(frozen=True)
class OwnCopy:
    folder: Path
    cancellation: Cancellation

    @cached_property
    def _git(self) -> Git | None:
        """Git at the top of the repository, if that tracks the project."""
        git = Git(self.cancellation, self.folder)
        with contextlib.suppress(GitError):
            if git("ls-tree", "HEAD"):
                return replace(git, folder=Path(git("rev-parse", "--show-toplevel").rstrip("\n")))
        return None

    @cached_property
    def _files(self) -> list[Path]:
        found = (path for _, top in files_in(self.folder) for path in walk(top) if path.is_file())
        return [
            path for path in found if {".git", "__pycache__"}.isdisjoint(path.relative_to(self.folder).parts)
        ]

    @property
    def subdirectory(self) -> str:
        return str(self.folder.resolve().relative_to(self._git.folder)) if self._git else "."

    @cached_property
    def fingerprint(self) -> str:
        """A hash that changes with any file, and with what git says of the version."""
        files = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in self._files]
        described = self._git and self._git("describe", "--always", "--tags", "--long")
        return digest(files, described, bool(self._changed))

    @cached_property
    def _changed(self) -> list[str]:
        status = self._git("status", "--porcelain", "-uno", "--no-renames") if self._git else ""
        return [line[3:] for line in status.splitlines()]

    def has(self, module: str) -> bool:
        """Check for a file whose path ends in this one."""
        return any(name.endswith(f"/{module}") for name in self._names)

    @cached_property
    def _names(self) -> list[str]:
        return list(map(str, self._files))

    def write(self, top: Path) -> None:
        for path in self._files:
            copy = top / self.subdirectory / path.relative_to(self.folder)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy)
        try:
            if self._git:
                write_history(self._git, top, self.subdirectory, self._changed)
        except GitError:  # a partial clone may lack what it takes, and most builds do without
            remove_tree(top / ".git")
