"""The gate: holds requests, so that a busy machine cannot hide a client's concurrency."""

import asyncio
import contextlib
import itertools
from collections.abc import Collection

from tlslab_server.ledger import Ledger

QUIET_SECONDS = 2.0
BRIEF_SECONDS = 0.5
MOST_FURTHER_HOLDS = 8


class Gate:
    """Holds delayed requests until `count` are waiting or the client is quiet.

    A hold begins at each request whose number is in `holds`.
    The gate opens for good after its last hold, or after one that reached the count.

    Brief answers may not overlap even for a concurrent client, so the timed run cannot show where its
    burst begins. While such requests come alone from the start, as a log-in does, each is held briefly.
    """

    def __init__(
        self, ledger: Ledger, count: int, quiet: float = QUIET_SECONDS, holds: Collection[int] = (0,)
    ) -> None:
        self._ledger = ledger
        self._count = count
        self._quiet = quiet
        self._holds = set(holds)
        self._arrivals = itertools.count()
        self._hold: asyncio.Event | None = None
        self._seeks_a_burst = self._holds == {0}
        self.peak = 0
        """The most requests in flight during a hold."""

    @property
    def is_open(self) -> bool:
        return not (self._hold or self._holds)

    async def wait(self, is_brief: bool = False) -> None:
        if (number := next(self._arrivals)) in self._holds:
            self._holds.remove(number)
            self._hold = self._hold or asyncio.Event()
        hold = self._hold
        while hold and not hold.is_set():
            self.peak = max(self.peak, self._ledger.in_flight)
            is_before_a_burst = self._seeks_a_burst and self.peak <= 1
            quiet = min(self._quiet, BRIEF_SECONDS) if is_before_a_burst and number else self._quiet
            remaining = quiet - self._ledger.idle
            if self.peak >= self._count:
                self._holds.clear()
            elif remaining > 0:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(hold.wait(), remaining)
                continue
            elif is_before_a_burst and is_brief and number < MOST_FURTHER_HOLDS:
                self._holds.add(number + 1)
            self._hold = None
            hold.set()
