"""The runner's side of the server: each run of a cell opens a site, and reads its ledger."""

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from tlslab.backends.backend import Backend
from tlslab.backends.channel import Message
from tlslab.results.model import Ledger
from tlslab.spec.cell import ServerProfile


@dataclass(frozen=True)
class Gate:
    """Asks the server to hold requests until `count` are waiting or the client goes quiet."""

    count: int
    holds: tuple[int, ...] = (0,)
    """The delayed requests, counted from 0, at which a hold begins."""


@dataclass(frozen=True)
class Status:
    ledger: Ledger
    """The counts alone."""
    gate_open: bool


@dataclass(frozen=True)
class Trust:
    """What a client of one profile is given."""

    ca: str
    files: dict[str, str]
    """The content of each further file, by the variable that names it."""


class Server:
    def __init__(self, backend: Backend) -> None:
        self.name = backend.server_name
        self._channel = backend.start_server()
        self._turn = threading.Lock()
        self.ca: str = self._channel.receive()["ca"]

    def ask(self, **request: Any) -> Message:
        with self._turn:
            self._channel.send(**request)
            return self._channel.receive()

    def trust(self, profile: str | None) -> Trust:
        return Trust(**self.ask(op="trust", profile=profile)) if profile else Trust(self.ca, {})

    def check(self) -> None:
        """Raise if the server has died."""
        with self._turn:
            self._channel.poll(0)

    @contextlib.contextmanager
    def site(self, profile: ServerProfile, gate: Gate | None = None) -> Iterator["Site"]:
        count, holds = (gate.count, gate.holds) if gate else (None, ())
        opened = self.ask(op="open", gate=count, holds=holds, require_sni=profile.require_sni, profile=None)
        try:
            urls = (f"{scheme}://{self.name}:{opened[scheme]}" for scheme in ("https", "http"))
            yield Site(self, opened["site"], *urls)
        finally:
            self.ask(op="close", site=opened["site"])


@dataclass(frozen=True)
class Site:
    server: Server
    number: int
    https_url: str
    http_url: str

    def status(self) -> Status:
        counts = self.server.ask(op="status", site=self.number)
        gate_open = counts.pop("gate_open")
        return Status(Ledger(**counts), gate_open)

    def ledger(self) -> Ledger:
        return Ledger(**self.server.ask(op="report", site=self.number))
