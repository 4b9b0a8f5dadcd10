"""Follows since when units have kept a scheduler from polling its sockets.

No socket is asked whether it is ready. A unit that runs straight after such a time waited for the thread.
"""

from tlslab_probe.type_names import Any  # noqa: F401

FREE_TURNS = 6  # after so many turns in which nobody held the thread, the scheduler has caught up


class Holding(object):
    def __init__(self):
        # type: () -> None
        self.since = None  # type: float | None
        self.until = 0.0
        self.turns = {}  # type: dict[Any, tuple[int, float]]  # by lane: its last such turn, and the start
        self.last_turn = self.free_turns = self.idle_looks = 0

    def add(self, lane, turn, start, end):
        # type: (Any, int, float, float) -> None
        """Note that a unit held the thread. One without a lane is given as None."""
        if self.since is None:
            self.since, self.turns = start, {}
        last_turn, began = self.turns.get(lane, (None, start))
        if turn != last_turn:
            if last_turn is not None:  # it had two turns, so the sockets were polled between them
                self.since = max(self.since, began)
            self.turns[lane] = (turn, start)
        self.until, self.last_turn, self.free_turns = end, turn, 0

    def look(self, turn):
        # type: (int | None) -> None
        """Note the number of the present turn, or None for a scheduler that is in its own code."""
        self.idle_looks = self.idle_looks + 1 if turn is None else 0
        if turn is not None and turn != self.last_turn:
            self.last_turn, self.free_turns = turn, self.free_turns + 1
        if self.idle_looks > 1 or self.free_turns > FREE_TURNS:
            self.since = None

    def held_from(self, parked):
        # type: (float) -> float | None
        """Return from when a unit that was parked at that time could not have run, if others held it up."""
        return max(parked, self.since) if self.since is not None and parked < self.until else None
