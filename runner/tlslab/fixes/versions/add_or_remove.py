"""Removing a package that the script does not import, and adding one that an installed package declares.

A name in an import is never taken for the name of a package: that would run a stranger's code.
"""

import re
from collections.abc import Iterator, Mapping

from packaging.utils import canonicalize_name

from tlslab.fixes.candidate import Candidate, FaultContext
from tlslab.fixes.versions.catalog import Catalog
from tlslab.fixes.versions.missing_names import missing_in
from tlslab.fixes.versions.moves import RemovalWithOthers
from tlslab.fixes.versions.suspects import (
    Suspect,
    best_promise,
    imported_by_user,
    said_by,
    suspects_of,
    words_of,
)
from tlslab.spec.change import Pin, Removal
from tlslab.spec.release import Package, current_on, python_date

MOST_PROMISE = 0.9

_SETUPTOOLS = "setuptools"
_MISSING_MODULE = re.compile(r"No module named '?(\w+)")
_MOST_REMOVED = 3
_EACH_DEPENDENT = 0.6
_LEAST_WEIGHT = 0.3


def propose(clues: FaultContext) -> Iterator[Candidate]:
    if not (clues.catalog and clues.result.python):
        return
    installed = clues.catalog.installed(clues.result.packages)
    suspects = suspects_of(clues, installed)
    yield from _setuptools(clues, clues.catalog, clues.result.python, installed)
    others = [*_removals(clues, suspects, installed), *_extras(clues, suspects)]
    best: dict[str, Candidate] = {}
    for candidate in sorted(others, key=lambda candidate: candidate.priority.key):
        best.setdefault(candidate.name, candidate)  # several packages may declare the same extra
    yield from best.values()


def _removals(
    clues: FaultContext, suspects: Mapping[str, Suspect], installed: Mapping[str, Package]
) -> Iterator[Candidate]:
    """Libraries use what they find installed, so a package can do harm by being there."""
    wanted = imported_by_user(clues, installed)
    shown: dict[str, str] = {canonicalize_name(name): name for name in clues.result.packages}
    for name, suspect in suspects.items():
        going = _with_dependents(name, installed)
        if len(going) <= _MOST_REMOVED and all(one in shown and one not in wanted for one in going):
            first, *others = (shown[one] for one in going)
            share = (0.8 if suspect.is_seen else 0.6) * _EACH_DEPENDENT ** len(others)
            yield Candidate(
                name=f"remove {' '.join((first, *others))}",
                changes=(RemovalWithOthers(first, tuple(others)) if others else Removal(first),),
                note="" if others else "no installed package requires it",
                promise=best_promise(clues.result) * suspect.weight * share,
            )


def _with_dependents(name: str, installed: Mapping[str, Package]) -> list[str]:
    """The package, and all that would bring it back if they stayed."""
    found = [name]
    for one in found:
        found += [
            other.name for other in installed.values() if other.requires(one) and other.name not in found
        ]
    return found


def _extras(clues: FaultContext, suspects: Mapping[str, Suspect]) -> Iterator[Candidate]:
    result = clues.result
    error, findings, output = said_by(result)
    in_error, in_output = _names_in(f"{error} {findings}"), _names_in(output)
    # A library that lacks an optional package may fall back in silence, but it loses no name by that.
    unnamed = 0.15 if missing_in(result) else 0.4
    for suspect in suspects.values():
        package = suspect.package
        absent: dict[str, set[str]] = {}
        for need in package.dependencies:
            if need.extra and need.name not in suspects and not need.is_for_developers:
                absent.setdefault(need.extra, set()).add(need.name)
        for extra, names in absent.items():
            signs = {_bare(name) for name in (extra, *names)}
            share = 1 if signs & in_error else 0.7 if signs & in_output else unnamed * suspect.weight
            if suspect.weight >= _LEAST_WEIGHT:
                yield Candidate(
                    name=f"add {', '.join(sorted(names))}",
                    changes=(Pin(f"{package.name}[{extra}]=={package.version}"),),
                    note=f"{package.name} declares it, as its extra `{extra}`",
                    # An extra that asks for less is the smaller change.
                    promise=best_promise(result) * share * (0.9 + 0.1 * suspect.weight) * 0.99 ** len(names),
                )


def _bare(name: str) -> str:
    """The name without what a package's name adds to its module's: PySocks holds `socks`."""
    return re.sub(r"^python-?|^py-?|-?py(thon)?$", "", canonicalize_name(name))


def _names_in(text: str) -> set[str]:
    return {_bare(word.split(".")[0]) for word in words_of(text)} - {""}


def _setuptools(
    clues: FaultContext, catalog: Catalog, python: str, installed: Mapping[str, Package]
) -> Iterator[Candidate]:
    """Packages use setuptools without declaring it, because Python used to put it in every environment."""
    result = clues.result
    missing = set(_MISSING_MODULE.findall(f"{result.error or ''}\n{result.output}"))

    def provides(package: Package | None) -> bool:
        # It carries the distutils that Python dropped as `setuptools._distutils`.
        names = missing | {f"{_SETUPTOOLS}._{module}" for module in missing}
        return bool(package and names & package.modules)

    if not missing or provides(installed.get(_SETUPTOOLS)):
        return
    releases = catalog.releases(_SETUPTOOLS)
    oldest = current_on(releases, python_date(python)) or next(iter(releases), None)
    if not (oldest and provides(catalog.package(_SETUPTOOLS, oldest.version))):
        return
    days = [package.day for package in installed.values() if package.day]
    newest = current_on(releases, max([*days, python_date(python)])) or releases[-1]
    last_of_major = {
        r.version.major: r.version for r in releases if oldest.version <= r.version <= newest.version
    }
    for version in reversed(last_of_major.values()):
        if provides(catalog.package(_SETUPTOOLS, version)):
            pin = f"{_SETUPTOOLS}=={version}"
            yield Candidate(
                name=pin, changes=(Pin(pin),), note="it has the missing module", promise=MOST_PROMISE
            )
            return
