"""Pipfile.lock, as `pipenv sync` installs it."""

import json
import os
from dataclasses import replace
from pathlib import Path

from packaging.utils import canonicalize_name
from pydantic import ConfigDict, Field

from tlslab.base.errors import UsageError
from tlslab.base.files import validated
from tlslab.spec.load_url import place_of
from tlslab.spec.lock_file import Declared, LockFile
from tlslab.spec.pins import with_extras
from tlslab.spec.repository import reference_to
from tlslab.spec.requirements import documents
from tlslab.spec.requirements.freeze import EDITABLE, VERSION_CONTROL, Freeze, RequirementLine, with_marker
from tlslab.spec.sources import PUBLIC, IndexOrder

_MAIN, _DEV = "default", "develop"
_IN_PIPFILE = {_MAIN: "packages", _DEV: "dev-packages"}
_MARKERS = (
    "os_name",
    "sys_platform",
    "platform_machine",
    "platform_system",
    "python_version",
    "python_full_version",
)


class _PipenvPackage(documents.ToolTable):
    model_config = ConfigDict(extra="allow")

    version: str = ""
    hashes: list[str] = []  # noqa: RUF012
    extras: list[str] = []  # noqa: RUF012
    markers: str | None = None
    index: str | None = None
    file: str | None = None
    path: str | None = None
    editable: bool = False

    @property
    def marker(self) -> str | None:
        """The whole marker. A Pipfile may give each of its variables as a key of its own."""
        own = [f"{key} {value}" for key, value in (self.model_extra or {}).items() if key in _MARKERS]
        return " and ".join(f"({part})" for part in (self.markers, *own) if part) or None


class _PipenvSource(documents.ToolTable):
    name: str = ""
    url: str
    verify_ssl: bool = True


class _Meta(documents.ToolTable):
    sources: list[_PipenvSource] = []  # noqa: RUF012


class _PipenvLock(documents.ToolTable):
    meta: _Meta = Field(alias="_meta")
    categories: dict[str, dict[str, _PipenvPackage]]

    def packages_in(self, groups: set[str]) -> dict[str, _PipenvPackage]:
        """Merge the categories. Where they differ, the main one wins."""
        chosen = [name for name in self.categories if canonicalize_name(name) in groups]
        tables = [self.categories[name] for name in sorted(chosen, key=lambda name: name == _MAIN)]
        return {canonicalize_name(name): one for table in tables for name, one in table.items()}


def reads(path: Path) -> bool:
    return documents.looks_like(path, r"Pipfile\.lock", r"\A\s*\{", r'"_meta"\s*:')


def read(path: Path, freeze: Freeze) -> None:
    freeze.files.append((path, False))
    lock = _load(path)
    offered = {*lock.categories, *(["dev"] if _DEV in lock.categories else [])}
    _, groups = freeze.chosen_parts(path, (), offered, ())
    groups |= {_MAIN, *([_DEV] if "dev" in groups else [])}
    urls = {source.name: os.path.expandvars(source.url) for source in lock.meta.sources}
    insecure = [place_of(urls[source.name]) for source in lock.meta.sources if not source.verify_ssl]
    freeze.add_sources(credentials=list(urls.values()), trusted_hosts=insecure)
    first = next(iter(urls.values()), None)
    if first and not documents.is_public(first):
        freeze.sources = replace(freeze.sources, order=IndexOrder(((first,),)))

    packages = lock.packages_in(groups)
    for name, package in packages.items():
        _add(path, name, package, freeze)
        if (url := urls.get(package.index or "", first)) and url != first:
            freeze.pin_to_index(name, PUBLIC if documents.is_public(url) else url)
    freeze.add_lock(LockFile(path.name, "pipenv", frozenset(packages), True, _declared(path, lock)))


def _load(path: Path) -> _PipenvLock:
    try:
        document = json.loads(documents.text_of(path))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(document, dict) or "_meta" not in document:
        raise UsageError(f'{path} is not a lock of Pipenv\'s: it has no "_meta".')
    return validated(path, {"_meta": document.pop("_meta"), "categories": document}, _PipenvLock)


def _add(path: Path, name: str, package: _PipenvPackage, freeze: Freeze) -> None:
    where, place = str(path), package.file or package.path
    marker = documents.for_parts(where, package.marker, ())
    others = package.model_extra or {}
    if repository := others.get("git"):
        address = documents.git_url_of(os.path.expandvars(str(repository)), path.parent)
        text = f"{name} @ {reference_to(address, others.get('ref'), others.get('subdirectory'))}"
        freeze.require(where, with_marker(text, marker))
    elif repository := next(filter(None, map(others.get, ("hg", "svn", "bzr"))), None):
        freeze.leave_out(RequirementLine(where, f"{name} @ {repository}", name, VERSION_CONTROL, marker))
    elif place and (path.parent / place.removeprefix("file:")).is_dir():
        freeze.add_folder(path, name, place.removeprefix("file:"), marker)
    elif place and package.editable:
        freeze.leave_out(RequirementLine(where, f"{name} @ {place}", name, EDITABLE, marker))
    else:
        url = place and documents.url_of(os.path.expandvars(place), path.parent)
        source = f" @ {url}" if url else package.version
        text = with_extras(name, package.extras) + (source if source != "*" else "")
        freeze.require(where, with_marker(text, marker), package.hashes, text)


def _declared(path: Path, lock: _PipenvLock) -> tuple[Declared, ...]:
    """Return what the Pipfile asks for. Without it, the lock tells, since only those name their index."""
    pipfile = path.with_name("Pipfile")
    asked = documents.toml_of(pipfile) if pipfile.is_file() else {}
    found = []
    for category, packages in lock.categories.items():
        names = set(map(canonicalize_name, asked.get(_IN_PIPFILE.get(category, category), ())))
        place = {_MAIN: (), _DEV: ("--dev",)}.get(category, ("--categories", category))
        for name, package in packages.items():
            if package.version and (canonicalize_name(name) in names if asked else package.index):
                found.append(Declared(with_extras(name, package.extras), place))
    return tuple(found)
