"""What the search may ask of the package index and of conda-forge."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from packaging.version import Version

from tlslab.spec.release import Package, Release


class Catalog(Protocol):
    """Answers for one Python. A method raises LabError when its index does not answer."""

    def releases(self, name: str) -> Sequence[Release]:
        """Final releases that are not withdrawn and should install without a compiler, oldest first."""

    def package(self, name: str, version: Version) -> Package | None:
        """The release with its requirements and modules, or None if it has no file for this Python."""

    def installed(self, versions: Mapping[str, str]) -> Mapping[str, Package]:
        """`package` for each of a result's packages, by canonical name."""

    def contains(self, name: str, version: Version, files: str, patterns: Sequence[str]) -> bool:
        """True if the release has a file whose path matches `files`, and whose text matches every pattern."""

    def interpreters(self) -> Mapping[str, Sequence[str]]:
        """Each release of Python, with the newest OpenSSL of each series that it can have. Oldest first."""

    def installs_on(self, python: str, versions: Mapping[str, str]) -> bool:
        """True if each of these releases should install on that other Python."""
