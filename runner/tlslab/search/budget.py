"""The time that a search may take."""

import math
import time
from collections.abc import Callable

OVERTIME = 5.0
"""Seconds past a budget in which a proof and its checks may finish. Nothing new is tried in them."""


class OutOfTime(Exception):
    """The budget ended during a wait."""


class Budget:
    def __init__(
        self, seconds: float = math.inf, clock: Callable[[], float] = time.monotonic, overtime: float = 0
    ) -> None:
        self._clock = clock
        self._end = clock() + seconds
        self._overtime = overtime

    @property
    def left(self) -> float:
        return max(0, self._end - self._clock())

    @property
    def is_spent(self) -> bool:
        return not self.left

    @property
    def with_overtime(self) -> "Budget":
        return self.extended(self._overtime)

    def extended(self, seconds: float) -> "Budget":
        """Return a budget that ends so many seconds after this one, and has no overtime."""
        return Budget(self._end - self._clock() + seconds, self._clock)

    def at_most(self, seconds: float) -> "Budget":
        """Return a budget for one step, which ends with this one at the latest, and has no overtime."""
        return Budget(min(seconds, self.left), self._clock)
