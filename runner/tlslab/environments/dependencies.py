"""Turns requirements into `Dependency` values, and merges them."""

from collections.abc import Iterable
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tlslab.base.errors import UsageError
from tlslab.spec.release import Dependency


def dependency_of(requirement: Requirement, extra: str | None = None) -> Dependency:
    extras = frozenset(map(canonicalize_name, requirement.extras))
    return Dependency(canonicalize_name(requirement.name), requirement.specifier, extra, extras)


def pins_in(dep: Dependency) -> list[str]:
    return [s.version for s in dep.specifier if s.operator in ("==", "===") and "*" not in s.version]


def merged(deps: Iterable[Dependency]) -> dict[str, Dependency]:
    found: dict[str, Dependency] = {}
    for dep in deps:
        known = found.get(dep.name, dep)
        dep = replace(dep, specifier=known.specifier & dep.specifier, extras=known.extras | dep.extras)
        pins = sorted(set(pins_in(dep)))
        if len(pins) > 1 and not any(dep.specifier.contains(pin, prereleases=True) for pin in pins):
            raise UsageError(f"{dep.name} is pinned to both {pins[0]} and {pins[-1]}. Keep one line.")
        found[dep.name] = dep
    return found
