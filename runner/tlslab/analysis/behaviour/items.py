"""Requests, answers, lines of output and lines of files, in the one form in which they are compared."""

import contextlib
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, unquote

from tlslab.analysis.behaviour.incidental import CREDENTIAL, Incidental
from tlslab.analysis.behaviour.printed import Printed
from tlslab.execution.behaviour import Behaviour
from tlslab.execution.transcript import SentRequest

IDEMPOTENT = ("GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE")
_OF_AN_ANSWER = ("date", "server", "connection", "keep-alive", "content-length", "transfer-encoding")
_PLAIN_SEGMENT = re.compile(r"[a-z_.-]{0,16}|v\d")
_PLAIN_NAME = re.compile(r"(?=.{1,32}$)(?:[A-Z]?+[a-z]{2,}+|[A-Z]{2,}+(?![a-z])|[_-]|\b[A-Za-z]\b)++\d?")
"""Words, in any of the usual styles. Random letters may be a secret."""
_OF_A_TRACE = re.compile(r"trace|baggage|^(x-)?b3|^x-datadog")
_SECRET_WORD = re.compile(r"[\w.+/=-]{8,}")
_SEGMENTS_SHOWN = 2

Fields = tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Item:
    group: str
    """Noise is learnt from the items of a group together."""
    fields: Fields
    """Each has a name that may be shown, and a value that may not."""
    label: str = field(default="", compare=False)
    """What to call it. Only that of a line of output can hold a secret."""


class Reader:
    """Makes the items of the runs of one comparison."""

    def __init__(self, incidental: Incidental, runs: Sequence[Behaviour]) -> None:
        self._incidental = incidental
        self._printed = Printed(log for run in runs for log in run.library_logs)

    def _item(
        self, run: Behaviour, group: str, fields: Iterable[tuple[str, str]], label: str, is_sent: bool = False
    ) -> Item:
        hidden = ((name, self._incidental.hidden(value, run, name, is_sent)) for name, value in fields)
        return Item(group, tuple(sorted(hidden, key=lambda pair: pair[0])), label)

    def requests(self, run: Behaviour, only_answered: bool = False) -> list[Item]:
        distinct = run.transcript.distinct()
        items = [self._request(run, request) for request in distinct]
        return [items[index] for index in run.transcript.order if distinct[index].status or not only_answered]

    def _request(self, run: Behaviour, request: SentRequest) -> Item:
        place, _, query = request.url.partition("?")
        fields = [("the path", unquote(place)), *_pairs("the parameter", query)]
        headers = dict(request.headers)
        body, kind = request.body, headers.get("content-type", "")
        if body is None:
            body = f"{headers.get('content-length', 'some')} bytes"
        boundary = kind.partition("boundary=")[2].strip('"') or "\0"
        for name, value in request.headers:
            if name == "content-type":
                fields += _header(name, value.partition(";")[0]) if body else []
            elif not self._incidental.is_ignored(name):  # of a trace, only whether it is passed on
                fields += _header(name, "" if _OF_A_TRACE.search(name) else value)
        fields += _body(body.replace(boundary, ""), is_form="urlencoded" in kind)
        group = f"{request.method} {place.partition('/')[0].partition(':')[0]}"
        return self._item(run, group, fields, label_of(request, run), is_sent=True)

    def answers(self, run: Behaviour, only_served: bool = False) -> list[Item]:
        items = []
        for answer in run.answers:
            if not only_served or (answer.status or 500) < 400:
                status = str(answer.status or "none")
                kept = [pair for pair in answer.headers if pair[0] not in _OF_AN_ANSWER]
                fields = [*(one for pair in kept for one in _header(*pair)), *_body(answer.body)]
                items.append(self._item(run, status, filter(self._is_no_echo, fields), status))
        return sorted(items, key=lambda item: item.fields)  # they are all asked for at once

    def _is_no_echo(self, field: tuple[str, str]) -> bool:
        _, is_a_header, name = field[0].rpartition("headers.")
        return not (is_a_header and self._incidental.is_ignored(name.lower()))

    def output(self, run: Behaviour) -> list[Item]:
        return [self._item(run, "", [("", line)], line) for line in self._printed.own_lines(run.output)]

    def files(self, run: Behaviour) -> list[Item]:
        """Return an item for each file, and one for each of its lines."""
        return [
            self._item(run, "", [("name", name), ("indent", "." * _indent(line)), ("line", line)], name)
            for name, text in sorted((run.files or {}).items())
            for line in ["", *self._printed.own_lines(text)]
        ]


def label_of(request: SentRequest, run: Behaviour) -> str:
    """Name a request by its method, its host and the plain start of its path. The rest may be a secret."""
    host, *segments = request.url.partition("?")[0].split("/")
    shown = [part if _PLAIN_SEGMENT.fullmatch(part) else "*" for part in segments[:_SEGMENTS_SHOWN]]
    is_the_labs = host.rpartition(":")[2] in map(str, run.transcript.ports)
    more = ["..."] if segments[_SEGMENTS_SHOWN:] else []
    return f"{request.method} {'/'.join(['' if is_the_labs else host, *shown, *more])}"


def credentials_in(runs: Iterable[Behaviour]) -> set[str]:
    """Return the words of the headers and parameters whose names suggest a secret."""
    pairs = [pair for run in runs for headers in run.transcript.headers for pair in headers]
    urls = {url for run in runs for _, url, *_ in run.transcript.requests}
    pairs += [pair for url in urls for pair in parse_qsl(url.partition("?")[2])]
    values = {value for name, value in pairs if CREDENTIAL.search(name.lower())}
    return {word for value in values for word in _SECRET_WORD.findall(value.replace("=", " "))}


def _indent(line: str) -> int:
    """Return how far a line is indented, unless that may only pad a number."""
    return 0 if line.lstrip()[:1].isdigit() else len(line) - len(line.lstrip())


def _header(name: str, value: str) -> list[tuple[str, str]]:
    parts = sorted(value.split("; ")) if name == "cookie" else [value]
    return [(f"the header {name.title()}", part) for part in parts]


def _pairs(what: str, query: str) -> list[tuple[str, str]]:
    pairs = parse_qsl(query, keep_blank_values=True)
    return [
        (f"{what} {name}", value) if _PLAIN_NAME.fullmatch(name) else (what, f"{name}={value}")
        for name, value in pairs
    ]


def _body(text: str, is_form: bool = False) -> list[tuple[str, str]]:
    """Return a body's fields. How JSON is spaced and ordered is its library's choice."""
    with contextlib.suppress(ValueError, RecursionError):
        return list(_leaves(json.loads(text), ()))
    if is_form:
        return _pairs("the body's field", text)
    return [("the body", text)] if text else []


def _leaves(value: object, path: tuple[str, ...]) -> Iterator[tuple[str, str]]:
    if value and isinstance(value, dict) and all(map(_PLAIN_NAME.fullmatch, value)):
        for name, inner in value.items():
            yield from _leaves(inner, (*path, name))
    else:
        name = f"the body's field {'.'.join(path)}" if path else "the body"
        yield name, json.dumps(value, sort_keys=True, ensure_ascii=False)
