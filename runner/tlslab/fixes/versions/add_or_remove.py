"""Removing a package that the script does not import, and adding one that an installed package declares.

A name in an import is never taken for the name of a package: that would run a stranger's code.
"""

import bisect
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial

from packaging.utils import canonicalize_name
from packaging.version import Version

from tlslab.analysis.findings.no_deadline import NoDeadline
from tlslab.environments.index_catalog import IndexCatalog
from tlslab.fixes.candidate import Candidate, FaultContext
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.safety import Safety
from tlslab.fixes.versions import removal_harm
from tlslab.fixes.versions.clues import WORD, complaints_in, said_by
from tlslab.fixes.versions.package_change import PackageChange, is_unchanged
from tlslab.fixes.versions.suspects import Suspect, best_priority, imported_by_user, suspects_of
from tlslab.spec.change import Pin, Removal
from tlslab.spec.release import Package, Release, current_on, python_date

BEST = Priority(Tier.LIKELY)

_SETUPTOOLS = "setuptools"
_OF_SETUPTOOLS = (_SETUPTOOLS, "pkg_resources", "distutils")
_MISSING_MODULE = re.compile(r"No module named '?(\w+)")
_MOST_REMOVED = 3
_EACH_DEPENDENT = 0.6
_LEAST_WEIGHT = 0.3
_UNSAFE = 0.6


def propose(context: FaultContext) -> Iterator[Candidate]:
    if not (context.catalog and context.result.python) or NoDeadline.among(context.result.findings):
        return
    installed = context.catalog.installed(context.result.packages)
    suspects = suspects_of(context, installed)
    yield from _setuptools(context, context.catalog, context.result.python, installed)
    others = [*_removals(context, suspects, installed), *_extras(context, suspects)]
    best: dict[str, Candidate] = {}
    for candidate in sorted(others, key=lambda candidate: candidate.priority.key):
        best.setdefault(candidate.name, candidate)  # several packages may declare the same extra
    yield from _safe_first(context, context.catalog, best.values())


def _safe_first(
    context: FaultContext, catalog: IndexCatalog, ordered: Iterable[Candidate]
) -> Iterator[Candidate]:
    """Put off each removal that is unsafe, and declare why. Finding out reads files, so it waits its turn."""
    waiting = list(ordered)
    while waiting:
        candidate = waiting.pop(0)
        if candidate.safety.is_safe and (cautions := _of_removal(context, catalog, candidate)):
            later = replace(candidate, priority=candidate.priority.scaled(_UNSAFE), safety=Safety(cautions))
            bisect.insort(waiting, later, key=lambda one: one.priority.key)
        else:
            yield candidate


def _of_removal(context: FaultContext, catalog: IndexCatalog, candidate: Candidate) -> tuple[str, ...]:
    (removal,) = candidate.changes
    if not (isinstance(removal, Removal) and is_unchanged(context.cell)):
        return ()
    pins: dict[str, str | None] = {canonicalize_name(name): None for name in (removal.name, *removal.others)}
    return tuple(removal_harm.cautions(PackageChange.of(catalog, pins), context.cell, context.files))


def _removals(
    context: FaultContext, suspects: Mapping[str, Suspect], installed: Mapping[str, Package]
) -> Iterator[Candidate]:
    """Propose to remove what the run points at and the user does not import. Libraries use what they find."""
    wanted = imported_by_user(context, installed)
    shown: dict[str, str] = {canonicalize_name(name): name for name in context.result.packages}
    for name, suspect in suspects.items():
        going = _with_dependents(name, installed)
        is_spare = len(going) <= _MOST_REMOVED and all(one in shown and one not in wanted for one in going)
        if suspect.observation and is_spare:
            first, *others = (shown[one] for one in going)
            # After the best moves, since code that did not run may need what a library does with it.
            share = (0.6 if suspect.is_seen else 0.45) * _EACH_DEPENDENT ** len(others)
            yield Candidate(
                name=f"remove {' '.join((first, *others))}",
                changes=(Removal(first, tuple(others)),),
                note="" if others else "no installed package requires it",
                priority=best_priority(context.result).scaled(suspect.weight * share),
                observation=suspect.observation,
            )


def _with_dependents(name: str, installed: Mapping[str, Package]) -> list[str]:
    """Return the package, and all that would bring it back if they stayed."""
    found = [name]
    for one in found:
        found += [p.name for p in installed.values() if p.requires(one) and p.name not in found]
    return found


def _extras(context: FaultContext, suspects: Mapping[str, Suspect]) -> Iterator[Candidate]:
    """Propose each extra that the run names, or one of whose packages it names."""
    result = context.result
    texts = ((said_by(result)[0], 1.0, "the error"), (complaints_in(result), 0.7, "an error or a warning"))
    for suspect in (one for one in suspects.values() if one.weight >= _LEAST_WEIGHT):
        package = suspect.package
        for extra, names in _absent_extras(package, suspects).items():
            for text, share, where in texts:
                named = [name for name in sorted(names) if _bare(name) in _names_in(text)]
                named += [f"{package.name}[{extra}]"] if f"{package.name}[{extra}]" in text.lower() else []
                size = 0.99 ** len(names)  # an extra that asks for less is the smaller change
                if named:
                    yield Candidate(
                        name=f"add {', '.join(sorted(names))}",
                        changes=(Pin(f"{package.name}[{extra}]=={package.version}"),),
                        priority=best_priority(result).scaled(share * (0.9 + 0.1 * suspect.weight) * size),
                        note=f"{package.name} declares it, as its extra `{extra}`",
                        observation=f"{where} names {named[0]}, which is not installed",
                    )


def _absent_extras(package: Package, installed: Container[str]) -> dict[str, set[str]]:
    """Return what is not installed of each extra, other than those for the package's developers."""
    absent: dict[str, set[str]] = {}
    for need in package.dependencies:
        if need.extra and need.name not in installed and not package.is_for_developers(need.extra):
            absent.setdefault(need.extra, set()).add(need.name)
    return absent


def may_bring(context: FaultContext, module: str) -> bool:
    """Check, with no look-up in an index, whether an addition could bring a top-level module."""
    installed = context.catalog.locked() if context.catalog else {}
    extras = (
        names for package in installed.values() for names in _absent_extras(package, installed).values()
    )
    return module in _OF_SETUPTOOLS or any(_bare(module) == _bare(name) for names in extras for name in names)


def _bare(name: str) -> str:
    """Return the name without what a package's name adds to its module's: PySocks holds `socks`."""
    return re.sub(r"^python-?|^py-?|-?py(thon)?$", "", canonicalize_name(name))


def _names_in(text: str) -> set[str]:
    """Return the words, and the parts of private names: `_anyio_lock` names anyio."""
    words = [word.split(".")[0] for word in WORD.findall(text)]
    parts = [part for word in words if word.startswith("_") for part in word.split("_")]
    return set(map(_bare, [*words, *parts])) - {""}


def _has_any(modules: set[str], package: Package | None) -> bool:
    return bool(package and modules & package.modules)


def _setuptools(
    context: FaultContext, catalog: IndexCatalog, python: str, installed: Mapping[str, Package]
) -> Iterator[Candidate]:
    """Propose setuptools for a missing module. Packages do not declare it, since it used to be everywhere."""
    result = context.result
    missing = set(_MISSING_MODULE.findall(f"{result.error or ''}\n{result.output}"))

    # It carries the distutils that Python dropped as `setuptools._distutils`.
    provides = partial(_has_any, missing | {f"{_SETUPTOOLS}._{module}" for module in missing})
    if missing.isdisjoint(_OF_SETUPTOOLS) or provides(installed.get(_SETUPTOOLS)):
        return
    releases = catalog.releases(_SETUPTOOLS)
    oldest = current_on(releases, python_date(python)) or next(iter(releases), None)
    if not (oldest and provides(catalog.package(_SETUPTOOLS, oldest.version))):
        return
    days = filter(None, (package.day for package in installed.values()))
    newest = current_on(releases, max([*days, python_date(python)])) or releases[-1]

    def last_up_to(end: Release) -> Version | None:
        in_range = (one.version for one in releases if oldest.version <= one.version <= end.version)
        majors = reversed({version.major: version for version in in_range}.values())
        return next((version for version in majors if provides(catalog.package(_SETUPTOOLS, version))), None)

    version = last_up_to(newest)
    if version and catalog.vulnerabilities(_SETUPTOOLS, version):
        version = last_up_to(releases[-1])
    if version:
        pin = f"{_SETUPTOOLS}=={version}"
        seen = f"the run could not import {', '.join(sorted(missing))}"
        yield Candidate(pin, (Pin(pin),), BEST, note="it has the missing module", observation=seen)
