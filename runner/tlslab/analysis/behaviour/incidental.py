"""Hides what any cure may alter: times, addresses, threads, lines of code, a changed library's defaults."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from tlslab.analysis.judgement import Judgement
from tlslab.execution.behaviour import Behaviour

TIME = "<time>"
_OF_A_CONNECTION = {"connection", "keep-alive", "content-length", "transfer-encoding", "expect", "te", "host"}
_OF_A_RETRY = re.compile(r"retry-?count|attempt|amz-sdk-request$")
_CREDENTIAL = re.compile(r"auth|cookie|key|token|secret|session|signature")
_TIME_WORDS = r"(?:took|taken|elapsed|duration|latency|time|timing|seconds|secs|millis|ms|lag|waited|dur)"
_TIME_FIELD = re.compile(rf"(?i)(?<![a-z]){_TIME_WORDS}(?:[_-](?:s|ms|us|ns))?$")
_NUMBER = r"(?<![\w.])\d+(?:\.\d+)?(?:e-\d+)?"
_UNIT = r"(?:[mµun]?s|secs?|(?:milli|micro)?seconds?|rps|(?:\w+ ?)?(?:/ ?|per )s(?:ec(?:ond)?)?)"
_PATTERNS = {
    "<clock>": r"(?<!\d)\d\d?:\d\d:\d\d(?:[.,]\d+)?|\b20\d{6}T\d{6}"
    r"|(?<![\w.])(?:1[7-9]|2[01])\d{8}(?:\d{3}|\.\d+)?\b",
    TIME: rf"{_NUMBER} ?{_UNIT}\b",
    "<address>": r"\b0x[0-9a-f]{6,}",
    "<thread>": r"\b(?:MainThread|AnyIO worker thread|asyncio_\d+|ThreadPoolExecutor-\d+_\d+"
    r"|(?:Thread|Dummy|Task|Greenlet|ThreadPoolWorker|tpool_thread)[-_]\d+(?: \(\w+\))?)",
    "<line>": r"(?<=\.py:)\d+|(?<=\.py\", line )\d+",
    "<cookie>": r"\btlslab=\d+",
}
_KNOWN = re.compile("|".join(f"({pattern})" for pattern in _PATTERNS.values()))
_STAND_INS = list(_PATTERNS)
_AFTER_A_TIME_WORD = re.compile(rf"(?i)((?<![a-z]){_TIME_WORDS}[\s:=\"'(]{{1,4}}){_NUMBER}")
_ANY_NUMBER = re.compile(_NUMBER)


class Incidental:
    """What may differ between the runs of one comparison. `source` is the user's code, unchanged."""

    def __init__(self, before: Sequence[Judgement], after: Sequence[Judgement], source: str) -> None:
        self._source = source.lower()
        was, now = _header_values(before), _header_values(after)
        has_other_agent = bool(was and now) and was["user-agent"] != now["user-agent"]
        self._has_other_library = has_other_agent or _releases(before[0]) != _releases(after[0])
        # The server's echo brings the headers that are ignored back into the output.
        ignored = [name for name in {*was, *now} if self.is_ignored(name) and was[name] != now[name]]
        words = {value for name in ignored for value in was[name] | now[name] if not value.isdigit()}
        words |= {version for _, version in _releases(before[0]) ^ _releases(after[0]) if "." in version}
        self._words = _any_of(words)

    def is_ignored(self, header: str) -> bool:
        """Check for a header of the connection or of a retry, or one that a changed library sets unasked."""
        if header in _OF_A_CONNECTION or _OF_A_RETRY.search(header):
            return True
        return self._has_other_library and not (_is_named(header, self._source) or _CREDENTIAL.search(header))

    def hidden(self, text: str, run: Behaviour, field: str = "") -> str:
        """Return the text with a fixed word in the place of each such thing."""
        if len(run.folder) > 1:
            text = text.replace(run.folder, "<folder>")
        for port in run.transcript.ports:
            text = text.replace(f":{port}", ":<port>")
        if self._words:
            text = self._words.sub("<library's>", text)
        text = _KNOWN.sub(lambda found: _STAND_INS[(found.lastindex or 1) - 1], text)
        if _TIME_FIELD.search(field):
            return _ANY_NUMBER.sub(TIME, text)
        return " ".join(_AFTER_A_TIME_WORD.sub(rf"\1{TIME}", text).split())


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
