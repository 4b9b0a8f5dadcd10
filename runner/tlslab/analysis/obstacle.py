"""What keeps a run from showing a fault of the code, and that only another command line removes."""

from collections.abc import Iterable
from typing import ClassVar

from pydantic import Field

from tlslab.analysis.typed_finding import TypedFinding


class Obstacle(TypedFinding):
    """A finding that is the run's cause, and that starts no search, if it has `advice` and is no remark."""

    WHAT: ClassVar[str]
    """Names it in the reason for making no search."""

    advice: str = Field("", title="next step")
    """What to run differently, as a clause."""

    @property
    def reason(self) -> str:
        return f"{self.WHAT} is in the way, so there was no search."

    def replaces(self, other: TypedFinding) -> bool:
        """Check whether another finding is only this one's symptom."""
        return False


def without_symptoms(found: Iterable[TypedFinding]) -> list[TypedFinding]:
    found = list(found)
    obstacles = [one for one in found if isinstance(one, Obstacle)]
    return [one for one in found if not any(obstacle.replaces(one) for obstacle in obstacles)]
