"""Moves of installed packages that leave no new declared conflict, since pip refuses to install one."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from tlslab.environments.index_catalog import IndexCatalog
from tlslab.environments.resolver import ResolutionRequest, Unresolvable, resolve
from tlslab.spec.release import Dependency, Package, Release, current_on, exactly, python_date

Pins = dict[str, Version]


class Moves:
    def __init__(self, catalog: IndexCatalog, installed: Mapping[str, Package], python: str) -> None:
        self._catalog = catalog
        self._installed = installed
        self._python = python

    def accepted(self, name: str, packages: Mapping[str, Package] | None = None) -> list[Release]:
        """Return the releases that the other packages accept, except those that object today as well."""
        today = self._installed[name].version
        limits = [
            need
            for other in (packages or self._installed).values()
            for need in other.dependencies
            if need.name == name
            and not need.extra
            and (need.accepts(today) or other is not self._installed[other.name])
        ]
        return [r for r in self._catalog.releases(name) if all(need.accepts(r.version) for need in limits)]

    def satisfied_by(self, name: str, version: Version) -> list[Package]:
        """Return the packages that refuse the installed release of a package, and accept this one."""
        today = self._installed[name].version
        refusing = (package for package in self._installed.values() if not package.accepts(name, today))
        return [package for package in refusing if package.accepts(name, version)]

    def with_others(self, package: Package) -> Pins | None:
        """Return the package's pin, then each that must move or be added for it. None if no set was found."""
        kept = [Dependency(name, SpecifierSet()) for name in self._installed if name != package.name]
        day = max(package.day, python_date(self._python)) if package.day else None
        problem = ResolutionRequest([exactly(package.name, package.version), *kept], self._installed, day=day)
        try:
            solution = resolve(self._catalog, problem)
        except Unresolvable:
            return None
        moved = {name: one.version for name, one in solution.items() if one is not self._installed.get(name)}
        return {package.name: package.version} | dict(sorted(moved.items()))

    def brought_by(self, package: Package, pins: Pins) -> Pins:
        """Return what a move adds or takes back, if the installed release takes it too. It may be enough."""
        others = {name: version for name, version in pins.items() if name != package.name}
        goes_on = any(
            name in self._installed and v > self._installed[name].version for name, v in others.items()
        )
        is_taken = all(package.declares(name) and package.suits(name, v) for name, v in others.items())
        return others if is_taken and not goes_on else {}

    def to_day(self, members: Sequence[Package], day: date, upward: bool) -> Pins:
        """Return pins that take each package to its release of that day, or as near as the others accept."""
        packages = dict(self._installed)
        pins: Pins = {}
        for package in _dependents_first(members):
            accepted = self.accepted(package.name, packages)
            release = current_on(accepted, day) or next(iter(accepted), None)
            if not release or release.version == package.version:
                continue
            is_right_way = (release.version > package.version) == upward
            if is_right_way and (moved := self._catalog.package(package.name, release.version)):
                packages[package.name], pins[package.name] = moved, moved.version
        return pins


def _dependents_first(packages: Sequence[Package]) -> Iterator[Package]:
    """Yield each package before those that it requires, so that its new limits are known in time."""
    left = list(packages)
    while left:
        free = (one for one in left if not any(other.requires(one.name) for other in left))
        left.remove(package := next(free, left[0]))
        yield package
