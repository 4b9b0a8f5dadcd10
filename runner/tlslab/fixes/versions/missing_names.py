"""Finds the release that has a name which the error says is missing, by reading releases and running none."""

import builtins
import itertools
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from packaging.version import Version

from tlslab.fixes.versions.catalog import Catalog
from tlslab.fixes.versions.suspects import Suspect, said_by
from tlslab.results.model import CellResult
from tlslab.search.boundary import first_true
from tlslab.spec.release import Package, owner_of

_ANY_CODE = r"\.(py|so)$"
_MOST_READ = 12
_MOST_HOLDERS = 3
_LEAST_WEIGHT = 0.3
_SERIES_AWAY = (1, 2, 4, 8, 16, 32)

_ERRORS = (
    r"cannot import name '?(?P<name>\w+)'?(?: from '(?P<module>[\w.]+)')?",
    r"module '(?P<module>[\w.]+)' has no attribute '(?P<name>\w+)'",
    r"'module' object has no attribute '(?P<name>\w+)'",
    r"'(?P<kind>\w+)'(?: object)? has no attribute '(?P<name>\w+)'",
    r"(?:(?P<kind>\w+)\.)?(?P<function>\w+)\(\) got an unexpected keyword argument '(?P<name>\w+)'",
    r"No module named '(?P<module>\w+\.[\w.]+)'",
)


@dataclass(frozen=True)
class Missing:
    """What an error says is not there: a name in a module or a class, an argument, or a whole module."""

    name: str | None = None
    module: str | None = None
    kind: str | None = None
    function: str | None = None

    def __str__(self) -> str:
        return f"`{self.name or self.module}`"

    @property
    def is_in_stdlib(self) -> bool:
        return (self.module or "").split(".")[0] in sys.stdlib_module_names

    @property
    def is_of_a_builtin(self) -> bool:
        return self.kind == "NoneType" or isinstance(getattr(builtins, self.kind or "", None), type)

    def place(self) -> list[str]:
        """Patterns for the file that should have the name."""
        return (
            [rf"\bclass {self.kind}\b"]
            if self.kind
            else [rf"\bdef {self.function}\("]
            if self.function
            else []
        )

    def definition(self) -> list[str]:
        if self.function:
            return [rf"(?s)\bdef {self.function}\((?:(?!\)\s*(?::|->)).)*?\b{self.name}\s*[:=,)]"]
        if self.kind:
            return [rf"(?m)(?:\bdef |\bself\.|^ +){self.name}\s*[(:=]"]
        name = self.name
        defined = rf"^[ \t]*(?:(?:async )?def |class |\w+ as )?{name}[ \t]*(?:[(:=,]|$)"
        imported = rf"^[ \t]*(?:from|import) .*\b{name}\b"
        in_a_table = rf"""["'\x00_]{name}["'\x00]"""  # of a compiled module, or of lazy attributes
        return [f"(?m){defined}|{imported}|{in_a_table}"] if name else []


@dataclass(frozen=True)
class Holder:
    """A package that lacks the name, and its nearest release that has it."""

    name: str
    version: Version
    missing: Missing


def missing_in(result: CellResult) -> Missing | None:
    found = (re.search(pattern, text) for text in said_by(result) for pattern in _ERRORS)
    missing = next((Missing(**match.groupdict()) for match in found if match), None)
    return None if missing and missing.is_of_a_builtin else missing


def nearest_holder(catalog: Catalog, suspects: Mapping[str, Suspect], missing: Missing) -> Holder | None:
    owner = owner_of(missing.module or "", [suspect.package for suspect in suspects.values()])
    if missing.is_in_stdlib or not (owner or missing.name):
        return None
    files = _ANY_CODE
    if owner and missing.module:
        files = rf"(^|/){missing.module.replace('.', '/')}(/__init__)?\.(py|.*so)$"

    def has_it(name: str, version: Version) -> bool:
        package = catalog.package(name, version)
        if package and f"{missing.module}.{missing.name}" in package.modules:
            return True
        return catalog.contains(name, version, files, [*missing.place(), *missing.definition()])

    def first_with_it(name: str, row: Sequence[Version]) -> Version:
        return row[first_true(len(row) - 1, lambda at: has_it(name, row[at]))]

    def may_hold(package: Package) -> bool:
        """Where the error names no place, a package that mentions the name is taken to be its user."""
        if place := missing.place():
            return catalog.contains(package.name, package.version, files, place)
        return not catalog.contains(package.name, package.version, files, [rf"\b{missing.name}\b"])

    likely = [s.package for s in suspects.values() if s.weight >= _LEAST_WEIGHT][:_MOST_READ]
    lacking = (p for p in ([owner] if owner else filter(may_hold, likely)) if not has_it(p.name, p.version))
    for package in itertools.islice(lacking, _MOST_HOLDERS):
        versions = [release.version for release in catalog.releases(package.name)]
        older = [version for version in reversed(versions) if version < package.version]
        newer = [version for version in versions if version > package.version]
        for row in _ever_further(older, newer):
            if has_it(package.name, row[-1]):
                return Holder(package.name, first_with_it(package.name, row), missing)
    return None


def _ever_further(*directions: Sequence[Version]) -> Iterator[Sequence[Version]]:
    """Stretches of releases, in each direction by turns. Each ends 1, 2, 4... series away, or at the end."""

    def stretches(versions: Sequence[Version]) -> list[Sequence[Version]]:
        in_order = sorted(enumerate(versions), key=lambda pair: pair[1])
        ends = sorted({version.release[:2]: at for at, version in in_order}.values())
        stops = sorted({0, *(ends[min(away, len(ends)) - 1] + 1 for away in _SERIES_AWAY if ends)})
        return [versions[start:stop] for start, stop in itertools.pairwise(stops)]

    by_turns = itertools.zip_longest(*map(stretches, directions))
    return (stretch for turn in by_turns for stretch in turn if stretch)
