"""`slow-dns`: the resolver holds each of its answers."""

import time
from collections import deque
from collections.abc import Mapping
from typing import Any

from tlslab_server.injections.injection import Injection
from tlslab_server.ledger import MAX_SPANS, Ledger

_ONE_FOR_EACH_LOOK_UP = ("A", "ANY", "PTR")
"""getaddrinfo asks for AAAA beside A."""


class SlowDns(Injection):
    def __init__(self, ledger: Ledger, value: float = 0, round_: Mapping[str, Any] = {}) -> None:
        super().__init__(ledger, value, round_)
        self.restart()

    def restart(self) -> None:
        self.struck = self._at_once = 0
        self._answers_due: deque[float] = deque()
        self._arrivals: list[float] = []

    def look_up(self, record: str) -> float:
        self.ledger.expect_silence(self.value)
        if record in _ONE_FOR_EACH_LOOK_UP:
            self._count(time.monotonic())
        return self.value

    def _count(self, now: float) -> None:
        due = self._answers_due
        while due and due[0] <= now:
            due.popleft()
        due.append(now + self.value)
        self.struck += 1
        self._at_once = max(self._at_once, len(due))
        if len(self._arrivals) < MAX_SPANS:
            self._arrivals.append(round(time.time(), 4))

    def report(self) -> dict[str, Any]:
        look_ups = {"seconds": self.value, "at_once": self._at_once, "arrivals": self._arrivals}
        return super().report() | {"look_ups": look_ups}


INJECTION = SlowDns
