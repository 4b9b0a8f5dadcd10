"""The axes of a grid: what `--vary` asks for, and the values that it comes to."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from tlslab.base.errors import UsageError
from tlslab.base.text import version_numbers
from tlslab.spec.release import VERSION_SHAPES, is_within
from tlslab.spec.servers import ALL, PROFILES, checked_name

PYTHON, OPENSSL, SERVER, VARIANT = "python", "openssl", "server", "variant"
NONE = "none"
"""The value that leaves a package out."""
DEFAULT_SERVER = "default"
MOST_CELLS, MOST_AXES, MOST_VALUES = 100_000, 12, 200

_TITLES = {PYTHON: "Python", OPENSSL: "OpenSSL", SERVER: "the server", VARIANT: "the variant"}
_FORM = "NAME=VALUE,VALUE or NAME=LOW..HIGH, such as requests=2.23.0,2.24.0"


@dataclass(frozen=True)
class Axis:
    name: str
    """As it was typed."""
    values: tuple[str, ...]
    """As they were typed. Once they are `ordered`, none is a range."""
    title: str = ""
    """What a sentence calls it."""

    @property
    def key(self) -> str:
        return canonicalize_name(self.name)

    @property
    def is_package(self) -> bool:
        return self.key not in _TITLES

    @property
    def is_ordered(self) -> bool:
        return self.key not in (SERVER, VARIANT)

    def rank(self, value: str) -> tuple[object, ...]:
        """Return a key that sorts versions, with `none` first. Two spellings of a release get one key."""
        if self.is_package:
            return () if value == NONE else (Version(value),)
        # A series stands for its newest release, and so follows the others.
        return (*version_numbers(value), math.inf), value.lstrip("0123456789.") or "~"

    def ordered(self, values: Iterable[str]) -> "Axis":
        """Return the axis with these values, each once, and versions from the oldest."""
        if not self.is_ordered:
            by_name = {DEFAULT_SERVER if (self.key, one) == (SERVER, NONE) else one: one for one in values}
            return Axis(self.name, tuple(by_name.values()), self.title)
        by_rank = {self.rank(value): value for value in reversed(list(values))}
        return Axis(self.name, tuple(by_rank[rank] for rank in sorted(by_rank)), self.title)

    def value_for(self, version: str) -> str | None:
        """Return the value that stands for a version: the same release, or else its series."""
        if not self.is_ordered:
            return version if version in self.values else None
        if self.is_package:
            return next((one for one in self.values if self.rank(one) == self.rank(version)), None)
        return max((one for one in self.values if is_within(version, one)), key=len, default=None)


def named(name: str, values: Iterable[str] = ()) -> Axis:
    return Axis(name, tuple(values), _TITLES.get(name.lower(), name))


def ends_of(value: str) -> list[str]:
    """Return the two ends of a range, or else the one value."""
    return value.split("..")


def read_axes(texts: Iterable[str]) -> list[Axis]:
    """Read the values of `--vary`, as far as that needs no index. A name that comes twice gains values."""
    axes: dict[str, Axis] = {}
    for text in texts:
        name, values = _split(text)
        known = axes.get(canonicalize_name(name), named(name))
        words = [one for word in values for one in _checked(known, word)]
        axes[known.key] = Axis(known.name, (*known.values, *words), known.title)
    check_size(list(axes.values()))
    return list(axes.values())


def _split(text: str) -> tuple[str, list[str]]:
    name, _, rest = (part.strip() for part in text.partition("="))
    values = [word for word in re.split(r"[,\s]+", re.sub(r"\s*\.\.\s*", "..", rest.lstrip("="))) if word]
    if not values or re.search("[<>~!]", name):
        raise UsageError(f"--vary {text!r} should be {_FORM}")
    try:
        canonicalize_name(name, validate=True)
    except ValueError:
        raise UsageError(f"--vary: {name!r} is not python, openssl, server or a package's name") from None
    return name, values


def _checked(axis: Axis, word: str) -> list[str]:
    if axis.key == SERVER:
        return _servers(word)
    if axis.key == VARIANT:
        return [word]
    if word.lower() == NONE and axis.is_package:
        return [NONE]
    ends = ends_of(word)
    if ends[2:] or not all(ends):
        raise UsageError(f"--vary {axis.name}: {word!r} should be one version, or LOW..HIGH with both ends")
    for end in ends:
        _check_version(axis, end)
    return [word]


def _servers(word: str) -> list[str]:
    if word == ALL:
        return [DEFAULT_SERVER, *PROFILES]
    return [word if word in (DEFAULT_SERVER, NONE) else checked_name(word)]


def _check_version(axis: Axis, text: str) -> None:
    if axis.key in VERSION_SHAPES:
        pattern, example = VERSION_SHAPES[axis.key]
        if not pattern.fullmatch(text):
            raise UsageError(f"--vary {axis.name}: {text!r} is not a version; one looks like {example}")
        return
    try:
        Version(text)
    except InvalidVersion:
        raise UsageError(f"--vary {axis.name}: {text!r} is not a version. Give {_FORM}") from None


def check_size(axes: Sequence[Axis]) -> None:
    """Refuse a grid that is past a limit."""
    if len(axes) > MOST_AXES:
        raise UsageError(f"--vary names {len(axes)} axes, and the limit is {MOST_AXES}.")
    sizes = {axis.name: len(set(axis.values)) for axis in axes}
    for name, size in sizes.items():
        if size > MOST_VALUES:
            raise UsageError(f"--vary {name} has {size} values, and the limit is {MOST_VALUES}. Narrow it.")
    if (cells := math.prod(sizes.values())) > MOST_CELLS:
        factors = " x ".join(f"{size} of {name}" for name, size in sizes.items())
        raise UsageError(
            f"the grid has {cells:,} cells ({factors}), and the limit is {MOST_CELLS:,}. Give fewer values."
        )
