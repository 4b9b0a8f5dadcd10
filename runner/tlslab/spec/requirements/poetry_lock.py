"""The tables of poetry.lock, in each form that Poetry has given them."""

from typing import Any

from packaging.utils import canonicalize_name
from pydantic import Field

from tlslab.spec.requirements.documents import ToolTable

# ruff: noqa: RUF012

MAIN = "main"


class _PoetryFile(ToolTable):
    hash: str


class _LockedSource(ToolTable):
    type: str = "legacy"
    url: str
    reference: str = ""
    resolved_reference: str = Field("", alias="resolved_reference")
    """A repository's commit. Before Poetry 1.1, `reference` had it."""
    subdirectory: str = ""


class PoetryPackage(ToolTable):
    name: str
    version: str
    python_versions: str = "*"
    groups: list[str] | None = None
    markers: str | dict[str, str] = ""
    files: list[_PoetryFile] = []
    source: _LockedSource | None = None
    # Before Poetry 2, only these told who needs a package.
    category: str = MAIN
    optional: bool = False
    dependencies: dict[str, str | dict[str, Any] | list[dict[str, Any]]] = {}
    extras: dict[str, list[str]] = {}
    # Before Poetry 1.1, a package told where it is needed, and those that require it often did not.
    marker: str = ""
    requirements: dict[str, str] = {}

    @property
    def key(self) -> str:
        return canonicalize_name(self.name)


class _PoetryMetadata(ToolTable):
    python_versions: str = "*"
    files: dict[str, list[_PoetryFile]] = {}
    hashes: dict[str, list[str]] = {}
    """In place of `files`, before Poetry 1."""


class PoetryLock(ToolTable):
    package: list[PoetryPackage] = []
    extras: dict[str, list[str]] = {}
    metadata: _PoetryMetadata

    def hashes_of(self, package: PoetryPackage) -> list[str]:
        older = (files for key, files in self.metadata.files.items() if canonicalize_name(key) == package.key)
        oldest = [f"sha256:{one}" for one in self.metadata.hashes.get(package.key, ()) if len(one) == 64]
        return [file.hash for file in package.files or next(older, [])] + oldest
