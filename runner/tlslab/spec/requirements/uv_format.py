"""uv.lock. uv itself exports it, offline, and from a copy, so that it builds and changes nothing."""

import os
import subprocess
import tempfile
import tomllib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name
from pydantic import Field

from tlslab.base.errors import UsageError
from tlslab.base.files import validated
from tlslab.base.text import last_lines
from tlslab.spec.lock_file import Declared, LockFile
from tlslab.spec.requirements import documents, pylock_format
from tlslab.spec.requirements.freeze import Freeze
from tlslab.spec.requirements.index_order import add_indexes_of_lock
from tlslab.spec.requirements.project import PyProject, member_named, project_beside
from tlslab.spec.requirements.uv_revisions import modernized

# ruff: noqa: RUF012


class _UvMetadata(documents.ToolTable):
    provides_extras: list[str] = []
    requires_dev: dict[str, Any] = {}


class _UvPackage(documents.ToolTable):
    name: str
    source: dict[str, Any]
    dependencies: list[Any] = []
    metadata: _UvMetadata = Field(default_factory=_UvMetadata)

    @property
    def folder(self) -> str | None:
        place = self.source.get("editable", self.source.get("virtual"))
        return None if place is None else os.path.normpath(str(place))


class _Manifest(documents.ToolTable):
    members: list[str] = []
    dependency_groups: dict[str, Any] = {}


class _UvLock(documents.ToolTable):
    version: int
    package: list[_UvPackage]
    manifest: _Manifest = Field(default_factory=_Manifest)

    @property
    def root(self) -> _UvPackage | None:
        return next((one for one in self.package if one.folder == "."), None)

    @property
    def members(self) -> dict[str, _UvPackage]:
        """The workspace's members. A lock lists them only where there is more than the root."""
        local = {one.name: one for one in self.package if one.folder}
        names = self.manifest.members or ([self.root.name] if self.root else local)
        return {name: local[name] for name in names if name in local}


def reads(path: Path) -> bool:
    return documents.looks_like(path, r"uv\.lock", r"^version = \d+\r?$", r"^requires-python = ")


def read(path: Path, freeze: Freeze) -> None:
    read_for(project_beside(path), path, freeze)


def read_for(project: PyProject | None, path: Path, freeze: Freeze) -> None:
    freeze.files.append((path, False))
    document, lock = _load(path)
    files = dict(_projects(path, lock, project))
    _add_default_groups(document, lock, project, files)
    chosen = _chosen_members(path, lock, freeze)
    exported = _exported(path, document, _options(path, lock, chosen, freeze))
    others = [name for name, one in lock.members.items() if one is not lock.root]
    if others and chosen == [lock.root] and not freeze.parts.package and not chosen[0].dependencies:
        if all(package["name"] == chosen[0].name for package in exported):
            chosen = list(lock.members.values())
            exported = _exported(path, document, _options(path, lock, chosen, freeze))
            freeze.notes.append(f"the root of {path} needs nothing, so every member is installed")
        else:
            freeze.notes.append(
                f"as in `uv sync`, only the groups and extras of the root of {path} are installed. "
                f"--package takes a member: {', '.join(others[:20])}"
            )

    own = {one.name for one in chosen}
    freeze.projects += [path.parent / one.source["editable"] for one in chosen if "editable" in one.source]
    pylock = {"lock-version": "1.0", "created-by": "uv", "requires-python": document.get("requires-python")}
    pylock["packages"] = [package for package in exported if package["name"] not in own]
    pinned = pylock_format.add_packages(path, pylock_format.validated(path, pylock), freeze, set(), set())
    add_indexes_of_lock(project, freeze, pinned)
    freeze.add_lock(replace(_lock_file(path, lock, chosen, project, files), pinned=pinned))


def _load(path: Path) -> tuple[dict[str, Any], _UvLock]:
    try:
        document = modernized(documents.toml_of(path))
    except (AttributeError, LookupError, TypeError):
        raise UsageError(f"{path} is not a lock as uv writes it. Run `uv lock` to write it again.") from None
    return document, validated(path, document, _UvLock)


def _projects(path: Path, lock: _UvLock, root: PyProject | None) -> Iterator[tuple[str, PyProject]]:
    """Yield each member whose pyproject.toml is there."""
    for name, member in lock.members.items():
        folder = path.parent / str(member.folder)
        project = root if member is lock.root else project_beside(folder / path.name)
        if project and project.name == name:
            yield name, project


def _add_default_groups(
    document: dict[str, Any], lock: _UvLock, root: PyProject | None, files: dict[str, PyProject]
) -> None:
    """Write the default groups into a lock that is too old to state them."""
    members = [one for one in document["package"] if one["name"] in files]
    tables = [(one, files[one["name"]], lock.members[one["name"]].metadata.requires_dev) for one in members]
    if root and not lock.root:
        has = {group for one in lock.members.values() for group in one.metadata.requires_dev}
        groups_of_all = lock.manifest.dependency_groups | dict.fromkeys(has)
        tables.append((document.setdefault("manifest", {}), root, groups_of_all))
    for table, project, locked in tables:
        if "default_groups" in project.tool.uv.model_fields_set:
            groups = project.tool.uv.default_groups
            known = groups if groups == "all" else [g for g in map(canonicalize_name, groups) if g in locked]
            table.setdefault("default-groups", known)


def _chosen_members(path: Path, lock: _UvLock, freeze: Freeze) -> list[_UvPackage]:
    """Return those that `uv sync` installs in the working folder, or the one that --package names."""
    members = lock.members
    if name := freeze.parts.package:
        freeze.has_members = True
        return [members[member_named(name, path, members)]]
    folders = {(path.parent / str(one.folder)).resolve(): one for one in members.values()}
    here = next((folders[f] for f in (Path.cwd(), *Path.cwd().parents) if f in folders), lock.root)
    if here and here is not lock.root:
        freeze.notes.append(f"as in `uv sync`, the member of this folder is installed: {here.name}")
    return [here] if here else list(members.values())


def _options(path: Path, lock: _UvLock, chosen: Sequence[_UvPackage], freeze: Freeze) -> list[str]:
    """Return the options of `uv export` for these members, with the parts that are asked for."""
    all_extras = {extra for one in chosen for extra in one.metadata.provides_extras}
    all_groups = {group for one in (*chosen, lock.root) if one for group in one.metadata.requires_dev}
    all_groups |= lock.manifest.dependency_groups.keys()
    extras, groups = freeze.chosen_parts(path, all_extras, all_groups, ())
    options = [f"--extra={name}" for name in sorted(extras)] + [f"--group={name}" for name in sorted(groups)]
    options += [] if freeze.parts.has_default_groups else ["--no-default-groups"]
    if len(chosen) == len(lock.members) > 0 and not freeze.parts.package:
        return [*options, "--all-packages"]
    return [*options, *(f"--package={one.name}" for one in chosen if one is not lock.root)]


def _exported(path: Path, document: dict[str, Any], options: list[str]) -> list[dict[str, Any]]:
    """Return the packages as pylock.toml has them."""
    import tomli_w
    import uv

    command = [uv.find_uv_bin(), "export", "--format=pylock.toml", "--frozen", "--offline", "--no-config"]
    command += ["--preview-features=frozen-lockfile", "--no-cache", "--color=never", *options]
    variables = {name: value for name, value in os.environ.items() if not name.startswith("UV_")}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "uv.lock").write_text(tomli_w.dumps(document), encoding="utf-8")
        done = subprocess.run(
            command,
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
        )
    if done.returncode:
        said = last_lines(done.stderr, 8)[:1000].replace(f"{folder}/", "")
        raise UsageError(f"uv cannot export {path}:\n{said}")
    return list(tomllib.loads(done.stdout).get("packages", ()))


def _lock_file(
    path: Path,
    lock: _UvLock,
    chosen: Sequence[_UvPackage],
    root: PyProject | None,
    files: dict[str, PyProject],
) -> LockFile:
    """Tell `uv add` where each package is declared. A new one goes to the first member that has any."""

    def option(member: _UvPackage) -> tuple[str, ...]:
        return () if member is lock.root else ("--package", member.name)

    declared = list(root.declared("uv")) if root and not lock.root else []
    for name, project in files.items():
        place = option(lock.members[name])
        declared += [Declared(one.requirement, (*place, *one.place)) for one in project.declared("uv")]
    first = max(chosen, key=lambda one: bool(one.dependencies), default=None)
    return LockFile(path.name, "uv", declared=tuple(declared), place=option(first) if first else ())
