"""Tells when to stop guessing at a package, since its other releases had the very same fault."""

from collections.abc import Iterator, Sequence

from packaging.version import Version

from tlslab.fixes.candidate import Candidate
from tlslab.spec.change import Pin
from tlslab.spec.release import Package

_ANYWHERE = 2
"""After so many in one direction, only a release beyond them all is tried."""
_MOST = 3


def is_given_up(package: Package, version: Version, fruitless: Sequence[Candidate]) -> bool:
    is_up = version > package.version
    tried = [one for one in _moves_of(package.name, fruitless) if (one > package.version) == is_up]
    is_beyond = all(version > one if is_up else version < one for one in tried)
    return len(tried) >= (_MOST if is_beyond else _ANYWHERE)


def _moves_of(name: str, candidates: Sequence[Candidate]) -> Iterator[Version]:
    """Yield the releases that the package was moved to for its own sake, and not in a group."""
    for candidate in candidates:
        match candidate.changes:
            case (Pin(requirement=text),) if text.startswith(f"{name}=="):
                yield Version(text.partition("==")[2])
