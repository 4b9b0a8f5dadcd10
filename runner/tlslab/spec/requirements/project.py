"""What a pyproject.toml declares, by the standard or in the tables of uv and Poetry."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from packaging.dependency_groups import resolve_dependency_groups
from packaging.utils import canonicalize_name
from pydantic import Field

from tlslab.base.errors import UsageError
from tlslab.base.files import validated
from tlslab.spec.lock_file import Declared
from tlslab.spec.pins import with_extras
from tlslab.spec.requirements import documents
from tlslab.spec.requirements.documents import Table
from tlslab.spec.requirements.freeze import parsed, with_marker

# ruff: noqa: RUF012

PoetryTable = dict[str, str | dict[str, Any] | list[dict[str, Any]]]


@dataclass(frozen=True)
class Dependency:
    text: str
    """A standard requirement. One that comes from a repository or a path has that as its URL."""
    extra: str | None = None
    group: str | None = None
    index: str | None = None
    """The name of the one index that it comes from."""


class _Standard(Table):
    name: str = ""
    requires_python: str | None = None
    dependencies: list[str] = []
    optional_dependencies: dict[str, list[str]] = {}
    dynamic: list[str] = []


class _UvIndex(Table):
    name: str = ""
    url: str
    default: bool = False
    explicit: bool = False
    format: str = "simple"


class _Uv(Table):
    default_groups: list[str] | Literal["all"] = ["dev"]
    dev_dependencies: list[str] = []
    constraint_dependencies: list[str] = []
    override_dependencies: list[Any] = []
    index: list[_UvIndex] = []
    index_url: str | None = None
    extra_index_url: list[str] = []
    find_links: list[str] = []
    no_index: bool = False
    sources: dict[str, dict[str, Any] | list[dict[str, Any]]] = {}


class _PoetrySource(Table):
    name: str
    url: str | None = None
    priority: str = "primary"
    secondary: bool = False


class _PoetryGroup(Table):
    optional: bool = False
    dependencies: PoetryTable = {}
    include_groups: list[str] = []


class _Poetry(Table):
    name: str = ""
    package_mode: bool = True
    dependencies: PoetryTable = {}
    dev_dependencies: PoetryTable = {}
    group: dict[str, _PoetryGroup] = {}
    extras: dict[str, list[str]] = {}
    source: list[_PoetrySource] = []


class _Tools(Table):
    uv: _Uv = Field(default_factory=_Uv)
    poetry: _Poetry = Field(default_factory=_Poetry)
    setuptools: dict[str, Any] = {}


class Project(Table):
    path: Path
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
        """Those that `poetry install` leaves out."""
        return {canonicalize_name(name) for name, group in self.tool.poetry.group.items() if group.optional}

    @property
    def named_indexes(self) -> dict[str, str]:
        """Each has the log-in that its tool would take from the environment."""
        uv, poetry = self.tool.uv.index, self.tool.poetry.source
        urls = {one.name or one.url: documents.with_login(one.url, "UV_INDEX", one.name) for one in uv}
        urls |= {
            one.name: documents.with_login(one.url, "POETRY_HTTP_BASIC", one.name)
            for one in poetry
            if one.url
        }
        return {name: documents.url_of(url, self.path.parent) for name, url in urls.items()}

    @property
    def index_urls(self) -> list[str]:
        uv = self.tool.uv
        return [*self.named_indexes.values(), *filter(None, [uv.index_url]), *uv.extra_index_url]

    def dependencies(self) -> Iterator[Dependency]:
        """Yield all of them, whichever extra or group they are in."""
        standard, poetry = self.project, self.tool.poetry
        for text in standard.dependencies:
            yield from self._sourced(text)
        for extra, texts in standard.optional_dependencies.items():
            for text in texts:
                yield from self._sourced(text, extra=canonicalize_name(extra))
        for group, members in (*self._standard_groups(), ("dev", self.tool.uv.dev_dependencies)):
            for text in members:
                yield from self._sourced(text, group=canonicalize_name(group))
        if not standard.dependencies:  # else Poetry's table only says where those come from
            yield from self._of_poetry(poetry.dependencies, None)
        yield from self._of_poetry(poetry.dev_dependencies, "dev")
        for group, table in poetry.group.items():
            for part in (
                table,
                *(poetry.group[name] for name in table.include_groups if name in poetry.group),
            ):
                yield from self._of_poetry(part.dependencies, canonicalize_name(group))

    def declared(self, tool: str) -> tuple[Declared, ...]:
        """Return the dependencies, each with the options that name its place to `TOOL add`."""
        options = ("--group", "--dev --group") if tool == "pdm" else ("--optional", "--group")
        found = []
        for one in self.dependencies():
            option, name = (options[0], one.extra) if one.extra else (options[1], one.group)
            found.append(Declared(one.text, (*option.split(), name) if name else ()))
        return tuple(found)

    def _standard_groups(self) -> Iterator[tuple[str, tuple[str, ...]]]:
        for group in self.dependency_groups:
            try:
                yield group, resolve_dependency_groups(self.dependency_groups, group)
            except ExceptionGroup as errors:
                raise UsageError(f"{self.path}: the group {group}: {errors.exceptions[0]}") from None

    def _sourced(self, text: str, extra: str | None = None, group: str | None = None) -> Iterator[Dependency]:
        """Yield a standard requirement with each source that uv's or Poetry's table gives it."""
        requirement = parsed(str(self.path), text)
        tables = (self.tool.uv.sources, self.tool.poetry.dependencies)
        name = canonicalize_name(requirement.name)
        found = [value for table in tables for key, value in table.items() if canonicalize_name(key) == name]
        sources = [one for value in found for one in _as_list(value) if isinstance(one, dict)]
        sources = [
            one for one in sources if one.get("extra", extra) == extra and one.get("group", group) == group
        ]
        own = str(requirement.marker or "")
        for source in sources or [{}]:
            marker = " and ".join(f"({part})" for part in (own, source.get("marker")) if part)
            url = _url_in(source, self.path.parent)
            placed = with_marker(f"{with_extras(name, requirement.extras)} @ {url}", marker) if url else text
            yield Dependency(placed, extra, group, source.get("index") or source.get("source"))
        if sources and all(source.get("marker") for source in sources):  # the index serves everywhere else
            yield Dependency(text, extra, group)

    def _of_poetry(self, table: PoetryTable, group: str | None) -> Iterator[Dependency]:
        from tlslab.spec.requirements.poetry_syntax import requirement_of

        for name, value in table.items():
            for one in _as_list(value) if name.lower() != "python" else ():
                keys = one if isinstance(one, dict) else {"version": one}
                text = requirement_of(self.path, name, keys, _url_in(keys, self.path.parent))
                extras: list[str | None] = [None]
                if keys.get("optional") and not group:
                    lists = self.tool.poetry.extras.items()
                    key = canonicalize_name(name)
                    extras = [
                        canonicalize_name(x) for x, names in lists if key in map(canonicalize_name, names)
                    ]
                yield from (Dependency(text, extra, group, keys.get("source")) for extra in extras)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _url_in(source: dict[str, Any], folder: Path) -> str | None:
    if repository := source.get("git"):
        return f"git+{repository}" if "://" in str(repository) else f"git+ssh://{repository}"
    place = source.get("url") or source.get("path") or source.get("file") or (source.get("workspace") and ".")
    return documents.url_of(str(place), folder) if place else None


def read_project(path: Path) -> Project:
    return validated(path, documents.toml_of(path) | {"path": path}, Project)


def project_beside(lock: Path) -> Project | None:
    path = lock.with_name("pyproject.toml")
    return read_project(path) if path.is_file() else None
