"""Answers the search's questions from the package index and conda-forge."""

import re
from collections.abc import Mapping, Sequence
from datetime import date
from functools import partial
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from tlslab.base.threads import parallel_map
from tlslab.environments import conda, packages
from tlslab.environments.archive_contents import Modules, hooks_of
from tlslab.environments.downloads import AT_ONCE, Downloads
from tlslab.environments.lock_format import Lock
from tlslab.environments.metadata import members
from tlslab.environments.releases import Releases
from tlslab.environments.target import Target
from tlslab.spec.cell import Recipe
from tlslab.spec.release import Hooks, Listing, Package, Vulnerability


class IndexCatalog(Releases):
    """The catalog for one locked environment. It asks nothing until it is asked."""

    def __init__(self, downloads: Downloads, recipe: Recipe, lock: Lock) -> None:
        wheel_of = partial(packages.wheel_of, downloads, lock)
        super().__init__(downloads, recipe.indexes, Target(lock.python), lock.pypi, wheel_of)
        self._lock = lock

    def installed(self, versions: Mapping[str, str]) -> dict[str, Package]:
        """Describe those of the packages that the lock has, and those that it implies."""
        names = {*map(canonicalize_name, versions), *self._lock.implied}
        files = [file for file in self._lock.pypi if file.key in names]
        found = parallel_map(lambda file: self.package(file.key, Version(file.version)), files, AT_ONCE)
        return {package.name: package for package in found if package}

    def locked(self) -> dict[str, Package]:
        """Describe every package of the lock, without its date. So the index need not be asked."""
        return {package.name: package for package in parallel_map(self.described, self._lock.pypi, AT_ONCE)}

    def _archive(self, name: str, version: Version) -> Path | None:
        file = self.file(name, version)
        return self.archive_of(file) if file else None

    def contains(self, name: str, version: Version, files: str, patterns: Sequence[str]) -> bool:
        archive = self._archive(name, version)
        found = members(archive, re.compile(files)) if archive else ()
        return any(all(re.search(pattern.encode(), text) for pattern in patterns) for _, text in found)

    def defines(self, name: str, version: Version, dotted: Sequence[str]) -> dict[str, bool | None]:
        """Say whether the release has each module, or name in a module. None is unknown."""
        modules = Modules(archive) if (archive := self._archive(name, version)) else None
        return {one: modules.has(one) if modules else None for one in dotted}

    def hooks(self, name: str, version: Version) -> Hooks:
        return hooks_of(archive) if (archive := self._archive(name, version)) else Hooks()

    def history(self, name: str) -> list[Listing]:
        return [] if self.is_from_git(name) else self.index.history(name)

    def vulnerabilities(self, name: str, version: Version) -> list[Vulnerability]:
        file = self.file(name, version)
        return self.index.vulnerabilities(name, version, file.sha256) if file and not file.git else []

    def interpreters(self) -> dict[str, list[str]]:
        return conda.pairs(self._downloads)

    def installs_on(self, python: str, versions: Mapping[str, str]) -> bool:
        target = Target(python)
        sdists = {file.key for file in self._lock.pypi if not file.is_wheel}
        return all(
            (dist := self.index.best(name, Version(version), target))
            and (dist.tags or canonicalize_name(name) in sdists)
            for name, version in versions.items()
            if not self.is_from_git(name)
        )

    def released(self, name: str, version: str) -> date | None:
        """Return when the last file of the release came out, if the index says so."""
        dists = self.index.listed_files(name, Version(version))
        return max((dist.day for dist in dists if dist.day), default=None)

    def hashes(self, name: str, version: str) -> list[str]:
        """Return the hash of every file of the release, as a requirements file has them."""
        dists = self.index.by_version(name).get(Version(version), ())
        known = {dist.sha256 for dist in dists if dist.sha256}
        if file := self.file(canonicalize_name(name), Version(version)):
            known.add(file.sha256)
        return [f"sha256:{value}" for value in sorted(known)]
