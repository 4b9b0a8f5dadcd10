"""What a pyproject.toml declares, by the standard or in the tables of uv and Poetry, and its workspace."""

import glob
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from packaging.utils import canonicalize_name
from pydantic import Field

from tlslab.base.errors import UsageError
from tlslab.base.files import validated
from tlslab.spec.lock_file import Declared
from tlslab.spec.pins import with_extras
from tlslab.spec.repository import reference_to
from tlslab.spec.requirements import documents
from tlslab.spec.requirements.documents import ToolTable, for_parts
from tlslab.spec.requirements.freeze import parsed, with_marker
from tlslab.spec.requirements.uv_settings import UvSettings, combined

# ruff: noqa: RUF012

PoetryTable = dict[str, str | dict[str, Any] | list[dict[str, Any]]]
_FILE = "pyproject.toml"


@dataclass(frozen=True)
class ProjectDependency:
    text: str
    """A standard requirement. One that comes from a repository or a path has that as its URL."""
    extra: str | None = None
    group: str | None = None
    index: str | None = None
    """The name of the one index that it comes from."""


class _Standard(ToolTable):
    name: str = ""
    version: Any = None
    description: Any = None
    scripts: Any = None
    gui_scripts: Any = None
    entry_points: Any = None
    requires_python: str | None = None
    dependencies: list[str] = []
    optional_dependencies: dict[str, list[str]] = {}
    dynamic: list[str] = []


class _WorkspaceTable(ToolTable):
    members: list[str] = []
    exclude: list[str] = []


class _Uv(UvSettings):
    default_groups: list[str] | Literal["all"] = ["dev"]
    dev_dependencies: list[str] = []
    constraint_dependencies: list[str] = []
    override_dependencies: list[Any] = []
    exclude_dependencies: list[Any] = []
    sources: dict[str, dict[str, Any] | list[dict[str, Any]]] = {}
    workspace: _WorkspaceTable | None = None
    package: bool | None = None


class PoetrySource(ToolTable):
    name: str
    url: str | None = None
    priority: str = "primary"
    default: bool = False
    secondary: bool = False

    @property
    def rank(self) -> str:
        """The priority, which two flags stated before Poetry 1.5."""
        return "default" if self.default else "secondary" if self.secondary else self.priority.lower()


class _PoetryGroup(ToolTable):
    optional: bool = False
    dependencies: PoetryTable = {}
    include_groups: list[str] = []


class _Poetry(ToolTable):
    name: str = ""
    version: Any = None
    description: Any = None
    scripts: Any = None
    plugins: Any = None
    packages: Any = None
    package_mode: bool = True
    dependencies: PoetryTable = {}
    dev_dependencies: PoetryTable = {}
    group: dict[str, _PoetryGroup] = {}
    extras: dict[str, list[str]] = {}
    source: list[PoetrySource] = []


class _Tools(ToolTable):
    uv: _Uv = Field(default_factory=_Uv)
    poetry: _Poetry = Field(default_factory=_Poetry)
    setuptools: dict[str, Any] = {}


class PyProject(ToolTable):
    path: Path
    is_script: bool = False
    build_system: dict[str, Any] = {}
    project: _Standard = Field(default_factory=_Standard)
    dependency_groups: dict[str, list[str | dict[str, str]]] = {}
    tool: _Tools = Field(default_factory=_Tools)

    @property
    def name(self) -> str:
        return canonicalize_name(self.project.name or self.tool.poetry.name)

    @property
    def extras(self) -> set[str]:
        return set(map(canonicalize_name, (*self.project.optional_dependencies, *self.tool.poetry.extras)))

    @property
    def groups(self) -> set[str]:
        has_dev = self.tool.uv.dev_dependencies or self.tool.poetry.dev_dependencies
        names = (*self.dependency_groups, *self.tool.poetry.group, *(["dev"] if has_dev else []))
        return set(map(canonicalize_name, names))

    @property
    def optional_groups(self) -> set[str]:
        """The groups that `poetry install` leaves out."""
        return {canonicalize_name(name) for name, group in self.tool.poetry.group.items() if group.optional}

    @cached_property
    def uv_settings(self) -> UvSettings:
        """uv's settings. The user's own count only where uv is the project's tool."""
        has_uvs_files = any(self.path.with_name(name).is_file() for name in ("uv.lock", "uv.toml"))
        if self.is_script or has_uvs_files or "uv" in self.tool.model_fields_set:
            return combined(self.tool.uv, self.path, self.is_script)
        return UvSettings()

    def with_sources_of(self, root: "PyProject") -> "PyProject":
        """Return the member of a workspace with the root's sources for the packages that it gives none."""
        own = set(map(canonicalize_name, self.tool.uv.sources))
        inherited = {
            name: [_located(source, root.path.parent) for source in _as_list(value)]
            for name, value in root.tool.uv.sources.items()
            if canonicalize_name(name) not in own
        }
        member = self.model_copy(deep=True)
        member.tool.uv.sources |= inherited
        return member

    def dependencies(self) -> Iterator[ProjectDependency]:
        """Yield all of them, whichever extra or group they are in."""
        standard, poetry = self.project, self.tool.poetry
        for text in standard.dependencies:
            yield from self._sourced(text)
        for extra, texts in standard.optional_dependencies.items():
            for text in texts:
                yield from self._sourced(text, extra=canonicalize_name(extra))
        if not standard.dependencies:  # else Poetry's table only says where those come from
            yield from self._of_poetry(poetry.dependencies, None)
        for group in sorted(self.groups):
            for included in self._with_included(group):
                yield from self._of_group(included, group)

    def _with_included(self, group: str) -> list[str]:
        """Return the group, and those that it includes at any depth, in either kind of table."""
        found = [group]
        for name in found:
            standard = [entry for entries in _named(self.dependency_groups, name) for entry in entries]
            included = [entry.get("include-group", "") for entry in standard if isinstance(entry, dict)]
            for table in _named(self.tool.poetry.group, name):
                included += table.include_groups
            for other in map(canonicalize_name, included):
                if other not in self.groups:
                    raise UsageError(f"{self.path}: the group {name} includes {other!r}, which is no group.")
                found += [] if other in found else [other]
        return found

    def _of_group(self, name: str, group: str) -> Iterator[ProjectDependency]:
        """Yield what the group of that name lists itself, as dependencies of `group`."""
        lists = _named(self.dependency_groups, name)
        tables = [table.dependencies for table in _named(self.tool.poetry.group, name)]
        if name == "dev":
            lists.append(self.tool.uv.dev_dependencies)
            tables.append(self.tool.poetry.dev_dependencies)
        for text in (entry for entries in lists for entry in entries if isinstance(entry, str)):
            yield from self._sourced(text, group=group)
        for table in tables:
            yield from self._of_poetry(table, group)

    def declared(self, tool: str) -> tuple[Declared, ...]:
        """Return the dependencies, each with the options that name its place to `TOOL add`."""
        options = ("--group", "--dev --group") if tool == "pdm" else ("--optional", "--group")
        found = []
        for one in self.dependencies():
            option, name = (options[0], one.extra) if one.extra else (options[1], one.group)
            found.append(Declared(one.text, (*option.split(), name) if name else ()))
        return tuple(found)

    def _sourced(
        self, text: str, extra: str | None = None, group: str | None = None
    ) -> Iterator[ProjectDependency]:
        """Yield a standard requirement with each source that uv's or Poetry's table gives it."""
        requirement = parsed(str(self.path), text)
        name = canonicalize_name(requirement.name)
        sources = self._sources_of(name, extra, group)
        own = str(requirement.marker or "")
        for source in sources or [{}]:
            marker = " and ".join(f"({part})" for part in (own, source.get("marker")) if part)
            url = _url_in(source, self.path.parent)
            placed = with_marker(f"{with_extras(name, requirement.extras)} @ {url}", marker) if url else text
            yield ProjectDependency(placed, extra, group, source.get("index") or source.get("source"))
        if sources and all(source.get("marker") for source in sources):  # the index serves everywhere else
            yield ProjectDependency(text, extra, group)

    def _sources_of(self, name: str, extra: str | None, group: str | None) -> list[dict[str, Any]]:
        found = [*_named(self.tool.uv.sources, name), *_named(self.tool.poetry.dependencies, name)]
        sources = [one for value in found for one in _as_list(value) if isinstance(one, dict)]
        sources = [one for one in sources if _is_for(one, "extra", extra) and _is_for(one, "group", group)]
        markers = (for_parts(str(self.path), str(one.get("marker") or ""), [extra or ""]) for one in sources)
        return [one for one, marker in zip(sources, markers, strict=True) if documents.may_hold(marker)]

    def _of_poetry(self, table: PoetryTable, group: str | None) -> Iterator[ProjectDependency]:
        from tlslab.spec.requirements.poetry_syntax import requirement_of

        for name, value in table.items():
            for one in _as_list(value) if name.lower() != "python" else ():
                keys = one if isinstance(one, dict) else {"version": one}
                text = requirement_of(self.path, name, keys, _url_in(keys, self.path.parent))
                lists = self.tool.poetry.extras.items()
                naming = [x for x, names in lists if canonicalize_name(name) in map(canonicalize_name, names)]
                extras = map(canonicalize_name, naming) if keys.get("optional") and not group else [None]
                yield from (ProjectDependency(text, extra, group, keys.get("source")) for extra in extras)


def _named(table: Mapping[str, Any], name: str) -> list[Any]:
    return [value for key, value in table.items() if canonicalize_name(key) == name]


def _is_for(source: dict[str, Any], key: str, part: str | None) -> bool:
    return key not in source or canonicalize_name(str(source[key])) == part


def _located(source: dict[str, Any], folder: Path) -> dict[str, Any]:
    return source | {"path": documents.url_of(str(source["path"]), folder)} if "path" in source else source


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _url_in(source: dict[str, Any], folder: Path) -> str | None:
    if repository := source.get("git"):
        revision = source.get("rev") or source.get("tag") or source.get("branch")
        return reference_to(
            documents.git_url_of(str(repository), folder), revision, source.get("subdirectory")
        )
    place = source.get("url") or source.get("path") or source.get("file") or (source.get("workspace") and ".")
    return documents.url_of(str(place), folder) if place else None


def read_project(path: Path) -> PyProject:
    return validated(path, documents.toml_of(path) | {"path": path, "is_script": False}, PyProject)


def project_beside(lock: Path) -> PyProject | None:
    path = lock.with_name(_FILE)
    return read_project(path) if path.is_file() else None


@dataclass(frozen=True)
class Workspace:
    root: PyProject
    members: Mapping[str, PyProject]
    """By name. The root is one of them if it has a name."""


def workspace_of(project: PyProject) -> Workspace:
    """Return the workspace that the project is the root or a member of, or else one of it alone."""
    if project.tool.uv.workspace:
        return _rooted_at(project)
    folder = Path(os.path.abspath(project.path)).parent
    above = (Path(os.path.relpath(parent / _FILE)) for parent in folder.parents)
    path = next(filter(os.path.isfile, above), None) if project.path.name == _FILE else None
    if path and "workspace" in documents.text_of(path):
        root = read_project(path)
        if folder in _folders(root):
            return _rooted_at(root)
    return _rooted_at(project)


def member_named(name: str, path: Path, members: Mapping[str, object]) -> str:
    """Return the canonical form of the name that --package gives, or refuse it."""
    if (key := canonicalize_name(name)) not in members:
        others = f"Its members are {', '.join(sorted(members))}." if members else "It has no members."
        raise UsageError(f"--package {name}: {path} has no such member. {others}")
    return key


def _folders(root: PyProject) -> list[Path]:
    table, top = root.tool.uv.workspace or _WorkspaceTable(), Path(os.path.abspath(root.path)).parent

    def matching(patterns: list[str]) -> set[Path]:
        found = (name for pattern in patterns for name in glob.glob(pattern, root_dir=top, recursive=True))
        return {Path(os.path.abspath(top / name)) for name in found}

    folders = matching(table.members) - matching(table.exclude) - {top}
    return sorted(folder for folder in folders if os.path.isfile(folder / _FILE))


def _rooted_at(root: PyProject) -> Workspace:
    projects = (read_project(Path(os.path.relpath(folder / _FILE))) for folder in _folders(root))
    members = [*(project.with_sources_of(root) for project in projects), root]
    return Workspace(root, {member.name: member for member in members if member.name})
