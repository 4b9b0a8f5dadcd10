"""pylock.toml, the standard lock, as pip, uv and PDM write it."""

import re
import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tlslab.base.errors import UsageError
from tlslab.spec.lock_file import LockFile
from tlslab.spec.repository import reference_to
from tlslab.spec.requirements import documents
from tlslab.spec.requirements.freeze import Condition, Freeze, release_at, with_marker
from tlslab.spec.requirements.index_order import add_indexes_of_lock
from tlslab.spec.requirements.project import project_beside
from tlslab.spec.requirements.uv_revisions import NO_HASH

if TYPE_CHECKING:
    from packaging.pylock import Package, Pylock

_UV_HEADER = re.compile(r"^# +(uv (export|pip compile)\b[^'\"\r\n]*)\r?$", re.MULTILINE)


def reads(path: Path) -> bool:
    return documents.looks_like(path, r"pylock(\..+)?\.toml", r"^lock-version *=", r"^created-by *=")


def read(path: Path, freeze: Freeze) -> None:
    freeze.files.append((path, False))
    lock = validated(path, documents.toml_of(path))
    defaults = lock.default_groups or ()
    offered = {*(lock.dependency_groups or ()), *defaults}
    extras, groups = freeze.chosen_parts(path, lock.extras or (), offered, defaults)
    groups |= {"default"} & set(defaults)  # PDM's name for the project's own dependencies
    pinned = add_packages(path, lock, freeze, extras, groups)
    freeze.sources = replace(freeze.sources, is_for_one_platform=True)
    lock_file = _lock_file(path, lock.created_by)
    if project := project_beside(path):
        add_indexes_of_lock(project, freeze, pinned)
        lock_file = replace(lock_file, declared=project.declared(lock_file.tool))
    freeze.add_lock(replace(lock_file, pinned=pinned))


def validated(path: Path, document: dict[str, Any]) -> "Pylock":
    from packaging.pylock import Pylock, PylockValidationError

    try:
        return Pylock.from_dict(document)
    except PylockValidationError as error:
        raise UsageError(f"{path} is not a valid lock: {error}") from None


def add_packages(
    path: Path, lock: "Pylock", freeze: Freeze, extras: set[str], groups: set[str]
) -> frozenset[str]:
    """Add what the lock installs with these parts, and return the names."""
    if python := lock.requires_python:
        for_python = documents.python_marker(path, str(python))
        freeze.conditions.append(Condition(for_python, f"{path} is for Python {python}"))
    if markers := [str(marker) for marker in lock.environments or ()]:
        either = " or ".join(f"({marker})" for marker in markers)
        freeze.conditions.append(Condition(either, f"{path} is only for {' or '.join(markers)}"))
    for package in lock.packages:
        marker = documents.for_parts(str(path), str(package.marker or ""), extras, groups)
        if vcs := package.vcs:
            url = vcs.url or documents.url_of(vcs.path or "", path.parent)
            url = (
                reference_to(url, vcs.commit_id, vcs.subdirectory)
                if vcs.type == "git"
                else f"{vcs.type}+{url}"
            )
            freeze.require(str(path), with_marker(f"{package.name} @ {url}", marker))
        elif package.directory:
            freeze.add_folder(path, package.name, package.directory.path, marker)
        else:
            _add_release(path, package, marker, freeze)
    return frozenset(package.name for package in lock.packages)


def _add_release(path: Path, package: "Package", marker: str | None, freeze: Freeze) -> None:
    where, name = str(path), package.name
    files = list(filter(None, (package.archive, package.sdist, *(package.wheels or ()))))
    urls = [documents.url_of(file.path or file.url or "", path.parent) for file in files]
    hashes = [f"{kind}:{value}" for file in files for kind, value in file.hashes.items() if value != NO_HASH]
    release = next(filter(None, map(release_at, urls)), None)
    version = package.version or (release and release[1])
    if package.archive or not version:
        freeze.require(where, with_marker(f"{name} @ {urls[0]}", marker), hashes)
    else:
        freeze.require(where, with_marker(f"{name}=={version}", marker), hashes, f"{name}=={version}")
        _add_private_source(package, urls, marker, freeze)


def _add_private_source(package: "Package", urls: list[str], marker: str | None, freeze: Freeze) -> None:
    if not documents.is_public(package.index or urls[0]) and documents.may_hold(marker):
        for url in urls:
            freeze.add_file(package.name, url)
        if package.index and package.index.startswith("http"):
            freeze.pin_to_index(package.name, package.index)


def _lock_file(path: Path, creator: str) -> LockFile:
    """Tell how the file is written again. uv puts its own command at the top."""
    if creator == "pdm":
        export = shlex.join(["pdm", "export", "-f", "pylock", "-o", path.name])
        return LockFile(path.name, "pdm", export=export)
    if creator != "uv":
        return LockFile(path.name, "pip", implies_setuptools=True)
    header = _UV_HEADER.search(documents.text_of(path))
    words = header[1].split() if header else ["uv", "export", "--format", "pylock.toml"]
    if not any(word.startswith(("-o", "--output-file")) for word in words):
        words += ["-o", path.name]
    return LockFile(path.name, "uv" if words[1] == "export" else "uv pip", export=shlex.join(words))
