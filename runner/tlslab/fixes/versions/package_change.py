"""The packages of an environment before and after a change."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Self

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tlslab.environments.index_catalog import IndexCatalog
from tlslab.spec.cell import Cell, Recipe
from tlslab.spec.release import Dependency, Package


@dataclass(frozen=True)
class PackageChange:
    catalog: IndexCatalog
    before: Mapping[str, Package]
    after: Mapping[str, Package]

    @classmethod
    def of(cls, catalog: IndexCatalog, pins: Mapping[str, str | None]) -> Self:
        """Describe the change to these versions. None removes a package."""
        before = catalog.locked()
        after = {name: package for name, package in before.items() if name not in pins}
        for name, text in pins.items():
            if text:  # a release for another Python has no description
                after[name] = catalog.package(name, Version(text)) or Package(Version(text), None, name)
        return cls(catalog, before, after)

    @property
    def removed(self) -> list[Package]:
        return [package for name, package in self.before.items() if name not in self.after]

    @property
    def arrivals(self) -> list[tuple[Package | None, Package]]:
        """Each new release, after the one that it replaces, if any."""
        pairs = ((self.before.get(name), new) for name, new in self.after.items())
        return [(old, new) for old, new in pairs if not old or old.version != new.version]


def is_unchanged(cell: Cell) -> bool:
    """Check that no earlier step of a fix has moved a package, so that the packages are the user's own."""
    recipe = cell.environment
    return not (isinstance(recipe, Recipe) and (recipe.install or recipe.remove))


def needs_in(packages: Mapping[str, Package], cell: Cell) -> Iterator[tuple[Package, Dependency]]:
    """Yield what each package requires: always, or for an extra that the user or another package asks for."""
    lines = cell.environment.requirements if isinstance(cell.environment, Recipe) else ()
    asked = [(name, "") for name in packages]
    asked += [pair for line in map(Requirement, lines) for pair in _extras(line.name, line.extras)]
    for name, extra in asked:
        for need in packages[name].dependencies if name in packages else ():
            if (need.extra or "") == extra:
                asked += [pair for pair in _extras(need.name, need.extras) if pair not in asked]
                yield packages[name], need


def _extras(name: str, extras: Iterable[str]) -> list[tuple[str, str]]:
    return [(canonicalize_name(name), canonicalize_name(extra)) for extra in sorted(extras)]


def top_modules(modules: Iterable[str]) -> set[str]:
    return {module.partition(".")[0] for module in modules}
