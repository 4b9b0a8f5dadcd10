"""What a reader needs beside the account: the versions, the load, the hosts, the files and the commands."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass

from tlslab.analysis.error_identity import mentions_a_refused_connection
from tlslab.analysis.findings import obstacle_of
from tlslab.analysis.findings.handled_error import HandledError
from tlslab.analysis.typed_finding import OverlapFinding
from tlslab.base.text import plural
from tlslab.reports import format, injection, load
from tlslab.reports.merge import Shared
from tlslab.results.model import BROKEN, CellResult

_MOST_NAMED = 30
_AN_ERROR = re.compile(r"\b[A-Z]\w+(?:Error|Exception)\b")
_MOST_HOSTS = 12
_FIRST_LINES = 30
_LINES_AROUND = 10


@dataclass(frozen=True)
class QuotedFile:
    name: str
    text: str
    lines: frozenset[int]
    """Those that a stack passes through."""

    def excerpt(self) -> str:
        """Return the imports at the top and the lines around each stack's, with the gaps marked."""

        def is_kept(pair: tuple[int, str]) -> bool:
            return pair[0] <= _FIRST_LINES or any(abs(pair[0] - at) <= _LINES_AROUND for at in self.lines)

        shown: list[str] = []
        for kept, group in itertools.groupby(enumerate(self.text.split("\n"), 1), is_kept):
            numbers, lines = zip(*group, strict=True)
            gap = [f"# [lines {numbers[0]} to {numbers[-1]} are left out]"]
            shown += [line if len(line) <= 300 else f"{line[:300]}..." for line in lines] if kept else gap
        return "\n".join(shown)


def versions(cell: CellResult) -> dict[str, str]:
    found = {
        "Python": cell.python,
        "OpenSSL": cell.openssl,
        "cryptography's OpenSSL": cell.cryptography_openssl,
    }
    return {name: value for name, value in found.items() if value}


def setting(cell: CellResult) -> dict[str, str]:
    """Return what the cell ran against, and what it called."""
    settings = cell.settings
    hosts = [f"{name} ({plural(count, 'request')})" for name, count in cell.server.hosts.items()]
    found = {
        "load": _load(cell),
        "databases": ", ".join(settings.services),
        "hosts called": format.listed(hosts, _MOST_NAMED),
        "looked up, but not called": format.listed(cell.server.uncalled, _MOST_NAMED),
        "the server's delay": "" if settings.delay is None else f"{settings.delay:g} s",
        "server profile": settings.server,
        "injection": settings.inject,
        "network": settings.network,
        "variables, without their values": format.listed(settings.env, _MOST_NAMED),
    }
    return {name: value for name, value in found.items() if value}


def _load(cell: CellResult) -> str:
    if not cell.load:
        return ""
    kind = "request" if cell.load.method == "GET" else f"{cell.load.method} request"
    sent = f"{plural(cell.settings.count, kind)} at once to " if cell.settings.count else ""
    what = "the command of --drive" if cell.load.driver else f"{sent}{cell.load.url}"
    return f"{what}. {load.sentence(cell, cell.load)}".strip()


def hosts_called(cell: CellResult) -> str:
    """Return the hosts, the busiest first, each with its number of requests."""
    hosts = sorted(cell.server.hosts.items(), key=lambda host: -host[1])
    return format.listed([f"{name} ({count})" for name, count in hosts], _MOST_HOSTS)


def other_hosts(cell: CellResult) -> str:
    """Return a paragraph on what the run asked of other hosts, under the lab's network."""
    return " ".join([*hosts_answered(cell), *limits_of_hosts(cell)])


def hosts_answered(cell: CellResult) -> list[str]:
    server, sentences = cell.server, []
    if server.hosts:
        how = "all led to" if injection.fails_requests(cell) else "all answered by"
        sentences.append(f"Hosts called, {how} the lab's server: {hosts_called(cell)}.")
    if server.proxied:
        sentences.append(f"The lab also stood in for a proxy, on {plural(server.proxied, 'connection')}.")
    if streams := server.protocols.get("HTTP/2"):
        sentences.append(f"HTTP/2 carried {streams} of {plural(server.requests, 'request')}.")
    if server.earlier_hosts:
        sentences.append(f"Called before the load: {format.listed(server.earlier_hosts, _MOST_HOSTS)}.")
    return sentences


def limits_of_hosts(cell: CellResult) -> list[str]:
    """Say where the lab's stand-ins may differ from the real hosts."""
    server, sentences = cell.server, []
    obstacle = obstacle_of(cell.verdict, cell.findings)
    has_failed = cell.verdict in BROKEN or bool(HandledError.among(cell.findings))
    logged = _AN_ERROR.search(cell.output) if cell.load and not has_failed else None
    is_explained = (cell.cause and cell.cause.route) or injection.fails_requests(cell)
    if server.unrouted and (has_failed or logged) and not is_explained:
        sentences.append(
            (f"The service's output mentions {logged[0]}. " if logged else "")
            + f"{plural(server.unrouted, 'request')} fitted no route, and so had the lab's stand-in answer: "
            "200 and a small JSON body. If the code needs the real one, give it with --routes."
        )
    if broken := server.http2_errors:
        sentences.append(
            f"The lab's server ended {plural(sum(broken.values()), 'connection')} on which the client broke "
            f"the rules of HTTP/2 ({', '.join(broken)}), as threads may that share one."
        )
    if server.uncalled and (not obstacle or isinstance(obstacle, OverlapFinding)):
        sentences.append(
            f"Looked up, but sent no HTTP request: {format.listed(server.uncalled, _MOST_HOSTS)}."
        )
        if mentions_a_refused_connection(cell.error):
            sentences.append(
                "The lab's hosts speak only HTTP and HTTPS, at the ports that it knows of. A route such as "
                'host = "*:9200" adds a port, and --network host gives the real network.'
            )
    return sentences


def sources(cells: Sequence[CellResult]) -> list[QuotedFile]:
    """Return each file once, however many cells ran it."""
    lines: dict[tuple[str, str], set[int]] = {}
    for cell in cells:
        stacks = [cell.error_stack, *(finding.stack for finding in cell.findings), *cell.hang_stacks]
        for name, text in cell.sources.items():
            own = {at.line for stack in stacks for at in stack if at.file.removeprefix("./") == name}
            lines.setdefault((name, text), set()).update(own)
    return [QuotedFile(name, text, frozenset(own)) for (name, text), own in lines.items() if text.strip()]


def _where_it_ran(report: Shared) -> str:
    cells = report.quoted or report.cells
    backends = " and ".join(dict.fromkeys(cell.backend for cell in cells if cell.backend))
    releases = " and ".join(dict.fromkeys(file.tlslab for file in report.files if file.tlslab))
    ran = [f"on the {backends} backend" if backends else "", f"with tlslab {releases}" if releases else ""]
    return f" (it ran {', '.join(filter(None, ran))})" if any(ran) else ""


def repeating(report: Shared) -> dict[str, list[str]]:
    """Return the commands that repeat the run, under the words that introduce them."""
    commands = list(dict.fromkeys(file.command for file in report.files if file.command))
    saved = list(dict.fromkeys(file.stage_command for file in report.files if file.stage_command))
    found = {
        f"To repeat it{_where_it_ran(report)}:": commands,
        "With the stage's folder, anyone can run it, confined to Docker:": saved,
    }
    rebuilt = [line for line in commands if "--image" not in line and "--compose" not in line]
    if not saved and any(line.startswith("tlslab repro") for line in rebuilt):
        found["Add --save DIR to write a folder, which anyone can run, confined to Docker:"] = [
            "tlslab run --untrusted ./DIR"
        ]
    return {words: lines for words, lines in found.items() if lines}
