"""What a user's requirements files ask for, whatever their format."""

import contextlib
import os
from collections.abc import Collection, Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name, parse_sdist_filename, parse_wheel_filename
from packaging.version import InvalidVersion, Version

from tlslab.base.errors import UsageError
from tlslab.base.masking import secrets
from tlslab.spec.lock_file import LockFile
from tlslab.spec.pins import with_extras
from tlslab.spec.repository import Repository, is_git
from tlslab.spec.sources import PROJECT_FILES, PUBLIC, Indexes

MAX_PACKAGES = 2000

EDITABLE = "an editable install"
LOCAL_PATH = "a local path"
VERSION_CONTROL = "a repository that is not git's"
URL = "a URL that is no wheel or source release"
BUILD_FOLDER = "a path on the machine that built the package, as `pip freeze` shows it under conda"
NOT_A_REQUIREMENT = "not a requirement; the file should hold NAME==VERSION lines, as `pip freeze` writes"


@dataclass(frozen=True)
class RequirementLine:
    where: str
    text: str
    name: str | None = None
    problem: str | None = None
    marker: str | None = None
    folder: Path | None = None
    """The source of a project's own package, such as a member of its workspace."""
    extras: tuple[str, ...] | None = None
    """For a folder whose dependencies no lock lists: the extras that are asked of it."""

    def __str__(self) -> str:
        return f"{self.where}: {self.text[:200]}"


@dataclass(frozen=True)
class Parts:
    """The optional parts of a project that are asked for."""

    extras: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    has_default_groups: bool = True
    package: str | None = None
    """A member of a uv workspace."""


class Condition(NamedTuple):
    """A marker that must hold for a file to be used, and what to say of the file if it does not."""

    marker: str
    claim: str


@dataclass
class Freeze:
    parts: Parts = Parts()
    has_parts: bool = False
    """One of the files is of a format with extras and groups."""
    has_members: bool = False
    """One of the files has the member that is asked for."""
    requirements: list[str] = field(default_factory=list)
    constraints: list[str] = field(default_factory=list)
    lines: dict[str, list[RequirementLine]] = field(default_factory=dict)
    """The lines that ask for each package."""
    unrebuildable: list[RequirementLine] = field(default_factory=list)
    projects: list[Path] = field(default_factory=list)
    """The folder of each project that its tool installs along with the dependencies."""
    conditions: list[Condition] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """The choices that were made for the user."""
    as_of: date | None = None
    """The last day whose releases a file allows."""
    excluded: list[str] = field(default_factory=list)
    """The packages that a file leaves out, whoever requires them."""
    lock_file: LockFile | None = None
    files: list[tuple[Path, bool]] = field(default_factory=list)
    """Each file that was read, included ones too, and whether it was read as constraints."""
    sources: Indexes = field(default_factory=Indexes)
    """The part of `indexes` that is not about single files."""
    _own_files: list[tuple[str, str]] = field(default_factory=list, repr=False)
    _hashes: set[tuple[str, str, str]] = field(default_factory=set, repr=False)

    @cached_property
    def indexes(self) -> Indexes:
        """All the sources, once every file has been read."""
        sources, order = self.sources, self.sources.order
        if order.tiers and PUBLIC not in order.urls and (sources.main or sources.extra):
            order = replace(order, tiers=(*order.tiers, (PUBLIC,)))  # a requirements file names more
        return replace(sources, order=order, own_files=tuple(self._own_files), hashes=frozenset(self._hashes))

    def copy(self) -> "Freeze":
        """Return one that can gain requirements."""
        lists = ("requirements", "lines", "unrebuildable", "_own_files", "_hashes")
        return replace(self, **{name: deepcopy(getattr(self, name)) for name in lists})

    def require(self, where: str, text: str, hashes: Iterable[str] = (), shown: str | None = None) -> str:
        """Add a requirement, and return its package's name. It may name a wheel or an sdist by its URL."""
        secrets.remember_package_urls(text)
        requirement = parsed(where, text)
        name, marker = canonicalize_name(requirement.name), str(requirement.marker or "") or None
        line = RequirementLine(where, secrets.redact(shown or text), name, marker=marker)
        if is_git(requirement.url):
            if not self._add_repository(requirement, line):
                return name
        elif folder := project_at(requirement.url or ""):
            self.leave_out(replace(line, problem=LOCAL_PATH, folder=folder, extras=tuple(requirement.extras)))
            return name
        elif url := requirement.url:
            release = release_at(url)
            if problem := _why_not_fetched(url, release and release[0] == name):
                self.leave_out(replace(line, problem=problem))
                return name
            assert release
            self.add_file(name, url)
            stated = [part for part in urlsplit(url).fragment.split("&") if part.startswith(("sha", "md5"))]
            hashes = [*hashes, *(part.replace("=", ":") for part in stated)]
            pin = f"{with_extras(name, requirement.extras)}=={release[1]}"
            requirement = Requirement(with_marker(pin, marker))
        self.requirements.append(str(requirement))
        self.lines.setdefault(name, []).append(line)
        self.add_hashes(requirement, hashes)
        self._check_size(line)
        return name

    def leave_out(self, line: RequirementLine) -> None:
        """Record a line that cannot be rebuilt."""
        secrets.remember_package_urls(line.text)
        self.unrebuildable.append(replace(line, text=secrets.redact(line.text)))
        self._check_size(line)

    def add_folder(self, path: Path, name: str, place: str, marker: str | None) -> None:
        """Add a package that a lock takes from a folder, which is relative to the lock."""
        if Path(place) == Path():
            self.projects.append(path.parent)
        else:
            line = RequirementLine(str(path), f"{name} @ {place}", name, LOCAL_PATH, marker)
            self.leave_out(replace(line, folder=path.parent / place))

    def _add_repository(self, requirement: Requirement, line: RequirementLine) -> bool:
        """Move the log-in out of the requirement's URL. Return False for a URL that git cannot take."""
        try:
            repository = Repository.parse(requirement.url or "")
        except ValueError as error:
            self.leave_out(replace(line, problem=str(error)))
            return False
        requirement.url = str(repository.public)
        self.add_sources(repositories=[repository.url] if repository != repository.public else [])
        return True

    def _check_size(self, line: RequirementLine) -> None:
        if len(self.requirements) + len(self.unrebuildable) > MAX_PACKAGES:
            raise UsageError(f"{line.where} is past the limit of {MAX_PACKAGES} packages")

    def add_hashes(self, requirement: Requirement, hashes: Iterable[str]) -> None:
        name = canonicalize_name(requirement.name)
        for clause in requirement.specifier:
            with contextlib.suppress(InvalidVersion):  # a wildcard, or any text after ===
                if clause.operator in ("==", "===") and Version(clause.version):
                    self._hashes |= {(name, clause.version, value.lower()) for value in hashes}

    def add_file(self, name: str, url: str) -> None:
        secrets.remember_package_urls(url)
        self._own_files.append((name, url.partition("#")[0]))

    def add_sources(self, **more: Sequence[Any]) -> None:
        for values in more.values():
            for value in values:
                secrets.remember_package_urls(value if isinstance(value, str) else value[1])
        longer: dict[str, Any] = {key: (*getattr(self.sources, key), *values) for key, values in more.items()}
        self.sources = replace(self.sources, **longer)

    def pin_to_index(self, name: str, url: str) -> None:
        self.add_sources(own_index=[(name, url)])

    def add_lock(self, lock_file: LockFile) -> None:
        """Add a lock. Of several, the first is the one that fixes are written for."""
        first = self.lock_file if self.lock_file and self.lock_file.is_generated else lock_file
        self.lock_file = replace(first, pinned=first.pinned | lock_file.pinned)

    def chosen_parts(
        self, path: Path, extras: Collection[str], groups: Collection[str], default_groups: Iterable[str]
    ) -> tuple[set[str], set[str]]:
        """Return the extras and the groups to install, out of those that a file has."""
        self.has_parts = True
        asked = [{*map(canonicalize_name, names)} for names in (self.parts.extras, self.parts.groups)]
        for kind, names, offered in zip(("extra", "group"), asked, (extras, groups), strict=True):
            if unknown := sorted(names - set(map(canonicalize_name, offered))):
                listed = ", ".join(sorted(offered))
                others = f"Its {kind}s are {listed}." if offered else f"It has no {kind}s."
                raise UsageError(f"--{kind} {unknown[0]}: {path} has no such {kind}. {others}")
        defaults = map(canonicalize_name, default_groups if self.parts.has_default_groups else ())
        return {*asked[0]}, {*asked[1], *defaults}


def parsed(where: str, text: str) -> Requirement:
    try:
        return Requirement(text)
    except InvalidRequirement as error:
        why = str(error).splitlines()[0]
        raise UsageError(f"{where}: {text[:200]!r} is not a requirement: {why}") from None


def with_marker(requirement: str, marker: str | None) -> str:
    return f"{requirement} ; {marker}" if marker else requirement


def release_at(url: str) -> tuple[str, Version] | None:
    """Return the name and the version of the wheel or sdist that a URL ends in."""
    filename = unquote(urlsplit(url).path.rpartition("/")[2])
    try:
        return (parse_wheel_filename if filename.endswith(".whl") else parse_sdist_filename)(filename)[:2]
    except ValueError:
        return None


def project_at(url: str) -> Path | None:
    """Return the folder at a file: URL, if it holds a project."""
    folder = Path(unquote(urlsplit(url).path)) if url.startswith("file:") else None
    return folder if folder and is_project(folder) else None


def is_project(folder: Path) -> bool:
    return any(os.path.isfile(folder / name) for name in PROJECT_FILES)


def _why_not_fetched(url: str, is_release: bool | None) -> str | None:
    parts = urlsplit(url)
    if parts.scheme in ("http", "https"):
        return None if is_release else URL
    if parts.scheme not in ("file", ""):
        return VERSION_CONTROL
    path = Path(unquote(parts.path))
    if not path.exists() and {"work", "conda-bld", "feedstock_root", "croot"} & set(path.parts[2:]):
        return BUILD_FOLDER
    if is_release:
        return None if parts.scheme and path.is_file() else "a file that is not on this machine"
    return LOCAL_PATH
