"""Hides what any cure may alter: times, addresses, threads, lines of code, a changed library's defaults."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

from tlslab.analysis.behaviour.times import Times
from tlslab.analysis.judgement import Judgement
from tlslab.execution.behaviour import Behaviour

_OF_A_CONNECTION = {"connection", "keep-alive", "content-length", "transfer-encoding", "expect", "te", "host"}
_OF_EARLIER_REQUESTS = re.compile(r"retry-?count|attempt|amz-sdk-request$|telemetry")
CREDENTIAL = re.compile(r"auth|cookie|key|token|secret|session|signature")
_OF_THE_CALLER = re.compile(r"content-type|account|org|tenant|project")
_SHORTEST_VALUE = 4
_STAND_INS = {
    "<address>": r"(?<=at )0x[0-9a-f]{6,}",
    "<thread>": r"\b(?:MainThread|AnyIO worker thread|asyncio_\d+|ThreadPoolExecutor-\d+_\d+"
    r"|(?:Thread|Dummy|Task|Greenlet|ThreadPoolWorker|tpool_thread)[-_]\d+(?: \(\w+\))?)",
    "<line>": r"(?:(?<=\.py:)|(?<=\.py\", line )|(?<=lineno\": )|(?<=lineno=))\d+|(?<=[a-z_>]:)\d+(?= - )",
    "<cookie>": r"\btlslab=\d+",
    "===": r"={4,}",  # a rule is as long as the times leave room for
}
_KNOWN = re.compile("|".join(f"({pattern})" for pattern in _STAND_INS.values()))


class Incidental:
    """What may differ between the runs of one comparison. `source` is the user's code, unchanged."""

    def __init__(self, before: Sequence[Judgement], after: Sequence[Judgement], source: str) -> None:
        self._source = source.lower()
        self._times = Times([*before, *after])
        was, now = _header_values(before), _header_values(after)
        has_other_agent = bool(was and now) and was["user-agent"] != now["user-agent"]
        self._has_other_library = has_other_agent or _releases(before[0]) != _releases(after[0])
        self.is_ignored = cache(self._is_ignored)
        # The server's echo brings the headers that are ignored back into the output.
        ignored = [name for name in {*was, *now} if self.is_ignored(name) and was[name] != now[name]]
        names = "|".join(map(re.escape, ignored))
        self._echoed = re.compile(rf"""(?i),?\s?["'](?:{names})["']: u?["'][^"']*["']""") if names else None
        values = (value for name in ignored for value in was[name] | now[name])
        words = {value for value in values if len(value) >= _SHORTEST_VALUE and not value.isdigit()}
        words |= {version for _, version in _releases(before[0]) ^ _releases(after[0]) if "." in version}
        self._words = _any_of(words)
        self._hidden = cache(self._without_the_rest)

    def _is_ignored(self, header: str) -> bool:
        """Check for a header of the connection or of a retry, or one that a changed library sets unasked."""
        if header in _OF_A_CONNECTION or _OF_EARLIER_REQUESTS.search(header):
            return True
        is_the_users = CREDENTIAL.search(header) or _OF_THE_CALLER.search(header)
        return self._has_other_library and not (is_the_users or _is_named(header, self._source))

    def hidden(self, text: str, run: Behaviour, field: str, is_sent: bool) -> str:
        """Return the text with a fixed word in the place of each such thing. `is_sent` is for a request's."""
        if len(run.folder) > 1:
            text = text.replace(run.folder, "<folder>")
        for port in run.transcript.ports:
            text = text.replace(f":{port}", ":<port>")
        return self._hidden(text, field, is_sent)

    def _without_the_rest(self, text: str, field: str, is_sent: bool) -> str:
        if field.endswith("lineno"):
            return "<line>"
        if self._echoed:
            text = self._echoed.sub("", text)
        if self._words:
            text = self._words.sub("<library's>", text)
        text = _KNOWN.sub(lambda found: list(_STAND_INS)[(found.lastindex or 1) - 1], text)
        return " ".join(self._times.hidden(text, field, is_sent).split())


def _is_named(header: str, source: str) -> bool:
    """Check whether the user's code has the header's name as a string, or as a keyword."""
    name = re.escape(header).replace(r"\-", "[-_]")
    return bool(re.search(rf"""["']{name}["']|\b{name}=""", source))


def _releases(run: Judgement) -> set[tuple[str, str]]:
    return {*run.packages.items(), ("Python", run.python or ""), ("OpenSSL", run.openssl or "")}


def _header_values(runs: Iterable[Judgement]) -> defaultdict[str, set[str]]:
    values: defaultdict[str, set[str]] = defaultdict(set)
    for headers in (each for run in runs if run.behaviour for each in run.behaviour.transcript.headers):
        for name, value in headers:
            if name != "host":
                values[name].add(value)
    return values


def _any_of(words: Iterable[str]) -> re.Pattern[str] | None:
    longest_first = sorted(filter(None, words), key=len, reverse=True)
    choices = "|".join(map(re.escape, longest_first))
    return re.compile(rf"(?<![\w.])(?:{choices})(?!\w|\.\d)") if choices else None
