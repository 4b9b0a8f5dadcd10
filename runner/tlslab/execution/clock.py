"""Moves the clock of a run under an injection: the agent looks at the client, and the server says how far."""

import math
import time

from tlslab.backends.channel import Channel, Message
from tlslab.execution.server_client import SiteHandle
from tlslab.spec.cell import Cell

OVER, ENOUGH = "over", "enough"
"""The client would wait for ever; or it goes on and on, and has shown all that it can."""
_REST = 0.02
_RESTLESS_AFTER = 2.0
"""If the client has not been seen asleep for this long, its clock moves while it works."""


class ClockMover:
    def __init__(self, agent: Channel, site: SiteHandle, cell: Cell) -> None:
        self._agent = agent
        self._site = site
        self._is_service = cell.load.is_service
        reads_sockets = cell.server.inject and cell.server.inject.name == "idle-drop"
        self._oldest_sockets = 0 if reads_sockets else 0.05 if self._is_service else 3600
        self._is_looking = False
        self._next_look = 0.0
        self._asleep_at = self._awake_at = time.monotonic()
        self._moved_at = -math.inf
        self._stood_still = False
        self.ending = ""

    @property
    def pause(self) -> float | None:
        """The seconds until `step` is due, unless a message comes first. None if only one can make it so."""
        return None if self._is_looking or self.ending else max(self._next_look - time.monotonic(), 0)

    @property
    def is_moving(self) -> bool:
        return time.monotonic() - self._moved_at < _RESTLESS_AFTER

    def step(self, message: Message) -> None:
        """Take the agent's answer, if this is one, and ask for the next look when that is due."""
        if "clock" in message:
            self._is_looking = False
            self._answer(message["clock"])
        if self.pause == 0:
            self._is_looking = True
            self._agent.send(
                look=[time.monotonic() - self._asleep_at > _RESTLESS_AFTER, self._oldest_sockets]
            )

    def _answer(self, client: Message | None) -> None:
        if not (client and client["is_asleep"]):
            self._awake_at = time.monotonic()
        if client is None:
            self._next_look = time.monotonic() + _REST
            return
        if client["is_asleep"]:
            self._asleep_at = time.monotonic()
        client["asleep_for"] = time.monotonic() - self._awake_at
        client["awaits_work"] = self._is_service and not client["has_callers"]
        seconds, self.ending = self._site.advance(client)
        self._agent.send(move=seconds, is_last=self.ending == OVER)
        if seconds:
            self._moved_at = time.monotonic()
        is_quiet = not seconds and self._stood_still
        self._stood_still = not seconds  # after any activity, the server waits for a second look
        self._next_look = time.monotonic() + (_REST if is_quiet or not client["is_asleep"] else 0)
