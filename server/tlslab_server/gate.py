"""The gate: holds requests, so that a busy machine cannot hide a client's concurrency."""

import asyncio
import contextlib
import itertools
from collections.abc import Collection

from tlslab_server.ledger import Ledger

QUIET_SECONDS = 2.0


class Gate:
    """Holds delayed requests until `count` are waiting or the client is quiet.

    A hold begins at each request whose number is in `holds`.
    The gate opens for good after its last hold, or after one that reached the count.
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
        self.peak = 0
        """The most requests in flight during a hold."""

    @property
    def is_open(self) -> bool:
        return not (self._hold or self._holds)

    async def wait(self) -> None:
        if (number := next(self._arrivals)) in self._holds:
            self._holds.remove(number)
            self._hold = self._hold or asyncio.Event()
        hold = self._hold
        while hold and not hold.is_set():
            self.peak = max(self.peak, self._ledger.in_flight)
            remaining = self._quiet - self._ledger.idle
            if self.peak >= self._count:
                self._holds.clear()
            elif remaining > 0:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(hold.wait(), remaining)
                continue
            self._hold = None
            hold.set()
