"""What the server saw of one client: connections, handshakes and requests."""

import re
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

MAX_SPANS = 2000
"""Requests reported one by one. The counts cover all of them."""
MAX_NAMES = 50
"""Routes, errors, hosts and ends of handshakes that are counted by name."""
_PYTHON_CLIENT = re.compile(r"python|urllib|aiohttp|tornado", re.IGNORECASE)


@dataclass(slots=True)
class RequestRecord:
    """One request, from its arrival to its answer or the client's departure."""

    start: float
    delayed: bool
    route: str
    port: int | None
    server_port: int | None
    restarts: int
    end: float | None = None
    answered: bool = False


def _count(counter: Counter[str], name: str) -> None:
    counter[name if name in counter or len(counter) < MAX_NAMES else "others"] += 1


class Ledger:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._last_activity = self._silent_until = clock()
        self._sni: Counter[str | None] = Counter()
        self._tls_versions: Counter[str] = Counter()
        self._handshakes_begun = 0
        self._handshake_ends: Counter[str] = Counter()
        self._resumed = 0
        self._connections = 0
        self._restarts = 0
        self.activity = 0
        """Rises whenever the client does something, or is answered."""
        self.restart()

    def restart(self) -> None:
        """Forget the requests so far, those in flight among them. Connections and handshakes stay counted."""
        self._restarts += 1
        self._spans: list[RequestRecord] = []
        self._hosts: Counter[str] = Counter()
        self._requests = 0
        self._delayed = 0
        self._answered = 0
        self._longest = 0.0
        self._peak = 0
        self._began: float | None = None
        self._last_end: float | None = None
        self._routes: Counter[str] = Counter()
        self._errors: Counter[str] = Counter()
        self._refused: Counter[str] = Counter()
        self._protocols: Counter[str] = Counter()
        self._http2_errors: Counter[str] = Counter()
        self._from_python = 0
        self._only: RequestRecord | None = None
        """The request in flight, if no other has overlapped it."""
        self._alone: list[int] = []
        self._burst_began = self._peak_began = 0
        self.in_flight = 0

    @property
    def idle(self) -> float:
        """Seconds since the last accept, ClientHello, request or answer, or since a slow network's delay."""
        return max(0, self._clock() - max(self._last_activity, self._silent_until))

    def expect_silence(self, seconds: float) -> None:
        """Note that the network keeps the client waiting so long. That must not open a gate."""
        self._silent_until = max(self._silent_until, self._clock() + seconds)

    @property
    def handshakes_under_way(self) -> int:
        return self._handshakes_begun - self._handshake_ends.total()

    def _touch(self) -> float:
        self.activity += 1
        self._last_activity = self._clock()
        return self._last_activity

    def accepted(self, tls: bool = False) -> None:
        self._touch()
        self._connections += 1
        if tls:
            self._handshakes_begun += 1

    def client_hello(self, name: str | None) -> None:
        self._touch()
        self._sni[name] += 1

    def handshake(self, version: str, resumed: bool) -> None:
        self.activity += 1
        self._tls_versions[version] += 1
        if resumed:
            self._resumed += 1
        self._handshake_ends["completed"] += 1

    def handshake_failed(self, how: str) -> None:
        _count(self._handshake_ends, how)

    def called(self, host: str) -> None:
        """Count a request to a host other than the lab's own."""
        _count(self._hosts, host)

    def spoke(self, protocol: str) -> None:
        """Count a request, or a stream, by its version of HTTP."""
        _count(self._protocols, protocol)

    def broke_http2(self, error: str) -> None:
        """Count a connection that the server ended, since the client's frames were against the protocol."""
        _count(self._http2_errors, error)

    def sent_by(self, user_agent: str) -> None:
        if _PYTHON_CLIENT.search(user_agent):
            self._from_python += 1

    def refused(self, reason: str) -> None:
        """Count what the server could not take, for a limit of its own."""
        _count(self._refused, reason)

    def arrived(
        self, delayed: bool, route: str = "", port: int | None = None, server_port: int | None = None
    ) -> RequestRecord:
        span = RequestRecord(self._touch(), delayed, route, port, server_port, self._restarts)
        self._began = self._began or time.time()
        if len(self._spans) < MAX_SPANS:
            self._spans.append(span)
        if route and len(self._routes) < MAX_NAMES:
            self._routes.setdefault(route, 0)
        self._only = None if self.in_flight else span
        if not self.in_flight:
            self._burst_began = self._delayed
        self._requests += 1
        if delayed:
            self._delayed += 1
        self.in_flight += 1
        if self.in_flight > self._peak:
            self._peak, self._peak_began = self.in_flight, self._burst_began
        return span

    def left(self, span: RequestRecord, answered: bool, error: str | None = None) -> None:
        if span.restarts != self._restarts:
            return
        self._last_end = span.end = self._touch()
        span.answered = answered
        self.in_flight -= 1
        if span is self._only and span.delayed:
            self._alone.append(self._delayed - 1)
        if answered:
            self._answered += 1
            self._longest = max(self._longest, span.end - span.start)
        if error:
            _count(self._errors, error)
            if not self._routes[span.route]:
                del self._routes[span.route]
        elif answered and span.route in self._routes:
            self._routes[span.route] += 1

    def counts(self) -> dict[str, Any]:
        return {
            "requests": self._requests,
            "delayed": self._delayed,
            "answered": self._answered,
            "connections": self._connections,
            "handshakes": self._tls_versions.total(),
            "resumed": self._resumed,
            "peak_in_flight": self._peak,
            "longest_request": round(self._longest, 4),
            "idle": round(self.idle, 4),
        }

    def report(self) -> dict[str, Any]:
        """Return the counts and the detail. Times are seconds after the first request arrived."""
        now = self._clock()
        zero = self._spans[0].start if self._spans else now
        middle = max(0, len(self._alone) // 2 - 1)
        unfinished = Counter(unfinished=self.handshakes_under_way)
        return self.counts() | {
            "began": self._began,
            "seconds": None if self._last_end is None else round(self._last_end - zero, 4),
            "alone": len(self._alone),
            "middle_alone": self._alone[middle : middle + 3],
            "peak_began": self._peak_began,
            "routes": dict(self._routes),
            "errors": dict(self._errors),
            "refused": dict(self._refused),
            "from_python": self._from_python,
            "sni": [{"name": name, "count": count} for name, count in self._sni.items()],
            "tls_versions": dict(self._tls_versions),
            "protocols": dict(self._protocols),
            "http2_errors": dict(self._http2_errors),
            "handshake_ends": dict(self._handshake_ends + unfinished),
            "hosts": dict(self._hosts),
            "spans": [
                {
                    "start": round(span.start - zero, 4),
                    "end": round((now if span.end is None else span.end) - zero, 4),
                    "answered": span.answered,
                    "delayed": span.delayed,
                    "port": span.port,
                    "server_port": span.server_port,
                }
                for span in self._spans
            ],
        }
