"""Requirements as `Need`s."""

from collections.abc import Iterable
from dataclasses import replace

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tlslab.base.errors import UsageError
from tlslab.spec.release import Need


def need_of(requirement: Requirement, extra: str | None = None) -> Need:
    extras = frozenset(map(canonicalize_name, requirement.extras))
    return Need(canonicalize_name(requirement.name), requirement.specifier, extra, extras)


def pins_in(need: Need) -> list[str]:
    return [s.version for s in need.specifier if s.operator in ("==", "===") and "*" not in s.version]


def merged(needs: Iterable[Need]) -> dict[str, Need]:
    """One requirement for each package."""
    found: dict[str, Need] = {}
    for need in needs:
        known = found.get(need.name, need)
        need = replace(need, specifier=known.specifier & need.specifier, extras=known.extras | need.extras)
        pins = sorted(set(pins_in(need)))
        if len(pins) > 1 and not any(need.specifier.contains(pin, prereleases=True) for pin in pins):
            raise UsageError(f"{need.name} is pinned to both {pins[0]} and {pins[-1]}. Keep one line.")
        found[need.name] = need
    return found
