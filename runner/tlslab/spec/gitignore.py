"""Tells whether git would ignore a path, with no need of git or of a repository."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pathspec import GitIgnoreSpec, Pattern


@dataclass(frozen=True)
class _Rule:
    pattern: Pattern
    is_for_folders: bool

    @property
    def ignores(self) -> bool:
        return bool(self.pattern.include)

    def matches(self, name: str, is_folder: bool) -> bool:
        """True if it names this very path.

        pathspec would also take one that names a folder above, so that `!*/` brought ignored files back.
        """
        found = self.pattern.match_file(name) if is_folder or not self.is_for_folders else None
        return bool(found and not found.match.groupdict().get("ps_d"))


class Ignored:
    """Ask it from the top down: what lies in an ignored folder is not looked at."""

    def __init__(self) -> None:
        self._rules: dict[Path, list[_Rule]] = {}

    def holds(self, path: Path, root: Path) -> bool:
        """The last rule that matches decides, in the nearest file.

        `root` is the folder that the user named, and so overruled any rule that matches it, such as `*`.
        """
        for folder in _governing(path, root):
            if folder not in self._rules:
                self._rules[folder] = list(_rules_in(folder))
            name, is_folder = str(path.relative_to(folder)), path.is_dir()
            named = str(root.relative_to(folder)) if folder in root.parents else None
            for rule in reversed(self._rules[folder]):
                if rule.matches(name, is_folder) and not (
                    named and rule.ignores and rule.matches(named, True)
                ):
                    return rule.ignores
        return False


def _governing(path: Path, root: Path) -> Sequence[Path]:
    """The folders whose .gitignore counts: up to the repository's top or, with none, the working folder."""
    tops = [parent for parent in path.parents if (parent / ".git").exists()]
    top = tops[0] if tops else Path.cwd() if Path.cwd() in root.parents else root
    return [parent for parent in path.parents if parent.is_relative_to(top)]


def _rules_in(folder: Path) -> Iterator[_Rule]:
    for file in filter(Path.is_file, (folder / ".git/info/exclude", folder / ".gitignore")):
        for line in file.read_text(encoding="utf-8-sig", errors="surrogateescape").split("\n"):
            text, is_for_folders = re.subn(r"/ *$", "", line)
            try:
                patterns = GitIgnoreSpec.from_lines([text]).patterns
            except (ValueError, re.error):
                continue  # as git passes over a malformed line
            yield from (_Rule(one, bool(is_for_folders)) for one in patterns if one.include is not None)
