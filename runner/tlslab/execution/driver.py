"""What the lab knows of the user's own client: its plan, its event, and its share of the server's ledger."""

import re
from collections.abc import Collection
from typing import Any

from tlslab.execution.events import Event
from tlslab.execution.launch import Launch
from tlslab.execution.server_client import SiteHandle
from tlslab.results.model import Ledger, Span
from tlslab.spec.services import access_of

_ON_LOOPBACK = re.compile(r"(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\]):(\d{1,5})\b")


class DriverEnd(Event):
    KIND = "driver"
    status: int
    """Negative for a signal."""
    output: str = ""
    ports: tuple[int, ...] = ()
    """At which the service listened."""
    waits: tuple[float, ...] = ()
    most_at_once: int = 0


class DriverConnects(Event):
    KIND = "driver-connects"
    ports: tuple[tuple[int, int], ...]
    """The near and the far port of each new connection to anything but the service."""


def plan_of(launch: Launch, site: SiteHandle) -> dict[str, Any]:
    """Return what `probe/drive.py` reads. The driver has the service's variables, and no probe."""
    workload, command = launch.cell.workload, launch.cell.load.drive or ""
    databases = {access_of(service, workload).main.port: service.kind for service in workload.services}
    ports = sorted(set(map(int, _ON_LOOPBACK.findall(command))) - set(databases))
    variables = launch.variables(site) | {"TLSLAB_DRIVER": "1"}
    postgres = [port for port, kind in databases.items() if kind == "postgres"]
    return {"command": command, "env": variables, "cwd": launch.cwd, "ports": ports, "postgres": postgres}


def without_its_requests(ledger: Ledger, ports: Collection[tuple[int, int]]) -> Ledger:
    """Count again without the requests that the driver itself sent to the lab's server.

    Both ports must match, since the kernel gives one near port to connections that lead to different places.
    In a gate run only the hold counts, in case one of them came and went unseen.
    """

    def is_its_own(span: Span) -> bool:
        return (span.port, span.server_port) in ports

    kept = [span for span in ledger.spans if not is_its_own(span)]
    if not (own := list(filter(is_its_own, ledger.spans))):
        return ledger
    peak = max((sum(other.start <= span.start < other.end for other in kept) for span in kept), default=0)
    delayed = [not is_its_own(span) for span in ledger.spans if span.delayed]
    figures = {
        "from_driver": len(own),
        "peak_began": delayed.index(True) if any(delayed) else 0,
        "spans": kept,
        "requests": ledger.requests - len(own),
        "delayed": ledger.delayed - sum(span.delayed for span in own),
        "answered": ledger.answered - sum(span.answered for span in own),
        "connections": ledger.connections - len({span.port for span in own}),
        "alone": sum(span.delayed and _is_alone(span, kept) for span in kept),
        "peak_in_flight": max(min(peak, ledger.gate_peak or peak), min(1, len(kept))),
        "seconds": round(max(span.end for span in kept) - kept[0].start, 4) if kept else None,
    }
    return ledger.model_copy(update=figures)


def _is_alone(span: Span, spans: Collection[Span]) -> bool:
    return not any(other is not span and other.start < span.end and span.start < other.end for other in spans)
