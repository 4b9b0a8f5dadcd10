"""Builds one source release into a wheel, in as many attempts as it takes to learn what it needs."""

import json
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from tlslab.base.cache import remove_tree
from tlslab.base.data import IMAGES
from tlslab.base.masking.secrets import redact
from tlslab.base.text import slug
from tlslab.base.threads import in_background
from tlslab.environments.downloads import Downloads
from tlslab.environments.lock_format import File, Lock
from tlslab.environments.metadata import unpack_sdist
from tlslab.environments.releases import Releases
from tlslab.environments.resolver import Unresolvable
from tlslab.environments.sdists import build_inputs, compilers, libraries
from tlslab.environments.sdists.attempt import Attempt
from tlslab.environments.sdists.build_git import build_git
from tlslab.environments.sdists.build_inputs import BuildInputs, SourceTree
from tlslab.environments.sdists.build_place import BuildPlace, Toolchain
from tlslab.environments.sdists.build_tools import Period, build_lock, dependencies_in, periods
from tlslab.environments.target import Target
from tlslab.environments.unavailable import Unavailable, Unbuildable
from tlslab.spec.cell import Indexes

_IN_EVERY_INTERPRETER = {"libgcc_s.so.1", "libstdc++.so.6"}


@dataclass(frozen=True)
class Wheel:
    path: Path
    is_compiled: bool
    is_portable: bool
    """Whether it suits every interpreter of the series, whatever its OpenSSL and other libraries."""
    is_dated: bool
    """Whether its build had tools that the lock's setuptools does not determine."""
    libraries: dict[str, Path]
    """Those that it loads and the interpreter lacks, by the names that it asks for."""


@dataclass
class SourceBuild:
    downloads: Downloads
    indexes: Indexes
    lock: Lock
    file: File
    archive: Path
    project: SourceTree
    build_place: BuildPlace
    trees_of: Callable[[Lock], list[Path]]
    """Installs the build's own Python packages."""
    failed: Attempt | None = None
    """The first attempt that failed for no lack of inputs."""

    def __post_init__(self) -> None:
        self.inputs = build_inputs.declared(self.project, self.lock, self.file)
        self._unmet: list[str] = []
        self._toolchain: Toolchain | None = None
        known = [file for file in (*self.lock.pypi, *self.lock.builder) if not file.is_folder]
        self._releases = Releases(self.downloads, self.indexes, Target(self.lock.python), known)

    def review_first_attempt(self, out: Path) -> None:
        """Learn from the install with setuptools alone, and remove its output."""
        attempt = Attempt.read(out)
        remove_tree(out)
        self.inputs = build_inputs.after(attempt, self.inputs, self.project, self.lock)
        if not (self.inputs or attempt.has_succeeded):
            self.failed = attempt

    @property
    def is_unfinished(self) -> bool:
        return bool(self.inputs or self.failed)

    def wheel(self) -> Wheel:
        """Build the wheel, or raise `Unbuildable`. Call `close` once it and its libraries are copied."""
        given = self.inputs
        first = next(periods(self._releases, self.lock, self.file))
        tried = {self._tools_of(given, first)} if self.failed else set()
        first_error: Unbuildable | None = None
        for period in periods(self._releases, self.lock, self.file):
            if self._tools_of(given, period) in tried:
                continue
            try:
                attempt, given = self._attempts(given, period)
            except Unbuildable as error:
                first_error = first_error or error
                continue
            if attempt.wheel:
                return self._result(attempt, given, period)
            self.failed = self.failed or attempt
            tried.add(self._tools_of(given, period))
            lacks_library = attempt.missing_headers or attempt.missing_libraries
            if lacks_library or (attempt.has_compiler_errors and not given.has_other_tools(self.lock)):
                break  # other tools would give the compiler the same work
        if self.failed:
            raise self._failure(self.failed)
        assert first_error
        raise first_error

    def _tools_of(self, given: BuildInputs, period: Period) -> Period | File:
        """Return as much of a period as makes a difference to a build with these inputs."""
        return period if given.has_other_tools(self.lock) else period.setuptools

    def _attempts(self, given: BuildInputs, period: Period) -> tuple[Attempt, BuildInputs]:
        """Try until the build asks for nothing more. Return the last attempt, and what it had."""
        while True:
            if given.needs_rust(self.lock):
                raise self._unbuildable(
                    "needs a Rust compiler, which the lab does not have. "
                    "Pin a release that has a wheel, or use --image"
                )
            attempt = self._attempt(given, period)
            more = build_inputs.after(attempt, given, self.project, self.lock)
            if more == given:
                return attempt, given
            given = more

    def _result(self, attempt: Attempt, given: BuildInputs, period: Period) -> Wheel:
        assert attempt.wheel
        prefix = self._toolchain.prefix if self._toolchain else self.build_place.interpreter
        if foreign := [name for name in attempt.links if not (prefix / "lib" / name).exists()]:
            raise self._unbuildable(f"was linked to {foreign[0]}, which is not in the environment")
        own = self.build_place.interpreter / "lib"
        loaded = {name: prefix / "lib" / name for name in attempt.links if not (own / name).exists()}
        is_portable = not self._unmet and set(attempt.links) <= _IN_EVERY_INTERPRETER
        is_dated = given.has_other_tools(self.lock) or not given.accepts(period.setuptools, self.lock)
        return Wheel(attempt.wheel, given.compiler, is_portable, is_dated, loaded)

    def close(self) -> None:
        if self._toolchain:
            remove_tree(self._toolchain.prefix)

    def _attempt(self, given: BuildInputs, period: Period) -> Attempt:
        fetching = in_background(lambda: self._tools(given.libraries) if given.compiler else None)
        work = self.downloads.cache.scratch()
        job = work / "jobs" / self.file.key
        for name in ("prepare.py", "build_wheel.py"):
            shutil.copy(IMAGES / name, work)
        unpack_sdist(self.archive, job)
        if (self.archive / ".git").is_dir():
            shutil.copytree(build_git(self.downloads), job / "git")
        for tree in self._requirements(given, period):
            shutil.copytree(tree, job / "requires", symlinks=True, dirs_exist_ok=True)
        plan = {"backend": self.project.backend, "backend_path": self.project.backend_path}
        plan |= {"requires": given.requires, "flags": compilers.flags()}
        plan["subdirectory"] = self.downloads.subdirectory_of(self.file)
        (job / "plan.json").write_text(json.dumps(plan))

        self.close()
        self._toolchain = fetching.result()
        doing = "compiling" if given.compiler else "building"
        what = f"{self.file.label} for Python {self.lock.python}"
        with self.downloads.progress.step(doing, what, is_long=bool(given.compiler)):
            if self._toolchain:
                self.build_place.compile(self._toolchain, work)
            else:
                self.build_place.prepare(work)
        return Attempt.read(job / "out")

    def _tools(self, wanted: tuple[str, ...]) -> Toolchain:
        specs = list(dict.fromkeys([*compilers.own_libraries(), *libraries.ALWAYS, *wanted]))
        folder = in_background(lambda: compilers.compilers(self.downloads))
        files, self._unmet = compilers.libraries_for(self.downloads, self.lock, specs)
        prefix = compilers.build_prefix(self.downloads, self.lock, files)
        return Toolchain(folder.result(), prefix)

    def _requirements(self, given: BuildInputs, period: Period) -> list[Path]:
        deps = dependencies_in(given.requires, self.lock)
        try:
            uses_setuptools = self.project.uses_setuptools
            lock = build_lock(self._releases, self.lock, self.file, period, deps, uses_setuptools)
            return self.trees_of(lock)
        except Unresolvable as error:
            unmet = " and ".join(dict.fromkeys(str(dep) for dep, _ in error.causes))
            raise self._unbuildable(f"is built with {unmet}, which the index lacks for this Python") from None
        except Unavailable as error:
            raise self._unbuildable(f"is built with a package that cannot be had:\n{error}") from None

    def _failure(self, attempt: Attempt) -> Unbuildable:
        """Say what was missing and what the build said, and keep its whole output."""
        cache = self.downloads.cache
        log = cache.folder("logs", cache.run_id) / f"build-{slug(self.file.label)}-{self.lock.python}.log"
        log.write_text(redact(attempt.log), encoding="utf-8")
        missing = [f"the header {name}" for name in attempt.missing_headers[-1:]]
        missing += [f"the library {name}" for name in attempt.missing_libraries[-1:]]
        lines = [f"does not build: {missing[0]} is missing." if missing else "does not build:"]
        lines += [f"  {line}" for line in attempt.errors]
        if self._unmet:
            lines.append(f"conda-forge has no {' or '.join(self._unmet)} that suits {self.lock}.")
        elif missing:
            lines.append("If a conda-forge package has it, name that package in TLSLAB_LIBRARIES.")
        return self._unbuildable("\n".join([*lines, f"The whole output is in {log}"]))

    def _unbuildable(self, why: str) -> Unbuildable:
        start = f"{self.file.version} has no wheel for Python {self.lock.minor}, and its sdist"
        start = "its source" if self.file.is_folder else start
        return Unbuildable({self.file.key: f"{start} {why}"})
