"""Reads what the probe saw of a run's error beyond its text and stack."""

from dataclasses import dataclass

from tlslab.execution.observation import Observation


@dataclass(frozen=True)
class Failure:
    """The exceptions that led to the run's error."""


def failure_in(seen: Observation, patching: Observation | None) -> Failure | None:
    return None


def joined(timed: Failure | None, look: Failure | None) -> Failure | None:
    """Add what a watched run saw to the timed run's failure."""
    return timed or look
