"""A user's requirements file, read with pip's own rules."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pip_requirements_parser as pip
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from tlslab.base.errors import UsageError, redact
from tlslab.base.files import read_input
from tlslab.spec.cell import Indexes

MAX_PACKAGES = 2000
MAX_LINES = 40_000
MAX_FILES = 100

# Debian and Ubuntu put this in every freeze. No such release exists.
_STRAY = "pkg-resources"


@dataclass(frozen=True)
class Line:
    where: str
    text: str
    name: str | None = None
    problem: str | None = None

    def __str__(self) -> str:
        return f"{self.where}: {self.text[:200]}"


@dataclass
class Freeze:
    requirements: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    lines: dict[str, Line] = field(default_factory=dict)
    """The line that asks for each package."""
    unrebuildable: list[Line] = field(default_factory=list)
    indexes: Indexes = field(default_factory=Indexes)


def read_freeze(paths: list[Path]) -> Freeze:
    reader = _Reader()
    for path in paths:
        reader.read(path, constraint=False)
    return reader.freeze


class _Reader:
    def __init__(self) -> None:
        self.freeze = Freeze()
        self._seen: set[tuple[Path, bool]] = set()

    def read(self, path: Path, constraint: bool) -> None:
        if (path.resolve(), constraint) in self._seen:
            return
        self._seen.add((path.resolve(), constraint))
        if len(self._seen) > MAX_FILES:
            raise UsageError(f"{path}: more than the limit of {MAX_FILES} included files")
        if path.exists() and not path.is_file():
            raise UsageError(f"{path} is not a file. Save the freeze to one: pip freeze > freeze.txt")
        if read_input(path).count(b"\n") > MAX_LINES:
            raise UsageError(f"{path} has more than the limit of {MAX_LINES} lines")
        try:
            for entry in pip.RequirementsFile.parse(str(path), include_nested=False):
                self._add(entry, path, constraint)
                if len(self.freeze.requirements) + len(self.freeze.unrebuildable) > MAX_PACKAGES:
                    raise UsageError(f"{path} has more than the limit of {MAX_PACKAGES} packages")
        except (UnicodeError, LookupError, pip.PipError) as error:
            raise UsageError(f"cannot read {path}: {error}. Save it again as UTF-8.") from None

    def _add(self, entry: Any, path: Path, constraint: bool) -> None:
        where, text = f"{path}, line {entry.line_number}", redact(entry.line.strip())
        if isinstance(entry, pip.OptionLine):
            self._options(entry.options, path, where)
        elif isinstance(entry, pip.InstallRequirement):
            name = canonicalize_name(entry.name) if entry.name else None
            if problem := _why_not(entry):
                self.freeze.unrebuildable.append(Line(where, text, name, problem))
            elif name and name != _STRAY:
                requirement = f"{entry.req} ; {entry.marker}" if entry.marker else str(entry.req)
                (self.freeze.constraints if constraint else self.freeze.requirements).append(requirement)
                if not constraint:
                    self.freeze.lines.setdefault(name, Line(where, text.split(" --hash")[0].strip(), name))
        elif type(entry) is pip.InvalidRequirementLine:
            problem = "not a requirement; the file should hold NAME==VERSION lines, as `pip freeze` writes"
            self.freeze.unrebuildable.append(Line(where, text, None, problem))

    def _options(self, options: dict[str, Any], path: Path, where: str) -> None:
        for key in ("requirements", "constraints"):
            for name in options.get(key, []):
                if not (path.parent / name).is_file():
                    raise UsageError(f"{where} includes {name}, which is not a file here. Copy it along.")
                self.read(path.parent / name, constraint=key == "constraints")
        known = self.freeze.indexes
        links = [link if "://" in link else str(path.parent / link) for link in options.get("find_links", [])]
        self.freeze.indexes = Indexes(
            os.path.expandvars(options.get("index_url") or "") or known.main,
            (*known.extra, *map(os.path.expandvars, options.get("extra_index_urls", []))),
            (*known.find_links, *links),
        )


def _why_not(entry: Any) -> str | None:
    if entry.is_editable:
        return "an editable install"
    if entry.link:
        if entry.is_vcs_url:
            return "a version-control URL"
        return "a URL" if entry.link.scheme.startswith("http") else "a local path"
    try:
        Requirement(str(entry.req))
    except InvalidRequirement:
        return "a version that today's packaging rules reject"
    return None
