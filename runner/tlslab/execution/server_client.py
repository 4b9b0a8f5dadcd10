"""The runner's side of the server: each run of a cell opens a site, and reads its ledger."""

import contextlib
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tlslab.backends.backend import Backend
from tlslab.backends.channel import Message
from tlslab.backends.local.local_backend import LocalBackend
from tlslab.backends.network import Entrance
from tlslab.execution.transcript import Transcript
from tlslab.results.model import Ledger
from tlslab.spec.cell import ServerProfile
from tlslab.spec.routes import note_served, parse_routes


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
    in_flight: int = 0


@dataclass(frozen=True)
class OtherHosts:
    """Asks the server to answer for every host of a sandbox under `lab`."""

    entrance: Entrance
    ports: tuple[int, ...]
    delay: float
    on_loopback: tuple[str, ...] = ()
    """The names that lead to the sandbox's own databases."""


@dataclass(frozen=True)
class ClientTrust:
    """What a client of one profile is given."""

    ca: str
    files: dict[str, str]
    """The content of each further file, by the variable that names it."""


class Server:
    def __init__(self, backend: Backend) -> None:
        self.name = backend.server_name
        self._backend = backend
        self._channel = backend.start_server()
        self._turn = threading.RLock()
        self._tables: dict[str | None, int] = {None: 0}
        """The server's number for each routes file. A recording is too large to send with every run."""
        greeting = self._channel.receive()
        self.ca: str = greeting["ca"]
        self.open_files: int = greeting["files"]
        """How many a process may have where the server runs, and so in that backend's sandboxes."""

    def ask(self, **request: Any) -> Message:
        with self._turn:
            self._channel.send(**request)
            return self._channel.receive()

    def trust(self, profile: str | None) -> ClientTrust:
        return ClientTrust(**self.ask(op="trust", profile=profile)) if profile else ClientTrust(self.ca, {})

    def certificate(self, names: Sequence[str]) -> str:
        """Return a key, and its certificate for these names, which the sandboxes trust."""
        return str(self.ask(op="certificate", names=names)["pem"])

    def check(self) -> None:
        """Raise if the server has died."""
        with self._turn:
            self._channel.poll(0)

    @contextlib.contextmanager
    def site(
        self,
        profile: ServerProfile,
        gate: Gate | None = None,
        others: OtherHosts | None = None,
        round_: Message | None = None,
        awaits_load: bool = False,
    ) -> Iterator["SiteHandle"]:
        with self._turn:  # a sandbox's sockets must reach the server in the order of the requests
            lab = others and self._described(others, profile.routes)
            settings = {"require_sni": profile.require_sni, "profile": profile.name, "proto": profile.proto}
            inject = profile.inject and profile.inject.settings | {
                "round": round_,
                "awaits_load": awaits_load,
            }
            opened = self.ask(op="open", **_keys(gate), **settings, inject=inject, lab=lab)
        try:
            name = others.entrance.name if others else self.name
            urls = (f"{scheme}://{name}:{opened[scheme]}" for scheme in ("https", "http"))
            yield SiteHandle(self, opened["site"], *urls)
        finally:
            closed = self.ask(op="close", site=opened["site"])
            note_served(profile.routes or "", closed["served"])

    def _described(self, others: OtherHosts, routes: str | None) -> Message:
        entrance = others.entrance
        lab: Message = {"address": entrance.server_address, "peer": entrance.peer, "ports": others.ports}
        lab["on_loopback"] = others.on_loopback
        if isinstance(self._backend, LocalBackend) and self._backend.server:
            lab["descriptor"] = self._backend.server.pass_sockets(entrance.sockets)
        if routes and routes not in self._tables:
            entries = [route.model_dump() for route in parse_routes(routes)]
            self._tables[routes] = self.ask(op="routes", entries=entries)["table"]
        return lab | {"table": self._tables[routes], "delay": others.delay}


def _keys(gate: Gate | None) -> Message:
    return {"gate": gate and gate.count, "holds": gate.holds if gate else ()}


@dataclass(frozen=True)
class SiteHandle:
    server: Server
    number: int
    https_url: str
    http_url: str

    def status(self) -> Status:
        counts = self.server.ask(op="status", site=self.number)
        gate_open, in_flight = counts.pop("gate_open"), counts.pop("in_flight")
        return Status(Ledger(**counts), gate_open, in_flight)

    def restart(self, gate: Gate | None = None) -> None:
        """Count requests afresh, behind a new gate or none. Open connections stay open."""
        self.server.ask(op="restart", site=self.number, **_keys(gate))

    def advance(self, client: Message) -> tuple[float, str]:
        """Return how far to move the clock of a client that sleeps, and why to end its run, if at all."""
        reply = self.server.ask(op="advance", site=self.number, client=client)
        return reply["seconds"], reply["ending"]

    def begin_transcript(self, sets_cookies: bool) -> None:
        self.server.ask(op="transcribe", site=self.number, sets_cookies=sets_cookies)

    def transcript(self) -> Transcript:
        ports = [int(url.rpartition(":")[2]) for url in (self.https_url, self.http_url)]
        report = self.server.ask(op="transcript", site=self.number)
        headers = [[(name, value) for name, value in each] for each in report["headers"]]
        requests = list(map(tuple, report["requests"]))
        return Transcript(
            headers, requests, report["order"], report["had_cookie"], ports, report["stand_ins"]
        )

    def ledger(self) -> Ledger:
        return Ledger(**self.server.ask(op="report", site=self.number))
