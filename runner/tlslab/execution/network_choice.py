"""Decides which network a cell runs in, and at which ports the lab answers for other hosts."""

import re
from functools import cache
from itertools import chain

from tlslab.backends.backend import Backend
from tlslab.backends.network import HOST, WEB_PORTS, Network
from tlslab.spec.cell import Cell, Workload
from tlslab.spec.routes import parse_routes
from tlslab.spec.workload_texts import texts_of

_URL_WITH_PORT = re.compile(r"\b(?:http|ws)s?://(?:[^/\s@]*@)?([\w.{}%$-]+):(\d{1,5})\b", re.IGNORECASE)
_USUAL_PORTS = (*WEB_PORTS, 3128, 8080, 8443)
_MOST_NAMED_PORTS = 40


def is_lab(cell: Cell, backend: Backend) -> bool:
    """Say whether the cell has a loopback of its own, and reaches nothing but the lab's server."""
    if cell.server.network:
        return cell.server.network == "lab"
    return backend.is_isolated or cell.server.routes is not None


def reach_of(cell: Cell, backend: Backend) -> str:
    """Say what an unsealed run of the cell can get at."""
    network = "no network but the lab's" if is_lab(cell, backend) else "the real network"
    return f"{network}, in a container" if backend.is_isolated else f"your rights, and {network}"


def network_of(cell: Cell, backend: Backend, is_sealed: bool = False) -> Network:
    if not (is_sealed or is_lab(cell, backend)):
        return HOST
    ports = {*_USUAL_PORTS, *_named_ports(cell.workload.but(edits=(), setup=()))}
    if cell.server.routes:
        ports |= {route.port for route in parse_routes(cell.server.routes) if route.port}
    inject = cell.server.inject
    return Network(
        True,
        tuple(sorted(ports)),
        is_sealed,
        replaces_host=not is_lab(cell, backend),
        spoils_names=bool(inject and inject.kind.needs_resolver),
        has_dead_link=bool(inject and inject.name == "dead-ipv6"),
    )


@cache
def _named_ports(workload: Workload) -> list[int]:
    """List the ports of the HTTP URLs in the workload's settings, arguments and files."""
    proxies = (
        f"http://{value}"  # such a variable may leave the scheme out
        for name, value in (*workload.settings, *workload.variables)
        if name.lower() in ("http_proxy", "https_proxy", "all_proxy")
    )
    ports = (
        int(port)
        for text in chain(proxies, texts_of(workload))
        for host, port in _URL_WITH_PORT.findall(text)
        if host != "localhost" and not host.replace(".", "").isdigit()
    )
    return [port for port in dict.fromkeys(ports) if 0 < port < 65536][:_MOST_NAMED_PORTS]
