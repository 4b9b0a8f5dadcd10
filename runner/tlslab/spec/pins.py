"""Compares two sets of pinned packages."""

from collections.abc import Mapping

from packaging.utils import canonicalize_name


def changed_pins(before: Mapping[str, str], after: Mapping[str, str]) -> dict[str, str | None]:
    """Return the new version of each package that differs, by canonical name. One that is gone has None."""
    old, new = ({canonicalize_name(name): pin for name, pin in pins.items()} for pins in (before, after))
    return {name: new.get(name) for name in sorted(old | new) if old.get(name) != new.get(name)}
