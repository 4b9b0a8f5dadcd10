"""Spells pins, and compares two sets of them."""

from collections.abc import Collection, Iterable, Mapping

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tlslab.spec.repository import is_git


def spelled(name: str, pin: str) -> str:
    """Return a pin as a requirement. A pin is a version, or a commit as `git+URL@COMMIT`."""
    return f"{name} @ {pin}" if is_git(pin) else f"{name}=={pin}"


def with_commits(versions: Mapping[str, str], requirements: Iterable[str]) -> dict[str, str]:
    """Return the versions, with its commit for each package whose last requirement names a repository."""
    urls = {canonicalize_name(one.name): one.url for one in map(Requirement, requirements)}
    return {name: urls.get(canonicalize_name(name)) or version for name, version in versions.items()}


def changed_pins(before: Mapping[str, str], after: Mapping[str, str]) -> dict[str, str | None]:
    """Return the new version of each package that differs, by canonical name. One that is gone has None."""
    old, new = ({canonicalize_name(name): pin for name, pin in pins.items()} for pins in (before, after))
    return {name: new.get(name) for name in sorted(old | new) if old.get(name) != new.get(name)}


def with_extras(name: str, extras: Collection[str]) -> str:
    return f"{name}[{','.join(sorted(extras))}]" if extras else name
