"""Spells pins, and compares two sets of them."""

from collections.abc import Collection, Mapping

from packaging.utils import canonicalize_name


def changed_pins(before: Mapping[str, str], after: Mapping[str, str]) -> dict[str, str | None]:
    """Return the new version of each package that differs, by canonical name. One that is gone has None."""
    old, new = ({canonicalize_name(name): pin for name, pin in pins.items()} for pins in (before, after))
    return {name: new.get(name) for name in sorted(old | new) if old.get(name) != new.get(name)}


def with_extras(name: str, extras: Collection[str]) -> str:
    return f"{name}[{','.join(sorted(extras))}]" if extras else name
