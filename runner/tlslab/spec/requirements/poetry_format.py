"""poetry.lock, as `poetry install` installs it."""

from collections.abc import Iterator
from pathlib import Path

from packaging.utils import canonicalize_name

from tlslab.base.files import validated
from tlslab.spec.lock_file import LockFile
from tlslab.spec.repository import reference_to
from tlslab.spec.requirements import documents
from tlslab.spec.requirements.freeze import Condition, Freeze, with_marker
from tlslab.spec.requirements.index_order import add_indexes_of_lock
from tlslab.spec.requirements.poetry_lock import MAIN, PoetryLock, PoetryPackage
from tlslab.spec.requirements.project import project_beside


def reads(path: Path) -> bool:
    return documents.looks_like(path, r"poetry\.lock", r"^\[\[package\]\]", r"^python-versions *=")


def read(path: Path, freeze: Freeze) -> None:
    freeze.files.append((path, False))
    lock = validated(path, documents.toml_of(path), PoetryLock)
    project = project_beside(path)
    locked_groups = (group for one in lock.package for group in one.groups or [one.category])
    all_groups: set[str] = {MAIN, *map(canonicalize_name, locked_groups)}
    all_groups |= project.groups if project else set()
    optional = project.optional_groups if project else set()
    extras, groups = freeze.chosen_parts(path, lock.extras, all_groups, all_groups - optional)
    groups.add(MAIN)
    if (python := lock.metadata.python_versions) != "*":
        freeze.conditions.append(Condition(_python_marker(path, python), f"{path} is for Python {python}"))

    if all(package.groups for package in lock.package):
        chosen = list(_in_groups(lock, groups))
    else:
        from tlslab.spec.requirements.poetry_graph import needed

        chosen = needed(path, lock, project, extras, groups)
        if not project:
            freeze.warnings.append(
                f"{path} is from Poetry 1, and needs its pyproject.toml to tell groups apart"
            )
    for package, marker in chosen:
        _add(path, lock, package, documents.for_parts(str(path), marker, extras), freeze)
    freeze.projects += [path.parent] if project and project.tool.poetry.package_mode else []
    pinned = frozenset(package.key for package, _ in chosen)
    add_indexes_of_lock(project, freeze, pinned)
    declared = project.declared("poetry") if project else ()
    freeze.add_lock(LockFile(path.name, "poetry", pinned, implies_setuptools=True, declared=declared))


def _python_marker(path: Path, versions: str) -> str:
    """Turn a range into a marker. One in standard syntax does without poetry-core, which loads slowly."""
    if versions[:1] in "<>!" and "|" not in versions and " " not in versions.replace(", ", ","):
        return documents.python_marker(path, versions)
    from tlslab.spec.requirements.poetry_syntax import python_marker

    return python_marker(path, versions)


def _in_groups(lock: PoetryLock, groups: set[str]) -> Iterator[tuple[PoetryPackage, str | None]]:
    for package in lock.package:
        own = package.markers
        wanting = [group for group in package.groups or () if canonicalize_name(group) in groups]
        if markers := [own if isinstance(own, str) else own.get(group, "") for group in wanting]:
            yield package, " or ".join(f"({one})" for one in dict.fromkeys(markers)) if all(markers) else None


def _add(path: Path, lock: PoetryLock, package: PoetryPackage, marker: str | None, freeze: Freeze) -> None:
    where, name, source = str(path), package.key, package.source
    hashes = lock.hashes_of(package)
    if source and source.type == "git":
        commit = source.resolved_reference or source.reference
        url = reference_to(documents.git_url_of(source.url, path.parent), commit, source.subdirectory)
        freeze.require(where, with_marker(f"{name} @ {url}", marker))
    elif source and source.type == "directory":
        freeze.add_folder(path, name, source.url, marker)
    elif source and source.type in ("url", "file"):
        url = documents.url_of(source.url, path.parent)
        freeze.require(where, with_marker(f"{name} @ {url}", marker), hashes)
    else:
        pin = f"{name}=={package.version}"
        freeze.require(where, with_marker(pin, marker), hashes, pin)
        if source and not documents.is_public(source.url) and documents.may_hold(marker):
            freeze.pin_to_index(name, documents.with_login(source.url, "POETRY_HTTP_BASIC", source.reference))
