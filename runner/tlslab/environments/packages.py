"""Packages, each installed and compiled once for a series of Python, into a tree of its own.

An environment is an interpreter and a list of these trees, so one that differs in a single
package costs that package alone.
"""

import contextlib
import json
import shutil
from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tlslab.base.cache import remove_tree
from tlslab.base.data import IMAGES
from tlslab.base.text import digest, plural
from tlslab.base.threads import Once
from tlslab.environments import editable, trees
from tlslab.environments.downloads import Downloads
from tlslab.environments.lock_format import File, Lock
from tlslab.environments.sdists import compilers
from tlslab.environments.sdists.build_place import BuildPlace
from tlslab.environments.unavailable import Unbuildable
from tlslab.spec.cell import Indexes

if TYPE_CHECKING:  # a warm run builds nothing, and so does without this import
    from tlslab.environments.sdists.wheel_build import SourceBuild


_WHEEL = "built.whl"


class _TreePaths(NamedTuple):
    """Where a file's tree is kept, by what went into it."""

    plain: Path
    compiled: Path
    linked: Path
    """It loads libraries of this very interpreter, such as its OpenSSL, or ones chosen to suit those."""


def site_packages(lock: Lock) -> str:
    return f"lib/python{lock.minor}/site-packages"


def _tree_paths(downloads: Downloads, lock: Lock, file: File, is_dated: bool = False) -> _TreePaths:
    """Name a file's trees. `is_dated` is for a build with more tools, which other freezes cannot share."""
    # A stranger's setup.py can alter any tree that is built beside it, so trusted runs share none of those.
    origin = ["untrusted"] if downloads.cache.is_for_strangers else []

    # Only its build tells a folder's name and version.
    release = f"{file.file}-{file.sha256[:12]}" if file.is_folder else f"{file.key}-{file.version}"

    def place(*more: object) -> Path:
        name = f"{release}-py{lock.minor}-{digest(file.sha256, *more, *origin)[:10]}"
        return downloads.cache.root / "packages" / name

    if file.is_wheel:
        return _TreePaths(*[place()] * 3)
    settings = compilers.flags(), compilers.own_libraries()
    dating = (file.built_as_of, file.built_beside) if is_dated else None
    tools = lock.builder_of(file).sha256, dating
    return _TreePaths(place(tools), place(tools, settings), place(tools, settings, lock.interpreter_key))


def _built(downloads: Downloads, lock: Lock, file: File) -> Path | None:
    places = (*_tree_paths(downloads, lock, file), *_tree_paths(downloads, lock, file, is_dated=True))
    return next(filter(downloads.cache.is_built, dict.fromkeys(places)), None)


def folders_of(downloads: Downloads, lock: Lock) -> tuple[Path, ...]:
    """Return each built package's folder, with `tree`, laid out like a prefix, and `bundles.json`."""
    files = sorted(lock.pypi, key=lambda file: file.key)
    own = [editable.folder_of(downloads.cache, lock.projects, site_packages(lock))] if lock.projects else []
    return (*filter(None, (_built(downloads, lock, file) for file in files)), *own)


def wheel_of(downloads: Downloads, lock: Lock, file: File) -> Path:
    """Return the wheel that a folder of source was built into."""
    if not (built := _built(downloads, lock, file)):
        raise Unbuildable({file.key: "it has not been built"})
    return built / _WHEEL


def unbuilt(downloads: Downloads, lock: Lock) -> list[File]:
    return [file for file in sorted(lock.pypi, key=lambda f: f.key) if not _built(downloads, lock, file)]


def download(downloads: Downloads, lock: Lock, indexes: Indexes) -> dict[File, Path]:
    """Download the files that building the lock's packages still needs."""
    files = unbuilt(downloads, lock)
    files += list(dict.fromkeys(lock.builder_of(file) for file in files if not file.is_wheel))
    return dict(zip(files, downloads.locked(files, indexes), strict=True))


@dataclass(frozen=True)
class Installer:
    """Makes the trees that the cache lacks of one lock."""

    downloads: Downloads
    indexes: Indexes
    lock: Lock
    build_place: BuildPlace
    source_builds: Once[None]
    """Those of the whole session, so that a release which fails is compiled only once."""
    building: Collection[File] = ()
    """The releases whose builds need this lock."""

    def install(self, archives: dict[File, Path]) -> None:
        failures: dict[str, str] = {}
        for source in self._install_with_setuptools(archives):
            file = source.file
            key = (file, self.lock.builder_of(file), self.lock.interpreter_key)
            try:
                if any(file.sha256 == other.sha256 for other in self.building):
                    raise Unbuildable({file.key: f"{file.version} has no wheel, and needs itself to build"})
                self.source_builds(key, partial(self._build, source))
            except Unbuildable as error:
                failures |= error.problems
        if failures:
            raise Unbuildable(failures)

    def _install_with_setuptools(self, archives: dict[File, Path]) -> list["SourceBuild"]:
        """Install the wheels, and the sdists for which setuptools is enough. Return the others."""
        downloads, lock = self.downloads, self.lock
        with contextlib.ExitStack() as mutexes:
            for file in unbuilt(downloads, lock):  # always in the order of their names, so never a deadlock
                name = f"package-{file.key}-py{lock.minor}-{file.sha256[:1]}"
                mutexes.enter_context(downloads.cache.lock(name))
            if not (files := unbuilt(downloads, lock)):
                return []
            what = files[0].label if len(files) == 1 else plural(len(files), "package")
            work = self._new_work()
            jobs = {file: work / "jobs" / file.key for file in files}
            with downloads.progress.step("installing", f"{what} for Python {lock.python}"):
                builds = {file: self._lay_out(file, job, archives) for file, job in jobs.items()}
                if any(map(Path.exists, jobs.values())):
                    self.build_place.prepare(work)
            for file, job in jobs.items():
                build = builds[file]
                if build and not build.inputs:
                    build.review_first_attempt(job / "out")
                    trees.rewrite_scripts(job / "tree", site_packages(lock))
                if not (build and build.is_unfinished):
                    self._publish(job, _tree_paths(downloads, lock, file).plain)
            remove_tree(work)
        return [build for build in builds.values() if build and build.is_unfinished]

    def _lay_out(self, file: File, job: Path, archives: dict[File, Path]) -> "SourceBuild | None":
        """Unpack a file into its job. An sdist that declares more than setuptools is left for later."""
        if file.is_wheel:
            trees.unpack_wheel(archives[file], job / "tree", site_packages(self.lock), file)
            return None
        build = self._source(file, archives[file], job)
        if build.inputs:
            remove_tree(job)
        else:
            self._give_setuptools(job, self.lock.builder_of(file), archives)
        return build

    def _give_setuptools(self, job: Path, setuptools: File, archives: dict[File, Path]) -> None:
        """Name the job's setuptools, which lies beside the jobs so that they can share it."""
        folder = job.parents[1] / "builders" / setuptools.version
        if not folder.exists():
            trees.unpack_wheel(archives[setuptools], folder, site_packages(self.lock), setuptools)
        (job / "builder").write_text(setuptools.version)

    def _source(self, file: File, archive: Path, job: Path) -> "SourceBuild":
        from tlslab.environments.metadata import unpack_sdist
        from tlslab.environments.sdists.build_inputs import SourceTree
        from tlslab.environments.sdists.wheel_build import SourceBuild

        (job / "tree").mkdir(parents=True)

        def trees_of(lock: Lock) -> list[Path]:
            inner = replace(self, lock=lock, building=(*self.building, file))
            inner.install(download(self.downloads, lock, self.indexes))
            return [folder / "tree" for folder in folders_of(self.downloads, lock)]

        project = SourceTree.read(unpack_sdist(archive, job) / self.downloads.subdirectory_of(file))
        return SourceBuild(
            self.downloads, self.indexes, self.lock, file, archive, project, self.build_place, trees_of
        )

    def _build(self, source: "SourceBuild") -> None:
        downloads, lock, file = self.downloads, self.lock, source.file
        name = _tree_paths(downloads, lock, file).compiled.name
        with downloads.cache.lock(name), contextlib.closing(source):
            if _built(downloads, lock, file):
                return
            wheel = source.wheel()
            work = self._new_work()
            job = work / "jobs" / file.key
            trees.unpack_wheel(wheel.path, job / "tree", site_packages(lock), file)
            if file.is_folder:
                shutil.copy(wheel.path, job / _WHEEL)
            for soname, library in wheel.libraries.items():
                (job / "tree" / "lib").mkdir(exist_ok=True)
                shutil.copy(library, job / "tree" / "lib" / soname)
            self.build_place.prepare(work)
            places = _tree_paths(downloads, lock, file, wheel.is_dated)
            compiled = places.compiled if wheel.is_portable else places.linked
            self._publish(job, compiled if wheel.is_compiled else places.plain)

    def _new_work(self) -> Path:
        work = self.downloads.cache.scratch()
        shutil.copy(IMAGES / "prepare.py", work)
        return work

    def _publish(self, job: Path, place: Path) -> None:
        (job / "bundles.json").write_text(json.dumps(trees.bundles_in(job / "tree")))
        self.downloads.cache.folder("packages")
        self.downloads.cache.publish(job, place)
