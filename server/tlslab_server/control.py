"""Serves for the runner, which sends one JSON request a line and reads one reply a line.

The server ends when its input does, so it cannot outlive a runner that was killed.
"""

import asyncio
import itertools
import json
import os
import socket
import sys
from dataclasses import asdict
from typing import Any

from tlslab_server.dispatch import Dispatcher, SandboxSite
from tlslab_server.hosts import Hosts, RouteTable
from tlslab_server.injections.clocked import Client, ClientSocket, ClockedInjection
from tlslab_server.site import Site, prepare_process
from tlslab_server.transcript import Transcript
from tlslab_server.trust import Authority

Message = dict[str, Any]

_MOST_SOCKETS = 253  # in one message
_TURNS_OF_A_HANDLER = 6  # of the loop, from a packet to its handler, or back


class _Control:
    def __init__(self, host: str, names: list[str]) -> None:
        self._host = host
        self.authority = Authority(names)
        self._dispatcher = Dispatcher(host)
        self._sites: dict[int, Site] = {}
        self._sandboxes: dict[int, SandboxSite] = {}
        self._tables = [RouteTable()]
        self._numbers = itertools.count(1)

    async def answer(self, request: Message) -> Message:
        match request:
            case {"op": "trust", "profile": profile}:
                return asdict(self.authority.trust(profile))
            case {"op": "certificate", "names": names}:
                return {
                    "pem": self.authority.certificate(*names).private_key_and_cert_chain_pem.bytes().decode()
                }
            case {"op": "routes", "entries": entries}:
                self._tables.append(RouteTable(entries))
                return {"table": len(self._tables) - 1}
            case {"op": "open", "gate": gate, "holds": holds, "require_sni": require_sni, "profile": profile}:
                number = next(self._numbers)
                site = self._sites[number] = Site(
                    self.authority, profile, require_sni, gate, holds, request["inject"], request["proto"]
                )
                https, http = await (
                    self._admit(number, lab) if (lab := request["lab"]) else site.listen(self._host)
                )
                return {"site": number, "https": https, "http": http}
            case {"op": "transcribe", "site": number, "sets_cookies": sets_cookies}:
                self._sites[number].transcript = Transcript(sets_cookies)
                return {}
            case {"op": "transcript", "site": number}:
                return (self._sites[number].transcript or Transcript()).report()
            case {"op": "restart", "site": number, "gate": gate, "holds": holds}:
                if sandbox := self._sandboxes.get(number):
                    sandbox.restart()
                self._sites[number].restart(gate, holds)
                self._sites[number].injection.restart()
                return {}
            case {"op": "status", "site": number}:
                site = self._sites[number]
                gate_open = bool(site.gate and site.gate.is_open)
                return site.ledger.counts() | {"gate_open": gate_open, "in_flight": site.ledger.in_flight}
            case {"op": "advance", "site": number, "client": client}:
                return await _advance(self._sites[number], client)
            case {"op": "report", "site": number}:
                site, sandbox = self._sites[number], self._sandboxes.get(number)
                of_hosts = sandbox.report() if sandbox else {}
                own = {"gate_peak": site.gate and site.gate.peak, "injected": site.injected()}
                return site.ledger.report() | own | of_hosts
            case {"op": "close", "site": number}:
                if sandbox := self._sandboxes.pop(number, None):
                    sandbox.close()
                self._sites.pop(number).close()
                return {"served": sandbox.served if sandbox else []}
        raise ValueError(f"unknown request: {request}")

    async def _admit(self, number: int, lab: Message) -> tuple[int, int]:
        """Let the site answer for every host of a sandbox. Return the ports of the lab's own name."""
        site, hosts = self._sites[number], Hosts(self._tables[lab["table"]], lab["delay"])
        sockets = [] if lab["peer"] else _received(lab["descriptor"])
        if sockets:
            https, http = (each.getsockname()[1] for each in sockets[2:4])
        else:
            https, http = await site.listen(self._host, any_name=True)
        sandbox = self._sandboxes[number] = SandboxSite(site, hosts, self.authority.names, https, http)
        sandbox.on_loopback = lab.get("on_loopback", ())
        if sockets:
            await self._dispatcher.add_by_sockets(sandbox, lab["address"], sockets)
        else:
            await self._dispatcher.add_by_address(sandbox, lab["address"], lab["peer"], lab["ports"])
        return https, http


async def _advance(site: Site, seen: Message) -> Message:
    """Ask the site's injection how far to move the clock of a client that sleeps."""
    assert isinstance(site.injection, ClockedInjection)
    sockets = {int(port): ClientSocket(*state) for port, state in seen["sockets"].items()}
    client = Client(seen["timer"], sockets, seen["awaits_work"], seen["asleep_for"], seen["processes"])
    await _let_handlers_run()
    seconds, ending = site.injection.advance(client)
    await _let_handlers_run()
    return {"seconds": seconds, "ending": ending}


async def _let_handlers_run() -> None:
    for _ in range(_TURNS_OF_A_HANDLER):
        await asyncio.sleep(0)


def _received(descriptor: int) -> list[socket.socket]:
    """Take the sockets that the runner sent just before its request."""
    with socket.socket(fileno=os.dup(descriptor)) as runner:
        return [socket.socket(fileno=each) for each in socket.recv_fds(runner, 1, _MOST_SOCKETS)[1]]


async def serve(host: str, names: list[str]) -> None:
    files = prepare_process()
    control = _Control(host, names)
    _reply({"ca": control.authority.pem, "files": files})
    while line := await asyncio.to_thread(sys.stdin.readline):
        _reply(await control.answer(json.loads(line)))


def _reply(message: Message) -> None:
    print(json.dumps(message), flush=True)
