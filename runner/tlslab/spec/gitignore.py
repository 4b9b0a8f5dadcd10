"""Tells whether git would ignore a path, with no need of git or of a repository."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathspec import Pattern

_EXCLUDES_FILE = re.compile(r"""(?im)^\s*excludesfile\s*=\s*"?([^"#;\n]*[^"#;\s])""")


@dataclass(frozen=True)
class _Rule:
    pattern: "Pattern"
    is_for_folders: bool

    def matches(self, name: str, is_folder: bool) -> bool:
        """Check whether it names this very path.

        pathspec would also take one that names a folder above, so that `!*/` brought ignored files back.
        """
        found = self.pattern.match_file(name) if is_folder or not self.is_for_folders else None
        return bool(found and not found.match.groupdict().get("ps_d"))


class Ignored:
    """Git's rules for ignoring. Ask from the top down: what lies in an ignored folder is not looked at."""

    def __init__(self) -> None:
        self._rules_in = cache(lambda folder: list(_rules_in(folder)))

    def holds(self, path: Path, root: Path) -> bool:
        """Check whether the path itself is ignored. The last matching rule of the nearest file decides.

        `root` is the folder that the user named, and so overruled any rule that matches it, such as `*`.
        """
        for folder in _governing(path, root):
            name, is_folder = str(path.relative_to(folder)), path.is_dir()
            named = str(root.relative_to(folder)) if folder in root.parents else None
            for rule in reversed(self._rules_in(folder)):
                is_overruled = named and rule.pattern.include and rule.matches(named, True)
                if rule.matches(name, is_folder) and not is_overruled:
                    return bool(rule.pattern.include)
        return False

    def covers(self, path: Path) -> bool:
        """Check whether git ignores the file, a folder above it, or the file that it is a link to."""
        for place in {Path(os.path.abspath(path)), Path(os.path.realpath(path))}:
            top = _governing(place, place.parent)[-1]
            steps = [step for step in (place, *place.parents) if top in step.parents]
            if any(self.holds(step, top) for step in steps):
                return True
        return False


def _governing(path: Path, root: Path) -> Sequence[Path]:
    """Return the folders whose .gitignore counts, up to the repository's top or the working folder."""
    tops = [parent for parent in path.parents if (parent / ".git").exists()]
    top = tops[0] if tops else Path.cwd() if Path.cwd() in root.parents else root
    return [parent for parent in path.parents if parent.is_relative_to(top)]


def _text(file: Path) -> str:
    is_readable = os.path.isfile(file) and os.access(file, os.R_OK)
    return file.read_text(encoding="utf-8-sig", errors="surrogateescape") if is_readable else ""


def _of_the_repository(top: Path) -> list[Path]:
    """Return the user's own file of rules, and then the repository's. A worktree shares the latter."""
    own = top / (_text(top / ".git").removeprefix("gitdir:").strip() or ".git")
    shared = own / _text(own / "commondir").strip()
    folder = Path(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git")
    users = os.environ.get("GIT_CONFIG_GLOBAL")
    configs = [Path(users)] if users else [folder / "config", Path(os.path.expanduser("~/.gitconfig"))]
    named = [name for file in (*configs, shared / "config") for name in _EXCLUDES_FILE.findall(_text(file))]
    return [top / os.path.expanduser(named[-1]) if named else folder / "ignore", shared / "info/exclude"]


def _rules_in(folder: Path) -> Iterator[_Rule]:
    wider = _of_the_repository(folder) if os.path.exists(folder / ".git") else []
    for file in (*wider, folder / ".gitignore"):
        for line in filter(None, _text(file).split("\n")):
            from pathspec import GitIgnoreSpec  # slow to import

            text, is_for_folders = re.subn(r"/ *$", "", line)
            try:
                patterns = GitIgnoreSpec.from_lines([text]).patterns
            except (ValueError, re.error):
                continue  # as git passes over a malformed line
            yield from (_Rule(one, bool(is_for_folders)) for one in patterns if one.include is not None)
