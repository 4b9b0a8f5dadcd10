"""Chooses the package files of a lock.

Pins are taken as written. uv chooses for loose lines, and `resolver` for all that must suit a date.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import partial
from pathlib import Path

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from tlslab.base.errors import LabError, UsageError
from tlslab.base.masking import secrets
from tlslab.base.threads import parallel_map
from tlslab.environments.dependencies import dependency_of, merged, pins_in
from tlslab.environments.downloads import AT_ONCE
from tlslab.environments.lock_format import CONFLICT, File, Lock
from tlslab.environments.releases import Releases
from tlslab.environments.resolver import ResolutionRequest, Unresolvable, resolve
from tlslab.environments.sdists.build_tools import dated
from tlslab.environments.source_folders import SourceFolders
from tlslab.environments.target import Target
from tlslab.environments.unavailable import Unavailable
from tlslab.environments.uv import choose_versions
from tlslab.spec.cell import Recipe
from tlslab.spec.pins import with_extras
from tlslab.spec.release import Dependency, Package, exactly, is_dated, python_date
from tlslab.spec.repository import Repository, is_git, repository_of

_FIRST_PYTHON_OF_UV = (3, 6)
_SETUPTOOLS = "setuptools"
# The setuptools that new virtual environments of each series came with. From 3.12 on they have none.
_SETUPTOOLS_OF_VENV = {
    (2, 6): "36.8.0",
    (2, 7): "41.2.0",
    (3, 4): "28.8.0",
    (3, 5): "28.8.0",
    (3, 6): "40.6.2",
    (3, 7): "47.1.0",
    (3, 8): "56.0.0",
    (3, 9): "58.1.0",
    (3, 10): "65.5.0",
    (3, 11): "65.5.0",
}
# Later releases have no pkg_resources, which is what packages that ask for any setuptools want.
WITH_PKG_RESOURCES = Dependency(_SETUPTOOLS, SpecifierSet("<81"))


def _other_than(name: str, version: Version) -> Dependency:
    return Dependency(name, SpecifierSet(f"!={version}"))


class Selection:
    """Makes one lock, from an interpreter's lock or from the lock that it changes."""

    def __init__(self, folders: SourceFolders, recipe: Recipe, failed: Collection[File] = ()) -> None:
        """Begin a selection that avoids `failed`: sdists that the lab chose before, and that do not build."""
        downloads, base = folders.downloads, folders.base
        self._folders = folders
        self._builders = {file: base.builder_of(file) for file in base.pypi if file.git}
        """The setuptools of each package from git."""
        self._failed = failed
        self._not_failed = [_other_than(file.key, Version(file.version)) for file in failed]
        self._downloads = downloads
        self._recipe = recipe
        self._base = base
        self._target = Target(base.python)
        replaced = {dep.name for dep in map(dependency_of, map(Requirement, recipe.install)) if pins_in(dep)}
        known = [file for file in base.pypi if not (file.git and file.key in replaced)]
        self._releases = Releases(downloads, recipe.indexes, self._target, known, self._wheel_of)
        self._left_out = set(map(canonicalize_name, (*recipe.skip, *recipe.remove)))
        self._files = {file.key: file for file in base.pypi if file.key not in self._left_out}
        self._asked = self._read((*recipe.requirements, *recipe.install))
        self._implied = set(base.implied) - self._left_out
        self._notes: list[str] = []
        texts = (*recipe.requirements, *recipe.install)
        self._has_repositories = bool(self._builders or self._repositories(texts))

    def of_requirements(self) -> Lock:
        recipe, python = self._recipe, self._target.python
        constraints = self._read(recipe.constraints)
        repositories = self._repositories(recipe.requirements)
        names = {dep.name for dep in self._asked} - repositories.keys()
        loose = self._take_pins(merged(dep for dep in (*self._asked, *constraints) if dep.name in names))
        self._take_commits(repositories)
        loose = self._in_the_index(loose)
        pinned = self._packages()
        if recipe.lock_file and not recipe.lock_file.is_generated:  # a script gets the newest, as by `uv run`
            loose += [dep for _, dep in self._missing()]
        if loose:
            self._add_loose(loose, constraints)
            when = f", as of {recipe.as_of}" if recipe.as_of else ""
            self._note(f"not pinned, so chosen for Python {python}{when}", self._files.keys() - pinned.keys())
        self._add_lacking(constraints, pinned.values())
        self._imply_setuptools()
        self._note_gaps_in_the_lock()
        return self._lock("" if recipe.as_written else recipe.request)

    def _add_lacking(self, constraints: Sequence[Dependency], pinned: Iterable[Package]) -> None:
        """Add what the chosen packages require and no line names, from the time of the pins."""
        recipe, before = self._recipe, set(self._files)
        complete = recipe.lock_file.pinned if recipe.lock_file else ()
        lacking = [dep for package, dep in self._missing() if package.name not in complete]
        if lacking := [dep for dep in lacking if not recipe.as_written or dep.name == _SETUPTOOLS]:
            day = recipe.as_of or self._day_of(pinned)
            self._add(lacking, constraints, day)
            when = f"as near to {day} as fits" if day else "the newest that fit"
            self._note(f"needed but not pinned, so added, {when}", self._files.keys() - before)

    def of_changes(self) -> Lock:
        """Change the base as `pip uninstall` and `pip install -U` would, but upgrade within limits."""
        changed = merged(self._read(self._recipe.install))
        before = dict(self._files)
        self._implied -= changed.keys()
        repositories = self._repositories(self._recipe.install)
        loose = self._take_pins({name: dep for name, dep in changed.items() if name not in repositories})
        self._take_commits(repositories)
        loose = self._in_the_index(loose)
        is_unmet = any(one.name in changed and not self._is_met(dep) for one, dep in self._dependencies())
        if loose or (is_unmet and not self._recipe.as_written):
            self._take_first(self._requests_to_install(changed, loose))

        followed = {name for name, file in self._files.items() if before.get(name) != file} - changed.keys()
        self._implied -= followed
        self._note("the change also needs", followed)
        left_git = [name for name, file in before.items() if file.git and not self._files[name].git]
        self._note("from the package index, in place of a commit", left_git)
        implied_pins = tuple(before[name].pin for name in self._implied)
        self._notes += [note for note in self._base.notes if note.startswith(implied_pins)]
        return self._lock("")

    def _requests_to_install(
        self, changed: Mapping[str, Dependency], loose: Sequence[Dependency]
    ) -> list[ResolutionRequest]:
        """List requests: within what other packages declare, despite that, and despite the new pins too."""
        packages = self._packages()
        others = {name: package for name, package in packages.items() if name not in changed}
        pinned = {name: packages[name] for name, dep in changed.items() if pins_in(dep)}
        wanted = [replace(exactly(n, p.version), extras=changed[n].extras) for n, p in pinned.items()]
        limits = [] if _SETUPTOOLS in {*changed, *others} else [WITH_PKG_RESOURCES]
        for dep in filter(self._is_met, loose):
            limits.append(Dependency(dep.name, SpecifierSet(f">={packages[dep.name].version.public}")))
        day = None if loose else self._day_of(pinned.values())
        request = ResolutionRequest([*wanted, *loose], others, limits, self._left_out, day)
        of_others = (dep for package, dep in self._dependencies() if package.name in others)
        declared = [dep for dep in of_others if dep.name not in pinned and self._is_met(dep)]
        return [
            replace(request, limits=[*limits, *declared]),
            request,
            replace(request, ignored={*self._left_out, *pinned}),
        ]

    def _read(self, texts: Iterable[str]) -> list[Dependency]:
        deps = (dependency_of(r) for r in map(Requirement, texts) if self._target.wants(r))
        return [dep for dep in deps if dep.name not in self._left_out]

    def _repositories(self, texts: Iterable[str]) -> dict[str, Repository]:
        found: dict[str, Repository] = {}
        for one in filter(self._target.wants, map(Requirement, texts)):
            name, repository = canonicalize_name(one.name), repository_of(one)
            if repository and name not in self._left_out and found.setdefault(name, repository) != repository:
                raise UsageError(f"{name} comes from both {found[name]} and {repository}. Keep one line.")
        return found

    def _take_commits(self, repositories: Mapping[str, Repository]) -> None:
        """Build each repository's package, and then those that they require from other repositories."""
        pinned = [package for package in self._packages().values() if package.name not in self._implied]
        day = (self._recipe.as_of or self._day_of(pinned)) if repositories else None
        folders, taken = self._folders, set(repositories)
        while repositories:
            for name, repository in repositories.items():
                file, setuptools = folders.of_commit(name, repository.public, list(self._files.values()), day)
                self._builders[file] = setuptools
                self._asked = [
                    replace(dep, name=file.key) if dep.name == name else dep for dep in self._asked
                ]
                if file.key not in self._left_out:
                    self._files[file.key] = file
                    self._releases.add_commit(file)
            repositories = {name: one for name, one in self._linked_repositories() if name not in taken}
            taken |= repositories.keys()
            logins = (*folders.indexes.repositories, *(one.url for one in repositories.values()))
            folders = replace(folders, indexes=replace(folders.indexes, repositories=logins))

    def _linked_repositories(self) -> Iterator[tuple[str, Repository]]:
        """Yield what packages from git lack and name by a URL. An index's namesake will not do."""
        complete = self._recipe.lock_file.pinned if self._recipe.lock_file else ()
        for package, dep in self._missing():
            file = self._files[package.name]
            url = self._releases.urls_required_by(file).get(dep.name) if file.git else None
            if url and package.name not in complete:
                secrets.remember_package_urls(url)
                try:
                    yield dep.name, Repository.parse(url if is_git(url) else "")
                except ValueError:
                    why = f"{package.name} requires it from {url}. Give it a line of its own"
                    raise Unavailable({dep.name: why}) from None

    def _wheel_of(self, file: File) -> Path:
        return self._folders.wheel_of(file, self._builders[file])

    def _packages(self) -> dict[str, Package]:
        return {name: self._releases.described(file) for name, file in self._files.items()}

    def _is_met(self, dep: Dependency) -> bool:
        return dep.name in self._files and dep.accepts(Version(self._files[dep.name].version))

    def _dependencies(self) -> Iterator[tuple[Package, Dependency]]:
        """Yield what each chosen package requires, with the extras that are asked of it."""
        packages = self._packages()
        parts: list[tuple[str, str | None]] = [(name, None) for name in packages]
        parts += dict.fromkeys((dep.name, extra) for dep in self._asked for extra in sorted(dep.extras))
        for name, extra in parts:
            for dep in packages[name].dependencies if name in packages else ():
                if dep.extra == extra and dep.name not in self._left_out:
                    asked = [(dep.name, more) for more in sorted(dep.extras)]
                    parts += [part for part in asked if part not in parts]
                    yield packages[name], dep

    def _missing(self) -> list[tuple[Package, Dependency]]:
        return [(package, dep) for package, dep in self._dependencies() if dep.name not in self._files]

    def _day_of(self, packages: Iterable[Package]) -> date | None:
        """Return the newest release date among the packages, ignoring date-versioned ones."""
        packages = list(packages)
        dating = [package for package in packages if not is_dated(package.version)] or packages
        found = parallel_map(lambda one: self._releases.day(one.name, one.version), dating, AT_ONCE)
        days = list(filter(None, found))
        return max(*days, python_date(self._target.python)) if days else None

    def _take_pins(self, wanted: Mapping[str, Dependency]) -> list[Dependency]:
        """Choose a file for each pin, and return the requirements that are no pins."""
        loose = [dep for dep in wanted.values() if not pins_in(dep)]
        pins = {name: max(pins_in(dep), key=len) for name, dep in wanted.items() if pins_in(dep)}
        self._take(pins | ({} if self._has_repositories else self._absent(loose)))
        return loose

    def _in_the_index(self, loose: Sequence[Dependency]) -> list[Dependency]:
        """Return the requirements that no package from git has turned out to answer."""
        self._take(self._absent(loose := [dep for dep in loose if not self._releases.is_from_git(dep.name)]))
        return loose

    def _absent(self, loose: Iterable[Dependency]) -> dict[str, str]:
        return {dep.name: "0" for dep in loose if not self._releases.index.by_version(dep.name)}

    def _take(self, versions: Mapping[str, str]) -> None:
        def choose(name: str) -> File | str:
            try:
                version = Version(versions[name])
            except InvalidVersion:
                return f"{versions[name]} is not a version by today's packaging rules"
            try:
                return self._releases.file(name, version) or self._releases.why_no_file(name, version)
            except Unavailable as error:
                return error.problems[name]

        outcomes = dict(zip(versions, parallel_map(choose, versions, AT_ONCE), strict=True))
        if problems := {name: why for name, why in outcomes.items() if isinstance(why, str)}:
            raise Unavailable(problems)
        self._files |= {name: file for name, file in outcomes.items() if isinstance(file, File)}

    def _add_loose(self, loose: Sequence[Dependency], constraints: Sequence[Dependency]) -> None:
        limits = [dep for _, dep in self._missing() if dep.specifier]
        if self._suits_uv():
            try:
                return self._add_by_uv(loose, limits)
            except LabError as error:
                # uv reads an sdist by building it on the host's Python, where an old one may not build.
                if "Failed to build" not in str(error):
                    raise
        return self._add(loose, [*constraints, *limits], self._recipe.as_of)

    def _add_by_uv(self, loose: Sequence[Dependency], limits: Sequence[Dependency]) -> None:
        if all(dep.name != _SETUPTOOLS for dep in self._asked):
            limits = [*limits, WITH_PKG_RESOURCES]
        commits = [name for name, file in self._files.items() if file.git]
        recipe = self._recipe.but(skip=(*self._recipe.skip, *commits))
        fixed = {name: package.version for name, package in self._packages().items() if name not in commits}
        lines = [f"{with_extras(dep.name, dep.extras)}{dep.specifier}" for dep in loose]
        for avoided in self._limits_against_failed():
            held = list(map(str, [*limits, *avoided]))
            chosen = choose_versions(self._downloads, recipe, self._target, lines, fixed, held)
            if all(dep.name not in chosen or dep.accepts(chosen[dep.name]) for dep in avoided):
                break
        self._take({name: str(version) for name, version in chosen.items() if name not in fixed})

    def _limits_against_failed(self) -> Iterator[list[Dependency]]:
        """Yield limits that leave out every sdist of the projects that failed, then only those that did."""
        releases = self._releases
        if self._failed:
            yield [
                _other_than(name, version)
                for name in sorted({file.key for file in self._failed})
                for version in releases.index.releases(name, self._target)
                if not releases.has_wheel(name, version)
            ]
        yield self._not_failed

    def _is_last_resort(self, day: date | None, name: str, version: Version) -> bool:
        if any(file.key == name for file in self._failed):
            return not self._releases.has_wheel(name, version)
        return self._releases.is_last_resort(name, version, day)

    def _suits_uv(self) -> bool:
        """Check that uv may choose. It runs setup.py on the host, and cannot tie a package to an index."""
        is_trusted = not self._downloads.cache.is_for_strangers
        return self._target.minor >= _FIRST_PYTHON_OF_UV and self._recipe.indexes.suits_uv and is_trusted

    def _add(self, wanted: Sequence[Dependency], limits: Sequence[Dependency], day: date | None) -> None:
        """Add packages beside those that are chosen if that is possible, else despite them."""
        chosen = self._packages()
        held = [exactly(name, package.version) for name, package in chosen.items()]
        held += [limit for limit in limits if limit.name not in chosen]
        request = ResolutionRequest(wanted, chosen, held, self._left_out, day)
        first = request if _SETUPTOOLS in chosen else replace(request, limits=[*held, WITH_PKG_RESOURCES])
        # Two pins may ask for ranges of one package that do not meet. The first one then wins.
        fewer = list({dep.name: dep for dep in reversed(wanted)}.values())
        despite = replace(request, ignored={*self._left_out, *chosen})
        self._take_first([first, despite, replace(despite, wanted=fewer)], compiles=True)

    def _take_first(self, requests: Sequence[ResolutionRequest], compiles: bool = False) -> None:
        """Take the solution of the first request that has one. With `compiles`, any sdist may be in it."""
        tiers = partial(self._releases.by_tier, compiles=compiles)
        for request in requests:
            limits = [*request.limits, *self._not_failed]
            last_resort = partial(self._is_last_resort, request.day)
            limited = replace(request, limits=limits, tiers=tiers, last_resort=last_resort)
            try:
                solution = resolve(self._releases, limited)
            except Unresolvable as error:
                causes = error.causes
            else:
                return self._take({name: str(package.version) for name, package in solution.items()})
        asking: dict[str, list[str]] = {}
        for dep, parent in causes:
            asking.setdefault(dep.name, []).append(f"{dep} (for {parent})" if parent else str(dep))
        raise Unavailable({name: self._why_unmet(name, texts) for name, texts in asking.items()})

    def _why_unmet(self, name: str, requirements: Sequence[str]) -> str:
        if self._releases.is_from_git(name):
            return f"it comes from git as {self._files[name].version}, and so fails {requirements[0]}"
        if not self._releases.index.by_version(name):
            return self._releases.why_no_file(name, Version("0"))
        return (
            f"no release was found that meets {' and '.join(requirements[:4])}, and installs on "
            f"Python {self._target.python}. Pin one"
        )

    def _imply_setuptools(self) -> None:
        """Add setuptools to a user's freeze. A stage lists all that it needs."""
        version = _SETUPTOOLS_OF_VENV.get(self._target.minor)
        if not version or self._recipe.locks or _SETUPTOOLS in self._left_out | self._files.keys():
            return
        if self._recipe.lock_file and not self._recipe.lock_file.implies_setuptools:
            return
        if self._recipe.requirements and (file := self._releases.file(_SETUPTOOLS, Version(version))):
            self._files[_SETUPTOOLS] = file
            self._implied.add(_SETUPTOOLS)
            self._notes.append(f"{file.pin} was added, since `pip freeze` leaves it out before Python 3.12")

    def _note_gaps_in_the_lock(self) -> None:
        """Name what a lock lacks. An sdist lists only what its author's build needed, so it is not asked."""
        if lock_file := self._recipe.lock_file:
            exact = {name for name, file in self._files.items() if file.is_wheel or file.git}
            self._notes += [
                f"{package.name} {package.version} requires {dep}, which {lock_file.name} leaves out"
                for package, dep in self._missing()
                if package.name in lock_file.pinned & exact
            ]

    def _note(self, words: str, names: Iterable[str]) -> None:
        if pins := [self._files[name].pin for name in sorted(names)]:
            self._notes.append(f"{words}: {' '.join(pins)}")

    def _date_builds(self) -> tuple[File, ...]:
        """Give each new sdist the freeze's time, and return every setuptools that the sdists need.

        One that the base has stays as it was built, as it would under pip.
        """
        sdists = [file for file in self._files.values() if not (file.is_wheel or file.git)]
        builders = [self._base.builder_of(file) for file in sdists if file in self._base.pypi]
        builders += [self._builders[file] for file in self._files.values() if file.git]
        if new := [file for file in sdists if file not in self._base.pypi]:
            listed = [package for name, package in self._packages().items() if name not in self._implied]
            as_of = self._recipe.as_of
            day = max(as_of, python_date(self._target.python)) if as_of else self._day_of(listed)
            for file in new:
                self._files[file.key], setuptools = dated(self._releases, file, self._files.values(), day)
                builders.append(setuptools)
        return tuple(dict.fromkeys(builders))

    def _lock(self, request: str) -> Lock:
        for package, dep in self._dependencies():
            if dep.name in self._files and not self._is_met(dep):
                self._notes.append(
                    f"{CONFLICT}{self._files[package.name].name} {package.version} requires {dep}, but "
                    f"{self._files[dep.name].pin} is installed, as pinned"
                )
        if passed := [file.pin for file in self._failed]:
            self._notes.append(f"chosen first, but passed over since it does not build: {' '.join(passed)}")
        builders = self._date_builds()
        return Lock(
            format=1,
            request=request,
            notes=tuple(dict.fromkeys(self._notes)),
            conda=self._base.conda,
            pypi=tuple(self._files.values()),
            builder=builders,
            implied=tuple(sorted(self._implied)),
        )
