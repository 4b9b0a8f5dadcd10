"""Learns a package's name, version and requirements by building it, where its source is a folder.

That is a commit of a repository, or a project of the user's. The build runs where every build does.
"""

import contextlib
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from packaging.version import InvalidVersion, Version
from pydantic import TypeAdapter, ValidationError

from tlslab.base.cache import remove_tree
from tlslab.base.files import write_whole
from tlslab.base.text import digest
from tlslab.environments import metadata, packages
from tlslab.environments.downloads import Downloads
from tlslab.environments.lock_format import FOLDER, File, Lock, identity_of
from tlslab.environments.releases import Releases
from tlslab.environments.sdists.build_tools import built_on
from tlslab.environments.target import Target
from tlslab.environments.unavailable import Unbuildable
from tlslab.spec.own_project import NO_VERSION, ProjectFacts
from tlslab.spec.release import python_date
from tlslab.spec.repository import Repository
from tlslab.spec.sources import Indexes

Build = Callable[[Lock, Indexes], object]
_NAMELESS = ("", "UNKNOWN")


@dataclass(frozen=True)
class SourceFolders:
    downloads: Downloads
    indexes: Indexes
    base: Lock
    """It has the interpreter to build with."""
    build: Build
    refresh: bool

    def of_commit(
        self, name: str, repository: Repository, beside: Collection[File], day: date | None
    ) -> tuple[File, File]:
        """Return the lock's entry for a repository's package, and the setuptools that built it."""
        checkouts = self.downloads.checkouts
        repository = checkouts.pinned(name, repository, self.indexes, self.refresh)
        committed = checkouts.day(name, repository, self.indexes)
        file = File(
            name=name,
            version=NO_VERSION,
            file=FOLDER,
            sha256=identity_of(repository),
            git=str(repository),
            committed=str(committed),
        )
        day = max(day or committed, committed, python_date(self.base.python))
        file, setuptools, facts = self._built(file, beside, day)
        named = {"name": name if facts.name in _NAMELESS else facts.name, "version": facts.version}
        try:
            return File(**dict(file) | named), setuptools
        except ValidationError:
            raise Unbuildable({file.key: f"its build names it {facts.name!r}, which is no name"}) from None

    def of_project(self, name: str, folder: Path, day: date | None) -> ProjectFacts:
        """Build a copy of the user's project. The answer is kept until one of its files changes."""
        from tlslab.environments.git.own_copy import OwnCopy

        cache, adapter = self.downloads.cache, TypeAdapter(ProjectFacts)
        copy = OwnCopy(folder, cache.cancellation)
        key = digest(copy.fingerprint, self.base.minor, day)
        path = cache.use(cache.folder("resolved") / f"{key[:32]}.project")
        with contextlib.suppress(OSError, ValidationError):
            return adapter.validate_json(path.read_bytes())
        top = cache.scratch()
        copy.write(top)
        self.downloads.own_copies[key] = top, copy.subdirectory
        *built, facts = self._built(File(name=name, version=NO_VERSION, file=FOLDER, sha256=key), (), day)
        modules = metadata.members(self.wheel_of(*built), re.compile(r"^\w+(/\w+)+\.py$"))
        generated = ((name, code.decode(errors="replace")) for name, code in modules if not copy.has(name))
        facts = facts._replace(generated=tuple(generated))
        remove_tree(top)
        write_whole(path, adapter.dump_json(facts))
        return facts

    def _built(
        self, file: File, beside: Collection[File], day: date | None
    ) -> tuple[File, File, ProjectFacts]:
        releases = Releases(self.downloads, self.indexes, Target(self.base.python))
        file, setuptools = built_on(releases, file, beside, day)
        facts = metadata.facts_of(self.wheel_of(file, setuptools))
        try:
            return file, setuptools, facts._replace(version=str(Version(facts.version)))
        except InvalidVersion:
            why = f"its build gives it the version {facts.version!r}, which today's packaging rules reject"
            raise Unbuildable({file.key: why}) from None

    def wheel_of(self, file: File, setuptools: File) -> Path:
        """Return a folder's wheel, from the cache if it is there."""
        alone = Lock(format=1, conda=self.base.conda, pypi=(file,), builder=(setuptools,))
        self.build(alone, self.indexes)
        return packages.wheel_of(self.downloads, alone, file)
