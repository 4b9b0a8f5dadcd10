"""From a recipe to its lock: a committed one, one remembered in the cache, or a new one."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tlslab.base.credentials import without_credentials
from tlslab.base.errors import UsageError
from tlslab.base.text import digest
from tlslab.base.threads import Once
from tlslab.environments import conda
from tlslab.environments.downloads import Downloads
from tlslab.environments.index_settings import fingerprint
from tlslab.environments.lock import Lock, read_lock, write_lock
from tlslab.environments.needs import need_of, pins_in
from tlslab.environments.unavailable import Unreachable
from tlslab.spec.cell import Indexes, Recipe
from tlslab.spec.pins import changed_pins


def committed_locks(folder: Path) -> dict[str, Lock]:
    return {lock.request: lock for lock in map(read_lock, sorted(folder.glob("*.toml")))}


class Locker:
    def __init__(self, downloads: Downloads, refresh: bool = False) -> None:
        """With `refresh`, what the cache remembers is resolved again."""
        self._downloads = downloads
        self._refresh = refresh
        self._locks: Once[Lock] = Once()
        self._committed: Once[dict[str, Lock]] = Once()

    def lock(self, recipe: Recipe) -> Lock:
        if recipe.install or recipe.remove:
            base = self.lock(recipe.but(install=(), remove=()))
            key = digest(base.id, recipe.request, recipe.install, recipe.remove, recipe.as_written)
            # An upgrade means today's newest release, so yesterday's answer serves only without an index.
            is_lasting = all(pins_in(need_of(Requirement(text))) for text in recipe.install)
            return self._remembered(key, recipe.indexes, lambda: self._change(base, recipe), is_lasting)
        if folder := recipe.locks:
            if lock := self._committed(folder, lambda: committed_locks(folder)).get(recipe.request):
                return lock
            self._downloads.progress.say_once(
                f"{folder.parent.name} has no lock for these packages on Python {recipe.python}, so the "
                f"cache keeps one. To keep it with the stage: tlslab lock {folder.parent}"
            )
        key = digest(recipe.request, recipe.as_written, bool(recipe.locks), *_demands(recipe))
        return self._remembered(key, recipe.indexes, lambda: self.resolve(recipe))

    def pins(self, recipe: Recipe) -> dict[str, str]:
        """The version of each package as it is locked, by canonical name."""
        return {canonicalize_name(name): version for name, version in self.lock(recipe).packages.items()}

    def changed_pins(self, before: Recipe, after: Recipe) -> dict[str, str | None]:
        """Each pin that differs between the two locks. A package that is gone has None."""
        return changed_pins(self.pins(before), self.pins(after))

    def resolve(self, recipe: Recipe) -> Lock:
        from tlslab.environments.selection import Selection

        with self._downloads.progress.step("resolving", f"for Python {recipe.python}"):
            interpreter = self.interpreter(recipe.python, recipe.openssl)
            return Selection(self._downloads, recipe, interpreter).of_requirements()

    def interpreter(self, python: str, openssl: str | None) -> Lock:
        def solve() -> Lock:
            return Lock(format=1, conda=conda.solve_interpreter(self._downloads, python, openssl))

        return self._remembered(digest(python, openssl), None, solve)

    def _change(self, base: Lock, recipe: Recipe) -> Lock:
        from tlslab.environments.selection import Selection

        return Selection(self._downloads, recipe, base).of_changes()

    def _remembered(
        self, key: str, indexes: Indexes | None, make: Callable[[], Lock], is_lasting: bool = True
    ) -> Lock:
        """The lock that the cache has for the key from the same index, or else a new one."""
        folder = self._downloads.cache.folder("resolved")
        if indexes and self._downloads.cache.is_for_strangers:  # another resolver chooses for them
            key = digest(key, "untrusted")

        def recall() -> Lock:
            path = folder / f"{key[:32]}{f'-{fingerprint(indexes)}' if indexes else ''}.toml"
            if is_lasting and not self._refresh and (lock := _read(self._downloads.cache.use(path))):
                return lock
            try:
                lock = make()
            except Unreachable:
                earlier = filter(None, map(_read, [path, *sorted(folder.glob(f"{key[:32]}-*.toml"))]))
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
    """What else a remembered lock must have met, even one that serves because the index does not answer."""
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
