"""Chooses the package files of a lock.

Pins are taken as written. uv chooses for loose lines, and `resolver` for all that must suit a date.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import date
from functools import partial

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from tlslab.base.errors import LabError
from tlslab.base.threads import parallel_map
from tlslab.environments.downloads import AT_ONCE, Downloads
from tlslab.environments.lock_format import CONFLICT, File, Lock
from tlslab.environments.needs import merged, need_of, pins_in
from tlslab.environments.releases import Releases
from tlslab.environments.resolver import Problem, Unresolvable, resolve
from tlslab.environments.sdists.dating import dated
from tlslab.environments.target import Target
from tlslab.environments.unavailable import Unavailable
from tlslab.environments.uv import choose_versions
from tlslab.spec.cell import Recipe
from tlslab.spec.pins import with_extras
from tlslab.spec.release import Need, Package, exactly, is_dated, python_date

_SETUPTOOLS = "setuptools"
# Later releases have no pkg_resources, which is what packages that ask for any setuptools want.
_WITH_PKG_RESOURCES = Need(_SETUPTOOLS, SpecifierSet("<81"))


def _other_than(name: str, version: Version) -> Need:
    return Need(name, SpecifierSet(f"!={version}"))


class Selection:
    """Makes one lock, from an interpreter's lock or from the lock that it changes."""

    def __init__(
        self, downloads: Downloads, recipe: Recipe, base: Lock, failed: Collection[File] = ()
    ) -> None:
        """`failed` are sdists that the lab chose before, and that do not build."""
        self._failed = failed
        self._downloads = downloads
        self._recipe = recipe
        self._base = base
        self._target = Target(base.python)
        self._releases = Releases(downloads, recipe.indexes, self._target, base.pypi)
        self._left_out = set(map(canonicalize_name, (*recipe.skip, *recipe.remove)))
        self._files = {file.key: file for file in base.pypi if file.key not in self._left_out}
        self._asked = self._read((*recipe.requirements, *recipe.install))
        self._implied = set(base.implied) - self._left_out
        self._notes: list[str] = []

    def of_requirements(self) -> Lock:
        recipe, python = self._recipe, self._target.python
        constraints = self._read(recipe.constraints)
        names = {need.name for need in self._asked}
        wanted = merged([*self._asked, *(need for need in constraints if need.name in names)])
        loose = self._take_pins(wanted)
        pinned = self._packages()
        if recipe.lock_file and not recipe.lock_file.is_generated:  # a script gets the newest, as by `uv run`
            loose += [need for _, need in self._needs() if need.name not in self._files]
        if loose:
            self._add_loose(loose, constraints)
            when = f", as of {recipe.as_of}" if recipe.as_of else ""
            self._note(f"not pinned, so chosen for Python {python}{when}", self._files.keys() - pinned.keys())

        before = set(self._files)
        whole = recipe.lock_file.pinned if recipe.lock_file else ()
        lacking = [n for p, n in self._needs() if n.name not in self._files and p.name not in whole]
        if lacking := [need for need in lacking if not recipe.as_written or need.name == _SETUPTOOLS]:
            day = recipe.as_of or self._day_of(pinned.values())
            self._add(lacking, constraints, day)
            when = f"as near to {day} as fits" if day else "the newest that fit"
            self._note(f"needed but not pinned, so added, {when}", self._files.keys() - before)
        self._imply_setuptools()
        self._note_gaps_in_the_lock()
        return self._lock("" if recipe.as_written else recipe.request)

    def of_changes(self) -> Lock:
        """The base after `pip uninstall` and `pip install --upgrade`, but an upgrade stays within limits."""
        changed = merged(self._read(self._recipe.install))
        before = dict(self._files)
        self._implied -= changed.keys()
        loose = self._take_pins(changed)
        is_unmet = any(package.name in changed and not self._is_met(need) for package, need in self._needs())
        if loose or (is_unmet and not self._recipe.as_written):
            self._take_first(self._ways_to_install(changed, loose))

        followed = {
            name for name, file in self._files.items() if name not in changed and before.get(name) != file
        }
        self._implied -= followed
        self._note("the change also needs", followed)
        self._notes += [
            n for n in self._base.notes if any(n.startswith(before[i].pin) for i in self._implied)
        ]
        return self._lock("")

    def _ways_to_install(self, changed: Mapping[str, Need], loose: Sequence[Need]) -> list[Problem]:
        """Within what the other packages declare, then despite them, then despite the new pins too."""
        packages = self._packages()
        others = {name: package for name, package in packages.items() if name not in changed}
        pinned = {name: packages[name] for name, need in changed.items() if pins_in(need)}
        wanted = [
            replace(exactly(name, p.version), extras=changed[name].extras) for name, p in pinned.items()
        ]
        limits = [] if _SETUPTOOLS in {*changed, *others} else [_WITH_PKG_RESOURCES]
        limits += [
            Need(need.name, SpecifierSet(f">={packages[need.name].version.public}"))
            for need in loose
            if self._is_met(need)
        ]
        day = None if loose else self._day_of(pinned.values())
        problem = Problem([*wanted, *loose], others, limits, self._left_out, day)
        declared = [
            n for p, n in self._needs() if p.name in others and n.name not in pinned and self._is_met(n)
        ]
        return [
            replace(problem, limits=[*limits, *declared]),
            problem,
            replace(problem, ignored={*self._left_out, *pinned}),
        ]

    def _read(self, texts: Iterable[str]) -> list[Need]:
        needs = (need_of(r) for r in map(Requirement, texts) if self._target.wants(r))
        return [need for need in needs if need.name not in self._left_out]

    def _packages(self) -> dict[str, Package]:
        return {name: self._releases.described(file) for name, file in self._files.items()}

    def _is_met(self, need: Need) -> bool:
        return need.name in self._files and need.accepts(Version(self._files[need.name].version))

    def _needs(self) -> Iterator[tuple[Package, Need]]:
        """What each chosen package requires, with the extras that are asked of it."""
        packages = self._packages()
        parts: list[tuple[str, str | None]] = [(name, None) for name in packages]
        parts += dict.fromkeys((need.name, extra) for need in self._asked for extra in sorted(need.extras))
        for name, extra in parts:
            for need in packages[name].needs if name in packages else ():
                if need.extra == extra and need.name not in self._left_out:
                    parts += [
                        (need.name, more) for more in sorted(need.extras) if (need.name, more) not in parts
                    ]
                    yield packages[name], need

    def _day_of(self, packages: Iterable[Package]) -> date | None:
        """The earliest day on which these could have been installed. Bundles of data are upgraded alone."""
        packages = list(packages)
        dating = [package for package in packages if not is_dated(package.version)] or packages
        days = [
            day
            for day in parallel_map(lambda p: self._releases.day(p.name, p.version), dating, AT_ONCE)
            if day
        ]
        return max(*days, python_date(self._target.python)) if days else None

    def _take_pins(self, wanted: Mapping[str, Need]) -> list[Need]:
        """Choose a file for each pin, and return the requirements that are no pins."""
        loose = [need for need in wanted.values() if not pins_in(need)]
        absent = {need.name: "0" for need in loose if not self._releases.index.by_version(need.name)}
        self._take(
            absent | {name: max(pins_in(need), key=len) for name, need in wanted.items() if pins_in(need)}
        )
        return loose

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

    def _add_loose(self, loose: Sequence[Need], constraints: Sequence[Need]) -> None:
        limits = [need for _, need in self._needs() if need.name not in self._files and need.specifier]
        if self._suits_uv():
            try:
                return self._add_by_uv(loose, limits)
            except LabError as error:
                # uv reads an sdist by building it on the host's Python, where an old one may not build.
                if "Failed to build" not in str(error):
                    raise
        return self._add(loose, [*constraints, *limits], self._recipe.as_of)

    def _add_by_uv(self, loose: Sequence[Need], limits: Sequence[Need]) -> None:
        if all(need.name != _SETUPTOOLS for need in self._asked):
            limits = [*limits, _WITH_PKG_RESOURCES]
        fixed = {name: package.version for name, package in self._packages().items()}
        lines = [f"{with_extras(need.name, need.extras)}{need.specifier}" for need in loose]
        for avoided in self._ways_to_avoid_failed():
            held = list(map(str, [*limits, *avoided]))
            chosen = choose_versions(self._downloads, self._recipe, self._target, lines, fixed, held)
            if all(need.name not in chosen or need.accepts(chosen[need.name]) for need in avoided):
                break
        self._take({name: str(version) for name, version in chosen.items() if name not in fixed})

    def _ways_to_avoid_failed(self) -> Iterator[list[Need]]:
        """Yield limits that leave out every sdist of the projects that failed, then only those that did."""
        releases = self._releases
        if self._failed:
            yield [
                _other_than(name, version)
                for name in sorted({file.key for file in self._failed})
                for version in releases.index.releases(name, self._target)
                if not releases.has_wheel(name, version)
            ]
        yield self._not_failed()

    def _not_failed(self) -> list[Need]:
        return [_other_than(file.key, Version(file.version)) for file in self._failed]

    def _is_last_resort(self, day: date | None, name: str, version: Version) -> bool:
        if any(file.key == name for file in self._failed):
            return not self._releases.has_wheel(name, version)
        return self._releases.is_last_resort(name, version, day)

    def _suits_uv(self) -> bool:
        """uv runs an sdist's setup.py on the host, and its command line cannot tie a package to an index."""
        is_trusted = not self._downloads.cache.is_for_strangers
        return self._target.has_uv and self._recipe.indexes.suits_uv and is_trusted

    def _add(self, wanted: Sequence[Need], limits: Sequence[Need], day: date | None) -> None:
        """Add packages beside those that are chosen if that is possible, else despite them."""
        chosen = self._packages()
        held = [exactly(name, package.version) for name, package in chosen.items()]
        held += [limit for limit in limits if limit.name not in chosen]
        problem = Problem(wanted, chosen, held, self._left_out, day)
        first = problem if _SETUPTOOLS in chosen else replace(problem, limits=[*held, _WITH_PKG_RESOURCES])
        # Two pins may ask for ranges of one package that do not meet. The first then has its way.
        fewer = list({need.name: need for need in reversed(wanted)}.values())
        despite = replace(problem, ignored={*self._left_out, *chosen})
        self._take_first([first, despite, replace(despite, wanted=fewer)], compiles=True)

    def _take_first(self, problems: Sequence[Problem], compiles: bool = False) -> None:
        """Take the solution of the first problem that has one. With `compiles`, any sdist may be in it."""
        tiers = self._releases.with_any_sdist if compiles else self._releases.by_tier
        for problem in problems:
            limits = [*problem.limits, *self._not_failed()]
            last_resort = partial(self._is_last_resort, problem.day)
            try:
                solution = resolve(
                    self._releases, replace(problem, limits=limits, tiers=tiers, last_resort=last_resort)
                )
            except Unresolvable as error:
                causes = error.causes
            else:
                return self._take({name: str(package.version) for name, package in solution.items()})
        asking: dict[str, list[str]] = {}
        for need, parent in causes:
            asking.setdefault(need.name, []).append(f"{need} (for {parent})" if parent else str(need))
        raise Unavailable({name: self._why_unmet(name, texts) for name, texts in asking.items()})

    def _why_unmet(self, name: str, requirements: Sequence[str]) -> str:
        if not self._releases.index.by_version(name):
            return self._releases.why_no_file(name, Version("0"))
        return (
            f"no release was found that meets {' and '.join(requirements[:4])}, and installs on "
            f"Python {self._target.python}. Pin one"
        )

    def _imply_setuptools(self) -> None:
        """A stage lists all that it needs, so only a user's freeze is given setuptools."""
        version = self._target.implied_setuptools
        if not version or self._recipe.locks or _SETUPTOOLS in self._left_out | self._files.keys():
            return
        if self._recipe.lock_file and not self._recipe.lock_file.implies_setuptools:
            return
        if self._recipe.requirements and (file := self._releases.file(_SETUPTOOLS, Version(version))):
            self._files[_SETUPTOOLS] = file
            self._implied.add(_SETUPTOOLS)
            self._notes.append(f"{file.pin} was added, since `pip freeze` leaves it out before Python 3.12")

    def _note_gaps_in_the_lock(self) -> None:
        if lock_file := self._recipe.lock_file:
            self._notes += [
                f"{package.name} {package.version} requires {need}, which {lock_file.name} leaves out"
                for package, need in self._needs()
                if need.name not in self._files and package.name in lock_file.pinned
            ]

    def _note(self, words: str, names: Iterable[str]) -> None:
        if pins := [self._files[name].pin for name in sorted(names)]:
            self._notes.append(f"{words}: {' '.join(pins)}")

    def _date_builds(self) -> tuple[File, ...]:
        """Give each new sdist the freeze's time, and return every setuptools that the sdists need.

        One that the base has stays as it was built, as it would under pip.
        """
        sdists = [file for file in self._files.values() if not file.is_wheel]
        builders = [self._base.builder_of(file) for file in sdists if file in self._base.pypi]
        if new := [file for file in sdists if file not in self._base.pypi]:
            listed = [package for name, package in self._packages().items() if name not in self._implied]
            as_of = self._recipe.as_of
            day = max(as_of, python_date(self._target.python)) if as_of else self._day_of(listed)
            for file in new:
                self._files[file.key], setuptools = dated(self._releases, file, self._files.values(), day)
                builders.append(setuptools)
        return tuple(dict.fromkeys(builders))

    def _lock(self, request: str) -> Lock:
        for package, need in self._needs():
            if need.name in self._files and not self._is_met(need):
                self._notes.append(
                    f"{CONFLICT}{self._files[package.name].name} {package.version} requires {need}, but "
                    f"{self._files[need.name].pin} is installed, as pinned"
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
