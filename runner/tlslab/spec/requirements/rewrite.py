"""A user's requirements files with some pins changed, added or removed, and every other byte kept."""

import codecs
import contextlib
import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from pathlib import Path

import pip_requirements_parser as pip
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tlslab.base.errors import UsageError
from tlslab.base.files import read_input
from tlslab.spec.pins import spelled
from tlslab.spec.repository import Repository, is_git
from tlslab.spec.requirements import format_of, pip_format, pyproject_format, read_freeze, script_format
from tlslab.spec.requirements.rewrite_project import Applies, ProjectFile, ScriptFile

HashLookup = Callable[[str, str], Sequence[str]]
"""From a name and a version to the hashes of that release's files, each as `sha256:HEX`."""

_GAP = r"(?:[ \t]|\\(?:\r\n|\r|\n))*"
_CLAUSE = rf"[<>=!~]=?=?{_GAP}[\w.*+!${{}}-]+"
_REQUIREMENT = re.compile(
    rf"\s*(?P<name>[\w.-]+(?:{_GAP}\[[^\]]*\])?)"
    rf"(?:{_GAP}\(?{_GAP}(?P<specifier>{_CLAUSE}(?:{_GAP},{_GAP}{_CLAUSE})*))?"
)
_EXACT = re.compile(rf"(===?{_GAP})[\w.+!-]+")
_HASH = re.compile(rf"(?P<gap>{_GAP})(?P<option>--hash(?:=|[ \t]+))[\"']?\w+:\w+[\"']?")
_COMMENT = re.compile(r"\s#")
_LINE_END = re.compile(r"\r\n|\r|\n")


@dataclass(frozen=True)
class _PackageLine:
    """One logical line that names a package: the physical lines `start` to `end`."""

    name: str
    requirement: Requirement | None
    """None for a URL, a path or an editable install."""
    hashed: bool
    start: int
    end: int


class _RequirementsFile:
    def __init__(self, path: Path, is_constraints: bool) -> None:
        self.path = path
        self.is_constraints = is_constraints
        self.before = data = read_input(path)
        self._encoding = json.detect_encoding(data)
        text = data.decode(self._encoding, "surrogateescape")
        self._newline = found[0] if (found := _LINE_END.search(text)) else "\n"
        self._is_unterminated = bool(text) and not text.endswith(("\r", "\n"))
        self._lines = (text + self._newline if self._is_unterminated else text).splitlines(keepends=True)
        self._inserted: dict[int, str] = {}
        self.entries = [
            _PackageLine(
                canonicalize_name(found.name),
                None if pip_format.why_unpinnable(found) else Requirement(pip_format.requirement_of(found)),
                bool(found.hash_options),
                number - 1,
                self._end_of(number - 1),
            )
            for number, _, found in pip_format.logical_lines(path)
            if isinstance(found, pip.InstallRequirement) and found.name
        ]
        # Taken now, because edits empty the lines.
        self._ends_with_notes = {entry.start: self._after_notes(entry.end) for entry in self.entries}

    def _end_of(self, start: int) -> int:
        def continues(line: str) -> bool:
            return line.rstrip("\r\n").endswith("\\") and not line.lstrip().startswith("#")

        ends = (number + 1 for number in range(start, len(self._lines)) if not continues(self._lines[number]))
        return next(ends, len(self._lines))

    def _after_notes(self, end: int) -> int:
        """Step over the `# via` lines that pip-compile and uv write under a pin."""
        pattern = r"\s+# via\b"
        while end < len(self._lines) and re.match(pattern, self._lines[end]):
            end, pattern = end + 1, r"\s+#   "
        return end

    def _replace(self, start: int, end: int, text: str) -> None:
        self._lines[start:end] = [text] + [""] * (end - start - 1)

    def lines_for(self, name: str, applies: Applies) -> list[_PackageLine]:
        named = (entry for entry in self.entries if entry.name == name)
        return [entry for entry in named if not entry.requirement or applies(entry.requirement)]

    def remove(self, entry: _PackageLine) -> None:
        if not self.is_constraints:  # a constraint installs nothing
            self._replace(entry.start, self._ends_with_notes[entry.start], "")

    def pin(self, entry: _PackageLine, version: str, hashes: Sequence[str]) -> None:
        text = "".join(self._lines[entry.start : entry.end])
        found = _REQUIREMENT.match(text)
        if is_git(version):
            text = _with_commit(text, version) or self._new_line(entry.name, version, ())
        elif not (found and entry.requirement):
            text = self._new_line(entry.name, version, hashes)
        elif found["specifier"]:
            exact = _EXACT.fullmatch(found["specifier"])
            start, end = found.span("specifier")
            text = f"{text[:start]}{exact[1] if exact else '=='}{version}{text[end:]}"
        else:
            text = f"{text[: found.end('name')]}=={version}{text[found.end('name') :]}"
        self._replace(entry.start, entry.end, _with_hashes(text, hashes))

    def add(self, name: str, version: str, hashes: Sequence[str]) -> None:
        """Add a pin: in its place if the file is sorted by name, and otherwise last."""
        names = [entry.name for entry in self.entries]
        earlier = [entry for entry in self.entries if entry.name <= name]
        if len(names) < 2 or names != sorted(names):
            position = len(self._lines)
        else:
            position = self._ends_with_notes[earlier[-1].start] if earlier else self.entries[0].start
        dangles = position == len(self._lines) and "".join(self._lines[-1:]).rstrip("\r\n").endswith("\\")
        self._inserted.setdefault(position, self._newline if dangles else "")
        self._inserted[position] += self._new_line(name, version, hashes)

    def _new_line(self, name: str, version: str, hashes: Sequence[str]) -> str:
        parts = [spelled(name, version), *(f"    --hash={value}" for value in hashes)]
        return f" \\{self._newline}".join(parts) + self._newline

    @property
    def after(self) -> bytes:
        text = "".join(self._inserted.get(n, "") + line for n, line in enumerate([*self._lines, ""]))
        text = text.removesuffix(self._newline) if self._is_unterminated else text
        if self.before.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)):  # not this machine's order
            return f"\ufeff{text}".encode(f"{self._encoding}-be")
        return text.encode(self._encoding, "surrogateescape")


_Files = Sequence[_RequirementsFile]


def _with_commit(text: str, pin: str) -> str | None:
    """Change only the revision in a line that names the pin's repository, so that its log-in stays."""
    new, found = Repository.parse(pin), re.search(r"git(\+|://)\S+", text)
    with contextlib.suppress(ValueError):
        old = Repository.parse(found[0] if found else "").public
        before, at, after = text.rpartition(f"@{old.revision}")
        if old.revision and at and replace(old, revision=new.revision) == new:
            return f"{before}@{new.revision}{after}"
    return None


def _with_hashes(text: str, hashes: Sequence[str]) -> str:
    """Return the line with other hashes, laid out as its old ones were."""
    comment = _COMMENT.search(text)
    old = list(_HASH.finditer(text, 0, comment.start() if comment else len(text)))
    if not old:
        return text
    between = old[-1]["gap"] + old[-1]["option"]
    return text[: old[0].end("option")] + between.join(hashes) + text[old[-1].end() :]


def rewritten(
    paths: Iterable[Path],
    pins: Mapping[str, str | None],
    hashes: HashLookup | None = None,
    applies: Applies = lambda _: True,
    released: Callable[[str, str], date | None] = lambda name, version: None,
    edited: Mapping[Path, bytes] | None = None,
) -> dict[Path, bytes]:
    """Return the new content of each file that must change, included files too. None removes a pin.

    `applies` tells whether a line's marker holds on the Python in question. Other lines stay.
    `edited` has the content of scripts that the same fix changes, by their resolved paths.
    """
    files, projects = _opened(paths, applies, edited or {})
    for name, version in sorted((canonicalize_name(name), version) for name, version in pins.items()):
        naming = [(file, entry) for file in files for entry in file.lines_for(name, applies)]
        is_declared = [project.change(name, version) for project in projects]
        if version is None:
            for file, entry in naming:
                file.remove(entry)
            continue
        for project in () if is_git(version) else projects:
            project.exempt_from_cut_off(name, partial(released, name, version))
        values = () if is_git(version) else _hashes_for(files, name, version, hashes)
        _pin(naming, version, values)
        if not any(is_declared) and all(file.is_constraints for file, _ in naming):
            _add(files, projects, name, version, values)
    everything: list[_RequirementsFile | ProjectFile] = [*files, *projects]
    return {file.path: file.after for file in everything if file.after != file.before}


def _opened(
    paths: Iterable[Path], applies: Applies, edited: Mapping[Path, bytes]
) -> tuple[list[_RequirementsFile], list[ProjectFile]]:
    read_as = read_freeze(paths).files
    if not read_as:
        raise UsageError("there is no requirements file to write the pins in. Give one with -r.")
    by_path: dict[Path, _RequirementsFile] = {}
    projects: list[ProjectFile] = []
    for path, is_constraints in sorted(read_as, key=lambda pair: pair[1]):
        reader = format_of(path)
        if reader is pyproject_format:
            projects.append(ProjectFile(path, read_input(path), applies))
        elif reader is script_format:
            projects.append(ScriptFile(path, edited.get(path.resolve()) or read_input(path), applies))
        elif reader is not pip_format:
            raise UsageError(f"{path} is written by another tool, so change its pins with that tool")
        elif path.resolve() not in by_path:
            by_path[path.resolve()] = _RequirementsFile(path, is_constraints)
    return list(by_path.values()), projects


def _hashes_for(files: _Files, name: str, version: str, hashes: HashLookup | None) -> Sequence[str]:
    """Return the hashes that a new pin must have. If any line has some, pip wants them on all."""
    if not any(entry.hashed for file in files for entry in file.entries):
        return ()
    if not (values := hashes(name, version) if hashes else ()):
        raise UsageError(f"{files[0].path} checks hashes, and none is known for {name} {version}")
    return values


def _add(files: _Files, projects: list[ProjectFile], name: str, version: str, hashes: Sequence[str]) -> None:
    if lists := [file for file in files if not file.is_constraints]:
        max(lists, key=lambda file: len(file.entries)).add(name, version, hashes)
    else:
        projects[0].add(name, version)


def _pin(naming: list[tuple[_RequirementsFile, _PackageLine]], version: str, hashes: Sequence[str]) -> None:
    """Change the lines that pin the package or forbid the version. If none pins it, the first that asks."""

    def is_pin(entry: _PackageLine) -> bool:
        return not entry.requirement or bool(_EXACT.fullmatch(str(entry.requirement.specifier)))

    def forbids(entry: _PackageLine) -> bool:
        if is_git(version) or not entry.requirement:
            return True
        return not entry.requirement.specifier.contains(version, prereleases=True)

    changing = [(file, entry) for file, entry in naming if is_pin(entry) or forbids(entry)]
    for file, entry in changing or [pair for pair in naming if not pair[0].is_constraints][:1]:
        file.pin(entry, version, hashes)
