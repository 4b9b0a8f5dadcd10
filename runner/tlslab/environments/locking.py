"""From a recipe to its lock: a committed one, one remembered in the cache, or a new one."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from tlslab.base.errors import UsageError
from tlslab.base.text import digest
from tlslab.base.threads import Once
from tlslab.environments import conda
from tlslab.environments.downloads import Downloads
from tlslab.environments.lock import File, Lock, read_lock, write_lock
from tlslab.environments.target import Target
from tlslab.spec.cell import Recipe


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
            base = self.lock(replace(recipe, install=(), remove=()))
            key = digest(base.id, recipe.install, recipe.remove, recipe.skip)
            return self._remembered(key, lambda: self._change(base, recipe))
        if folder := recipe.locks:
            if lock := self._committed(folder, lambda: committed_locks(folder)).get(recipe.request):
                return lock
            self._downloads.progress.say_once(
                f"{folder.parent.name} has no lock for these packages on Python {recipe.python}, so the "
                f"cache keeps one. To keep it with the stage: tlslab lock {folder.parent}"
            )
        return self._remembered(recipe.request, lambda: self.resolve(recipe))

    def resolve(self, recipe: Recipe) -> Lock:
        from tlslab.environments.selection import Selection

        with self._downloads.progress.step("resolving", f"for Python {recipe.python}"):
            interpreter = self.interpreter(recipe.python, recipe.openssl)
            selection = Selection(self._downloads, recipe, Target(interpreter.python))
            files = selection.of_requirements()
        return _with(interpreter, recipe.request, files, selection.builder(), selection.notes)

    def interpreter(self, python: str, openssl: str | None) -> Lock:
        def solve() -> Lock:
            return Lock(format=1, conda=conda.solve_interpreter(self._downloads, python, openssl))

        return self._remembered(digest(python, openssl), solve)

    def _change(self, base: Lock, recipe: Recipe) -> Lock:
        from tlslab.environments.selection import Selection

        selection = Selection(self._downloads, replace(recipe, as_of=None), Target(base.python))
        files = selection.of_changes(base.pypi)
        return _with(base, "", files, selection.builder(), selection.notes)

    def _remembered(self, key: str, make: Callable[[], Lock]) -> Lock:
        def recall() -> Lock:
            path = self._downloads.cache.folder("resolved") / f"{key[:32]}.toml"
            if not self._refresh:
                with contextlib.suppress(UsageError):  # missing or damaged
                    return read_lock(path)
            lock = make()
            write_lock(path, lock)
            return lock

        return self._locks(key, recall)


def _with(
    base: Lock, request: str, pypi: tuple[File, ...], builder: tuple[File, ...], notes: list[str]
) -> Lock:
    return Lock(format=1, request=request, conda=base.conda, pypi=pypi, builder=builder, notes=tuple(notes))
