"""Format 1 of a lock: every file of an environment by name and SHA-256, and no index's URL."""

import json
from collections.abc import Collection
from datetime import date
from pathlib import Path
from typing import Annotated, Literal, Self

from packaging.utils import canonicalize_name
from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from tlslab.base.files import read_toml, write_whole
from tlslab.base.text import digest
from tlslab.spec.own_project import OwnProject
from tlslab.spec.repository import Repository

Word = Annotated[str, Field(pattern=r"^\w[\w.+!-]*$")]
CONFLICT = "conflict: "
"""Begins each note on a pin that another package declares it cannot work with."""
FOLDER = "folder"
"""In place of a file's name, for a package that is built from a checkout or from the user's project."""


def identity_of(repository: Repository) -> str:
    """Return what stands for a file's hash. The commit is itself a hash of the content."""
    return digest(str(repository))


class File(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    name: Word
    version: Word
    file: Word
    sha256: Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
    built_as_of: str = ""
    """For an sdist, the day that its build requirements come from. With none, the release's own."""
    built_by: Word | Literal[""] = ""
    """The version of its setuptools, among the lock's `builder`."""
    built_beside: Annotated[str, Field(pattern=r"^([\w.-]+==[\w.+!-]+( |$))*$")] = ""
    """The pins of what it loads. Its build gets these very releases if it asks for them."""
    git: str = ""
    """`git+URL@COMMIT`, for a package from a repository. It holds no log-in."""
    committed: str = ""
    """That commit's day."""

    @model_validator(mode="after")
    def _is_of_its_commit(self) -> Self:
        if (repository := self.repository) and not (
            self.is_folder and repository.is_pinned and self.sha256 == identity_of(repository)
        ):
            raise ValueError(f"the entry of {self.name} does not match its commit; run `tlslab lock`")
        return self

    @field_validator("built_as_of", "committed")
    @classmethod
    def _is_a_day(cls, text: str) -> str:
        return text and date.fromisoformat(text).isoformat()

    @property
    def key(self) -> str:
        return canonicalize_name(self.name)

    @property
    def is_wheel(self) -> bool:
        return self.file.endswith(".whl")

    @property
    def is_folder(self) -> bool:
        return self.file == FOLDER

    @property
    def repository(self) -> Repository | None:
        return Repository.parse(self.git) if self.git else None

    @property
    def pin(self) -> str:
        return f"{self.name} @ {self.git}" if self.git else f"{self.name}=={self.version}"

    @property
    def label(self) -> str:
        """What to call it while it is built."""
        if repository := self.repository:
            return f"{self.name} at {repository.revision[:12]}"
        return f"a copy of {self.name}" if self.is_folder else self.pin


class CondaFile(File):
    build: Word
    subdir: Word


class Lock(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    format: Literal[1]
    request: str = ""
    """`Recipe.request` of the recipe that this lock answers."""
    notes: tuple[str, ...] = ()
    conda: tuple[CondaFile, ...]
    pypi: tuple[File, ...] = ()
    builder: tuple[File, ...] = ()
    """Each setuptools that builds an sdist. None of them is installed."""
    implied: tuple[str, ...] = ()
    """Those of `pypi` that nothing asked for, and that `pip freeze` would not list."""
    projects: tuple[OwnProject, ...] = ()
    """The recipe's, which are added for a build. A lock's file has none."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if not self.builder and not all(file.is_wheel for file in self.pypi):
            raise ValueError("it has an sdist but no `builder`; run `tlslab lock`")
        return self

    @property
    def id(self) -> str:
        files = _hash_of(*self.conda, *self.pypi, *self.builder)
        return "sha256:" + (digest(files, list(map(dict, self.projects))) if self.projects else files)

    @property
    def is_trial(self) -> bool:
        """True for a changed environment, of which a search makes many and keeps none."""
        return not self.request

    @property
    def interpreter_key(self) -> str:
        return _hash_of(*self.conda)[:16]

    def builder_of(self, sdist: File) -> File:
        return next((file for file in self.builder if file.version == sdist.built_by), self.builder[0])

    def conda_version(self, name: str) -> str:
        return next((file.version for file in self.conda if file.name == name), "")

    @property
    def python(self) -> str:
        return self.conda_version("python")

    @property
    def minor(self) -> str:
        return ".".join(self.python.split(".")[:2])

    @property
    def packages(self) -> dict[str, str]:
        files = sorted(self.pypi, key=lambda file: file.key)
        return {file.name: file.version for file in files if file.key not in self.implied}

    @property
    def conflicts(self) -> tuple[str, ...]:
        return tuple(note for note in self.notes if note.startswith(CONFLICT))

    def notes_for(self, modules: Collection[str]) -> list[str]:
        """Return the notes for a run that imported these. An implied setuptools matters only if used."""
        implied = [file.pin for file in self.pypi if file.key in self.implied]
        is_used = "setuptools" in modules or "pkg_resources" in modules
        return [note for note in self.notes if is_used or not note.startswith(tuple(implied))]

    def __str__(self) -> str:
        return f"Python {self.python} with OpenSSL {self.conda_version('openssl')}"


def _hash_of(*files: File) -> str:
    return digest(*sorted((file.key, file.version, file.file, file.sha256) for file in files))


def read_lock(path: Path) -> Lock:
    return read_toml(path, Lock)


def write_lock(path: Path, lock: Lock) -> None:
    """Write one file a line, so that a diff shows which changed."""
    lines = ["# Written by `tlslab lock`.", "format = 1", f"request = {json.dumps(lock.request)}"]
    if lock.notes:
        lines += ["notes = [", *(f"  {json.dumps(note)}," for note in lock.notes), "]"]
    if lock.implied:
        lines.append(f"implied = {json.dumps(lock.implied)}")
    for section in ("conda", "pypi", "builder"):
        lines.append(f"{section} = [")
        for file in sorted(getattr(lock, section), key=lambda file: file.key):
            keys = sorted((key for key, value in file if value), key=lambda key: key in ("file", "sha256"))
            pairs = (f"{key} = {json.dumps(getattr(file, key), ensure_ascii=False)}" for key in keys)
            lines.append("  { " + ", ".join(pairs) + " },")
        lines.append("]")
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, "\n".join(lines) + "\n")
