"""Finds the release that has a name which the error says is missing, by reading releases and running none."""

import builtins
import itertools
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from packaging.version import Version

from tlslab.analysis.judgement import Judgement
from tlslab.environments.index_catalog import IndexCatalog
from tlslab.fixes.versions.clues import said_by
from tlslab.fixes.versions.suspects import Suspect
from tlslab.search.boundary import first_true
from tlslab.spec.release import Package, Release, owner_of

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

    def files(self) -> str:
        """Return a pattern for the path of its module."""
        return rf"(^|/){self.module.replace('.', '/')}(/__init__)?\.(py|.*so)$" if self.module else _ANY_CODE

    def place(self) -> list[str]:
        """Return patterns for the file that should have the name."""
        if self.kind:
            return [rf"\bclass {self.kind}\b"]
        return [rf"\bdef {self.function}\("] if self.function else []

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


def missing_in(result: Judgement) -> Missing | None:
    found = (re.search(pattern, text) for text in said_by(result) for pattern in _ERRORS)
    missing = next((Missing(**match.groupdict()) for match in found if match), None)
    return None if missing and missing.is_of_a_builtin else missing


def nearest_holder(catalog: IndexCatalog, suspects: Mapping[str, Suspect], missing: Missing) -> Holder | None:
    owner = owner_of(missing.module or "", [suspect.package for suspect in suspects.values()])
    if missing.is_in_stdlib or not (owner or missing.name):
        return None
    files = missing.files() if owner else _ANY_CODE

    def has_it(name: str, version: Version) -> bool:
        package = catalog.package(name, version)
        if package and f"{missing.module}.{missing.name}" in package.modules:
            return True
        return catalog.contains(name, version, files, [*missing.place(), *missing.definition()])

    holders = [owner] if owner else _likely_holders(catalog, suspects, missing)
    lacking = (package for package in holders if not has_it(package.name, package.version))
    for package in itertools.islice(lacking, _MOST_HOLDERS):
        has_name = partial(has_it, package.name)
        for row in _ever_further(package.version, catalog.releases(package.name)):
            if has_name(row[-1]):
                return Holder(package.name, row[first_true(row[:-1], has_name)], missing)
    return None


def _likely_holders(
    catalog: IndexCatalog, suspects: Mapping[str, Suspect], missing: Missing
) -> Iterator[Package]:
    """Yield the suspects that should have the name. Without a place, one that mentions it only uses it."""
    for package in [s.package for s in suspects.values() if s.weight >= _LEAST_WEIGHT][:_MOST_READ]:
        has = partial(catalog.contains, package.name, package.version, _ANY_CODE)
        if has(missing.place()) if missing.place() else not has([rf"\b{missing.name}\b"]):
            yield package


def _ever_further(start: Version, releases: Sequence[Release]) -> Iterator[Sequence[Version]]:
    """Yield stretches of older and newer releases by turns. Each ends 1, 2, 4... series from the start."""

    def stretches(versions: Sequence[Version]) -> list[Sequence[Version]]:
        in_order = sorted(enumerate(versions), key=lambda pair: pair[1])
        ends = sorted({version.release[:2]: at for at, version in in_order}.values())
        stops = sorted({0, *(ends[min(away, len(ends)) - 1] + 1 for away in _SERIES_AWAY if ends)})
        return [versions[first:stop] for first, stop in itertools.pairwise(stops)]

    older = [one.version for one in reversed(releases) if one.version < start]
    newer = [one.version for one in releases if one.version > start]
    by_turns = itertools.zip_longest(stretches(older), stretches(newer))
    return (stretch for turn in by_turns for stretch in turn if stretch)
