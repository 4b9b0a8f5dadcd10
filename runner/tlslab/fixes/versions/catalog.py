"""What the search may ask of the package index and of conda-forge."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from packaging.version import Version

from tlslab.spec.release import Package, Release


class Catalog(Protocol):
    """Answers for one Python. A method raises LabError when its index does not answer."""

    def releases(self, name: str) -> Sequence[Release]:
        """Return the final releases that are not withdrawn and need no compiler, oldest first."""

    def package(self, name: str, version: Version) -> Package | None:
        """Return the release with its requirements and modules, or None if it has no file for this Python."""

    def installed(self, versions: Mapping[str, str]) -> Mapping[str, Package]:
        """Return `package` for each of a result's packages, by canonical name."""

    def contains(self, name: str, version: Version, files: str, patterns: Sequence[str]) -> bool:
        """Check for a file whose path matches `files`, and whose text matches every pattern."""

    def interpreters(self) -> Mapping[str, Sequence[str]]:
        """Map each release of Python, oldest first, to the newest OpenSSL of each series that it can have."""

    def installs_on(self, python: str, versions: Mapping[str, str]) -> bool:
        """Check that each of these releases should install on that other Python."""
