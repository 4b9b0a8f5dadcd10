"""Reads what each greenlet, task or thread of a watched run did, and when."""

from tlslab.execution.observation import Observation
from tlslab.results.model import Activity


def activity_in(seen: Observation, patching: Observation | None) -> Activity | None:
    return None
