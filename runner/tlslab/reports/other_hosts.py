"""What a run asked of other hosts under the lab's network, in words."""

from tlslab.analysis.error_identity import mentions_a_refused_connection
from tlslab.analysis.findings.handled_error import HandledError
from tlslab.base.text import plural
from tlslab.reports import format
from tlslab.results.model import BROKEN, CellResult

_MOST_NAMED = 12


def called(cell: CellResult) -> str:
    """Return the hosts, the busiest first, each with its number of requests."""
    hosts = sorted(cell.server.hosts.items(), key=lambda host: -host[1])
    return format.listed([f"{name} ({count})" for name, count in hosts], _MOST_NAMED, ", ")


def paragraph(cell: CellResult) -> str:
    server, sentences = cell.server, []
    if server.hosts:
        sentences.append(f"Hosts called, all answered by the lab's server: {called(cell)}.")
    if server.earlier_hosts:
        sentences.append(f"Called before the load: {format.listed(server.earlier_hosts, _MOST_NAMED, ', ')}.")
    has_failed = cell.verdict in BROKEN or bool(HandledError.among(cell.findings))
    if server.unrouted and has_failed:
        sentences.append(
            f"{plural(server.unrouted, 'request')} fitted no route, and so had the lab's stand-in answer: "
            "200 and a small JSON body. If the code needs the real one, give it with --routes."
        )
    if server.uncalled:
        sentences.append(
            f"Looked up, but sent no HTTP request: {format.listed(server.uncalled, _MOST_NAMED, ', ')}."
        )
        if mentions_a_refused_connection(cell.error):
            sentences.append(
                "The lab's hosts speak only HTTP and HTTPS, at the ports that it knows of. A route such as "
                'host = "*:9200" adds a port, and --network host gives the real network.'
            )
    return " ".join(sentences)
