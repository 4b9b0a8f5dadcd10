"""Lays out every cell of a grid before any is built: its interpreter and pins, or why it is impossible."""

import itertools
from collections.abc import Mapping
from functools import cache, cached_property

from packaging.version import Version

from tlslab.base.masking.secrets import redact
from tlslab.base.threads import cores, parallel_map
from tlslab.engine.builder import Builder
from tlslab.engine.matrix.subject import Subject, unmet_condition
from tlslab.environments import conda
from tlslab.environments.downloads import AT_ONCE
from tlslab.environments.grids.cell_packages import CellPackages
from tlslab.environments.grids.given import given_on
from tlslab.environments.grids.support import Impossible
from tlslab.environments.lock_format import Lock
from tlslab.environments.target import Target
from tlslab.search.grids.space import Point
from tlslab.spec.axes import DEFAULT_SERVER, NONE, OPENSSL, PYTHON, SERVER, VARIANT, Axis
from tlslab.spec.cell import Cell, Recipe, Remarks, Sampling, package_name
from tlslab.spec.release import is_within, openssl_series
from tlslab.spec.user_script import with_lab_fetch

_Pair = tuple[str, str | None]
"""A Python and an OpenSSL, as they are asked for."""


class Plan:
    def __init__(self, builder: Builder, subject: Subject) -> None:
        self._builder = builder
        self.subject = subject
        self.axes = subject.axes
        self.titles = {axis.key: axis.title for axis in self.axes}
        """Each axis's name in a sentence. A package's is as its metadata spells it."""
        self._releases = {
            axis.key: {value: None if value == NONE else Version(value) for value in axis.values}
            for axis in self.axes
            if axis.is_package
        }
        self.points: list[Point] = list(itertools.product(*(range(len(axis.values)) for axis in self.axes)))
        self.impossible: dict[Point, str] = {}
        self._pins: dict[Point, tuple[str, ...]] = {}

        self._interpreters = self._solved_interpreters()
        self._packages = self._packages_by_python()
        masked = cache(redact)
        for point in self.points:
            builder.cache.cancellation.check()
            try:
                self._pins[point] = self._pins_at(self._values(point))
            except Impossible as reason:
                self.impossible[point] = masked(str(reason))
        self.possible = list(self._pins)

    def _values(self, point: Point) -> dict[str, str]:
        return {axis.key: axis.values[index] for axis, index in zip(self.axes, point, strict=True)}

    def _pair(self, values: Mapping[str, str]) -> _Pair:
        """Return a cell's interpreter. A stage's OpenSSL was chosen for its own Python alone."""
        recipe = self.subject.recipe
        python = values.get(PYTHON, recipe.python)
        is_held = not self.subject.cell.label.is_stage or Target(python).minor == Target(recipe.python).minor
        return python, values.get(OPENSSL, recipe.openssl if is_held else None)

    def _solved_interpreters(self) -> dict[_Pair, Lock | str]:
        axes = [axis for axis in self.axes if axis.key in (PYTHON, OPENSSL)]
        choices = itertools.product(*([(axis.key, value) for value in axis.values] for axis in axes))
        pairs = list(dict.fromkeys(self._pair(dict(choice)) for choice in choices))
        has_choice = pairs[1:] and any(openssl for _, openssl in pairs)
        built_for = conda.pairs(self._builder.downloads) if has_choice else {}
        with self._builder.progress.task("solving for", "the interpreters", len(pairs)) as advance:

            def solve(pair: _Pair) -> Lock | str:
                found = self._interpreter(pair, built_for)
                advance(1)
                return found

            return dict(zip(pairs, parallel_map(solve, pairs, cores() + 1), strict=True))

    def _interpreter(self, pair: _Pair, built_for: Mapping[str, list[str]]) -> Lock | str:
        """Solve for a pair. One that no build has is known without that, which takes seconds."""
        python, openssl = pair
        lacking = f"conda-forge has no build of Python {python}" + (
            f" for OpenSSL {openssl}" if openssl else ""
        )
        series = {version: set(map(openssl_series, libraries)) for version, libraries in built_for.items()}
        with_openssl = [version for version in series if openssl_series(openssl or "") in series[version]]
        is_known = with_openssl and any(is_within(version, python) for version in series)
        if is_known and not any(is_within(version, python) for version in with_openssl):
            return lacking
        try:
            return self._builder.locker.interpreter(python, openssl)
        except conda.NoBuild:
            return lacking

    def _packages_by_python(self) -> dict[str, CellPackages | str]:
        pairs = {lock.python: pair for pair, lock in self._interpreters.items() if isinstance(lock, Lock)}
        with self._builder.progress.task("choosing", "each value's companions"):
            found = dict(zip(pairs, parallel_map(self._packages_on, pairs.values(), cores()), strict=True))
            jobs = [
                (packages, name, version)
                for packages in found.values()
                for name, versions in self._releases.items()
                for version in versions.values()
                if version and not isinstance(packages, str)
            ]
            titles = parallel_map(lambda job: job[0].prepare(job[1], job[2]), jobs, AT_ONCE)
        self.titles |= {name: title for (_, name, _), title in zip(jobs, titles, strict=True) if title}
        return found

    def _packages_on(self, pair: _Pair) -> CellPackages | str:
        builder, own = self._builder, self.subject.own.python if self.subject.own else None
        recipe = self.subject.recipe.but(python=pair[0], openssl=pair[1], locks=None)
        if claim := unmet_condition(self.subject.conditions, builder.locker.interpreter(*pair).python):
            return f"{claim}, and not for Python {pair[0]}"
        try:
            given = given_on(builder.locker, builder.downloads, recipe, self._releases, own)
        except Impossible as reason:
            return str(reason)
        return CellPackages(given, recipe, self._releases)

    def _packages_at(self, values: Mapping[str, str]) -> CellPackages:
        lock = self._interpreters[self._pair(values)]
        found = lock if isinstance(lock, str) else self._packages[lock.python]
        if isinstance(found, str):
            raise Impossible(found)
        return found

    def _pins_at(self, values: Mapping[str, str]) -> tuple[str, ...]:
        releases = {name: versions[values[name]] for name, versions in self._releases.items()}
        return self._packages_at(values).pins(releases)

    def cell(self, point: Point) -> Cell:
        """Return a possible cell, with a pin for each of its packages."""
        values, pins = self._values(point), self._pins[point]
        cell = self.subject.variants[values[VARIANT]] if VARIANT in values else self.subject.cell
        if self.subject.fetch:
            cell = with_lab_fetch(cell, list(map(package_name, pins)), self.subject.fetch)
        if SERVER in values:
            profile = None if values[SERVER] in (DEFAULT_SERVER, NONE) else values[SERVER]
            cell = cell.but(server=cell.server.but(name=profile))
        others = ",".join(f"{key}={value}" for key, value in values.items() if key not in (PYTHON, VARIANT))
        python = values.get(PYTHON, cell.label.python)
        label = cell.label.but(python=python, suffixes=(others,) if others else (), change=others or None)
        remarks = Remarks(note=cell.remarks.note, highlight=(*self._releases,), skipped=cell.remarks.skipped)
        sampling = Sampling(1 if cell.sampling.measure else cell.sampling.samples)
        return cell.but(
            label=label, environment=self._recipe(values, pins), remarks=remarks, sampling=sampling
        )

    def _recipe(self, values: Mapping[str, str], pins: tuple[str, ...]) -> Recipe:
        given, (python, openssl) = self.subject.recipe, self._pair(values)
        absent = (name for name in self._releases if values[name] == NONE)
        recipe = given.but(python=python, openssl=openssl, requirements=pins, constraints=(), locks=None)
        day = self._packages_at(values).build_day
        return recipe.but(skip=tuple(sorted({*given.skip, *absent})), as_of=day, as_written=True)

    @cached_property
    def own_point(self) -> Point | None:
        """The user's own cell, if the grid has it."""
        own = [(axis, self.subject.own_value(axis)) for axis in self.axes]
        point = tuple(axis.values.index(value) for axis, value in own if value in axis.values)
        return point if point in self._pins else None

    @property
    def openssl_by_python(self) -> dict[str, str]:
        """The OpenSSL that each Python brings, where that moves without being an axis."""
        locks = {pair[0]: lock for pair, lock in self._interpreters.items() if isinstance(lock, Lock)}
        found = {python: lock.conda_version(OPENSSL) for python, lock in locks.items()}
        moves = len(set(map(openssl_series, found.values()))) > 1
        return found if moves and all(axis.key != OPENSSL for axis in self.axes) else {}

    def replaced_pins(self, axis: Axis) -> dict[str, set[str]]:
        """Return the user's pins that give way to suit a value of the axis, for each value that has any."""
        found: dict[str, set[str]] = {}
        for (python, _), lock in self._interpreters.items():
            packages = self._packages[lock.python] if isinstance(lock, Lock) else lock
            if isinstance(packages, str):
                continue
            if axis.key == PYTHON:
                found.setdefault(python, set()).update(packages.replaced_pins())
            for value, version in self._releases.get(axis.key, {}).items():
                found.setdefault(value, set()).update(
                    packages.replaced_pins((axis.key, version)) if version else ()
                )
        return {value: found[value] for value in axis.values if found.get(value)}
