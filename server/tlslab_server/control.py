"""Serving for the runner, which sends one JSON request a line and reads one reply a line.

The server ends when its input does, so it cannot outlive a runner that was killed.
"""

import asyncio
import itertools
import json
import sys
from dataclasses import asdict
from typing import Any

from tlslab_server.site import Site, prepare_process
from tlslab_server.trust import Authority


async def serve(host: str, names: list[str]) -> None:
    prepare_process()
    authority = Authority(names)
    sites: dict[int, Site] = {}
    numbers = itertools.count(1)
    _reply({"ca": authority.pem})
    while line := await asyncio.to_thread(sys.stdin.readline):
        match json.loads(line):
            case {"op": "trust", "profile": profile}:
                _reply(asdict(authority.trust(profile)))
            case {"op": "open", "gate": gate, "holds": holds, "require_sni": require_sni, "profile": profile}:
                number = next(numbers)
                sites[number] = Site(authority, profile, require_sni, gate, holds)
                https, http = await sites[number].listen(host)
                _reply({"site": number, "https": https, "http": http})
            case {"op": "status", "site": number}:
                site = sites[number]
                _reply(site.ledger.counts() | {"gate_open": bool(site.gate and site.gate.is_open)})
            case {"op": "report", "site": number}:
                site = sites[number]
                _reply(site.ledger.report() | {"gate_peak": site.gate and site.gate.peak})
            case {"op": "close", "site": number}:
                sites.pop(number).close()
                _reply({})
            case unknown:
                raise ValueError(f"unknown request: {unknown}")


def _reply(message: dict[str, Any]) -> None:
    print(json.dumps(message), flush=True)
