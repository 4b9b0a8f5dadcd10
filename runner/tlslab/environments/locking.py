"""Finds a recipe's lock: a committed one, one remembered in the cache, or a new one."""

import contextlib
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tlslab.base.errors import LabError, UsageError
from tlslab.base.masking.credentials import without_credentials
from tlslab.base.text import digest
from tlslab.base.threads import Once
from tlslab.environments import conda, packages
from tlslab.environments.dependencies import dependency_of, pins_in
from tlslab.environments.downloads import Downloads
from tlslab.environments.index_settings import fingerprint
from tlslab.environments.lock_format import File, Lock, read_lock, write_lock
from tlslab.environments.unavailable import Unbuildable, Unreachable
from tlslab.spec.cell import Indexes, Recipe
from tlslab.spec.pins import changed_pins, with_commits
from tlslab.spec.repository import Repository

if TYPE_CHECKING:  # a warm run does without this import
    from tlslab.environments.source_folders import Build, SourceFolders

T = TypeVar("T")

_RULES = 2
"""Counts the changes to how packages are chosen, after which remembered locks no longer serve."""
_MOST_CHOICES = 4


def committed_locks(folder: Path) -> dict[str, Lock]:
    return {lock.request: lock for lock in map(read_lock, sorted(folder.glob("*.toml")))}


def _no_build(lock: Lock, indexes: Indexes) -> None:
    raise LabError("there is no backend to build a package from its source")


class Locker:
    def __init__(self, downloads: Downloads, refresh: bool = False, build: "Build" = _no_build) -> None:
        """Make a locker. With `refresh`, it resolves again what the cache remembers.

        `build` builds a lock. Nothing else tells what a package from git is, and what it requires.
        """
        self._build = build
        self._downloads = downloads
        self._refresh = refresh
        self._locks: Once[Lock] = Once()
        self._committed: Once[dict[str, Lock]] = Once()
        self._replaced: dict[Recipe, Lock] = {}

    def lock(self, recipe: Recipe) -> Lock:
        if lock := self._replaced.get(recipe) or self._of_stage(recipe):
            return lock
        # An upgrade means today's newest release, so yesterday's answer serves only without an index.
        is_lasting = all(pins_in(dependency_of(Requirement(text))) for text in recipe.install)
        return self.remembered(self._key(recipe), recipe.indexes, lambda: self.resolve(recipe), is_lasting)

    def built(self, recipe: Recipe, build: Callable[[Lock], T]) -> T:
        """Build the recipe's lock. If an sdist that the lab chose does not build, choose another release.

        From then on the recipe's lock is the one that built.
        """
        lock = self.lock(recipe)
        failed: list[File] = []
        problems: dict[str, str] = {}
        for _ in range(_MOST_CHOICES):
            if any(file.git for file in lock.pypi):
                self._fetch_unbuilt(lock, recipe.indexes)
            try:
                result = build(lock.model_copy(update={"projects": recipe.projects}))
            except Unbuildable as error:
                fixed = self._fixed(recipe)
                if of_fixed := {name: why for name, why in error.problems.items() if name in fixed}:
                    raise Unbuildable(of_fixed) from None
                problems = {name: problems.get(name, why) for name, why in error.problems.items()}
                failed += [file for file in lock.pypi if file.key in problems]
                if not (other := self._without(recipe, failed)):
                    break
                lock = other
            else:
                if failed:
                    self._replaced[recipe] = lock
                    write_lock(self._path(self._key(recipe), recipe.indexes), lock)
                return result
        raise Unbuildable(problems)

    def _fetch_unbuilt(self, lock: Lock, indexes: Indexes) -> None:
        """Fetch the lock's commits ahead of all else, so that no build is in vain."""
        commits = [file for file in packages.unbuilt(self._downloads, lock) if file.git]
        self._downloads.locked(commits, indexes)

    def pinned(self, name: str, repository: Repository, indexes: Indexes) -> Repository:
        """Return the repository at a commit that has been fetched, or raise `Unavailable`."""
        return self._downloads.checkouts.pinned(name, repository, indexes, self._refresh)

    def source_folders(self, recipe: Recipe, base: Lock | None = None) -> "SourceFolders":
        from tlslab.environments.source_folders import SourceFolders

        base = base or self.interpreter(recipe.python, recipe.openssl)
        return SourceFolders(self._downloads, recipe.indexes, base, self._build, self._refresh)

    def _fixed(self, recipe: Recipe) -> set[str]:
        """Return the packages whose releases are not the lab's to choose."""
        given = self._base_of(recipe) or self._of_stage(recipe)
        texts = (*recipe.requirements, *recipe.constraints, *recipe.install)
        names = {dep.name for dep in map(dependency_of, map(Requirement, texts)) if pins_in(dep)}
        names |= {file.key for file in self.lock(recipe).pypi if file.git}
        if given:
            names |= {file.key for file in set(given.pypi) & set(self.lock(recipe).pypi)}
        return names

    def _without(self, recipe: Recipe, failed: Collection[File]) -> Lock | None:
        try:
            lock = self.resolve(recipe, failed)
        except LabError:
            return None
        return None if {file.sha256 for file in failed} & {file.sha256 for file in lock.pypi} else lock

    def _base_of(self, recipe: Recipe) -> Lock | None:
        """Return the lock that the recipe changes, if it changes one."""
        return self.lock(recipe.but(install=(), remove=())) if recipe.install or recipe.remove else None

    def _of_stage(self, recipe: Recipe) -> Lock | None:
        if not (folder := recipe.locks) or recipe.install or recipe.remove:
            return None
        lock = self._committed(folder, lambda: committed_locks(folder)).get(recipe.request)
        if not lock:
            self._downloads.progress.say_once(
                f"{folder.parent.name} has no lock for these packages on Python {recipe.python}, so the "
                f"cache keeps one. To keep it with the stage: tlslab lock {folder.parent}"
            )
        return lock

    def _key(self, recipe: Recipe) -> str:
        if base := self._base_of(recipe):
            return digest(_RULES, base.id, recipe.request, recipe.install, recipe.remove, recipe.as_written)
        return digest(_RULES, recipe.request, recipe.as_written, bool(recipe.locks), *_demands(recipe))

    def pins(self, recipe: Recipe) -> dict[str, str]:
        """Return each package's version, or its commit."""
        lock = self.lock(recipe)
        pins = with_commits(lock.packages, (file.pin for file in lock.pypi if file.git))
        return {canonicalize_name(name): pin for name, pin in pins.items()}

    def changed_pins(self, before: Recipe, after: Recipe) -> dict[str, str | None]:
        return changed_pins(self.pins(before), self.pins(after))

    def resolve(self, recipe: Recipe, failed: Collection[File] = ()) -> Lock:
        from tlslab.environments import loaded_libraries
        from tlslab.environments.selection import Selection

        if base := self._base_of(recipe):
            lock = Selection(self.source_folders(recipe, base), recipe, failed).of_changes()
        else:
            with self._downloads.progress.step("resolving", f"for Python {recipe.python}"):
                lock = Selection(self.source_folders(recipe), recipe, failed).of_requirements()
        return loaded_libraries.added_to(lock, self._downloads)

    def interpreter(self, python: str, openssl: str | None) -> Lock:
        def solve() -> Lock:
            return Lock(format=1, conda=conda.solve_interpreter(self._downloads, python, openssl))

        return self.remembered(digest(python, openssl), None, solve)

    def _path(self, key: str, indexes: Indexes | None) -> Path:
        if indexes and self._downloads.cache.is_for_strangers:  # another resolver chooses for them
            key = digest(key, "untrusted")
        name = f"{key[:32]}{f'-{fingerprint(indexes)}' if indexes else ''}.toml"
        return self._downloads.cache.folder("resolved") / name

    def remembered(
        self, key: str, indexes: Indexes | None, make: Callable[[], Lock], is_lasting: bool = True
    ) -> Lock:
        """Return the lock that the cache has for the key from the same index, or else a new one."""

        def recall() -> Lock:
            path = self._path(key, indexes)
            if is_lasting and not self._refresh and (lock := _read(self._downloads.cache.use(path))):
                return lock
            try:
                lock = make()
            except Unreachable:
                of_other_indexes = sorted(path.parent.glob(f"{path.name[:32]}-*.toml"))
                earlier = filter(None, map(_read, [path, *of_other_indexes]))
                if self._refresh or not (lock := next(earlier, None)):
                    raise
                self._downloads.progress.say_once(
                    "warning: the package index does not answer, so packages are as an earlier run chose them"
                )
                return lock
            write_lock(path, lock)
            return lock

        return self._locks((key, indexes), recall)


def _demands(recipe: Recipe) -> Iterator[object]:
    """Yield what else a remembered lock must meet, even one that serves while the index is down."""
    indexes = recipe.indexes
    if indexes.hashes or indexes.formats or indexes.own_files:
        files = [without_credentials(url) for _, url in indexes.own_files]
        yield sorted(indexes.hashes), indexes.is_for_one_platform, indexes.formats, files
    if lock_file := recipe.lock_file:
        yield lock_file.name, sorted(lock_file.pinned), lock_file.implies_setuptools


def _read(path: Path) -> Lock | None:
    with contextlib.suppress(UsageError):  # missing or damaged
        return read_lock(path)
    return None
