"""Reads what each call was waiting for at a hang or a timeout, and who held it."""

from collections.abc import Sequence
from dataclasses import dataclass

from tlslab.execution.observation import Observation


@dataclass(frozen=True)
class Awaited:
    """One thing that a call waited for."""


def awaited_in(seen: Observation) -> Sequence[Awaited]:
    return ()


def joined(timed: Sequence[Awaited], look: Sequence[Awaited]) -> Sequence[Awaited]:
    """Add what a watched run saw to the timed run's waits."""
    return look or timed
