"""Hides the times in a text: moments at which the runs took place, and spans that fit within one."""

import re
from collections.abc import Sequence

from tlslab.analysis.judgement import Judgement

TIME = "<time>"
_NUMBER = r"(?<![\w.])\d++(?:\.\d++)?(?:e-\d+)?"
_ANY_NUMBER = re.compile(_NUMBER)
_SPAN = re.compile(rf"({_NUMBER}) ?([mµun]s|(?:milli|micro)seconds?|s|secs?|seconds?)\b")
_RATE = re.compile(rf"{_NUMBER} ?(?:rps|[a-zA-Z]{{0,12}} ?(?:/ ?|per )s(?:ec(?:ond)?)?)\b")
_CLOCK = re.compile(r"(?<!\d)(\d\d?):(\d\d)(?::(\d\d)(?:[.,]\d+)?)?(?!\d)|(?<=\d{8}T)(\d\d)(\d\d)(\d\d)")
_EPOCH = re.compile(r"(?<![\w.])(\d{10})(?:\d{3}|\d{6}|\d{9}|\.\d+)?\b")
_SURE_WORDS = "took|taken|elapsed|latency|lag|waited|timing|rss"
_WORDS = f"{_SURE_WORDS}|duration|dur|time|seconds|secs?|millis|ms|rps|memory"
_MARGIN = 60
_HALF_HOUR = 1800
"""The clocks of nearly all time zones agree within this."""
_TWO_DAYS = 2 * 86400


class _Named:
    """Finds the numbers that one of the words names, in a text or in a field."""

    def __init__(self, words: str) -> None:
        name = rf"(?:(?<![A-Za-z])|(?<=[a-z])(?=[A-Z]))(?i:(?:{words})(?:[_-]?(?:[mun]?s|secs?|seconds))?)"
        self.field = re.compile(rf"{name}$")
        self.number = re.compile(rf"""({name}[\s:="'(]{{1,4}}){_NUMBER}""")


# In a request a number that is called a duration is more often data than a measurement.
_IN_A_REQUEST, _ELSEWHERE = _Named(_SURE_WORDS), _Named(_WORDS)


class Times:
    """The same limits hold for all the runs, so that equal data is hidden in all of them or in none."""

    def __init__(self, runs: Sequence[Judgement]) -> None:
        self._longest = 1 + 1.5 * max(max(run.seconds or 0, run.server.seconds or 0) for run in runs)
        starts = [run.server.began for run in runs if run.server.began]
        self._first = min(starts) - _MARGIN if starts else None
        self._length = max(starts) - min(starts) + self._longest + 2 * _MARGIN if starts else 0

    def hidden(self, text: str, field: str, is_sent: bool) -> str:
        named = _IN_A_REQUEST if is_sent else _ELSEWHERE
        text = _EPOCH.sub(self._epoch, _CLOCK.sub(self._clock, text))
        if named.field.search(field):
            return _ANY_NUMBER.sub(TIME, text)
        return named.number.sub(rf"\1{TIME}", _RATE.sub(TIME, _SPAN.sub(self._span, text)))

    def _clock(self, found: re.Match[str]) -> str:
        hours, minutes, seconds = [*map(int, filter(None, found.groups())), 0][:3]
        is_a_span = not hours and 60 * minutes + seconds <= self._longest
        is_now = self._first is None or (60 * minutes + seconds - self._first) % _HALF_HOUR <= self._length
        return TIME if is_a_span or is_now else found[0]

    def _epoch(self, found: re.Match[str]) -> str:
        return TIME if self._first and abs(int(found[1]) - self._first) < _TWO_DAYS else found[0]

    def _span(self, found: re.Match[str]) -> str:
        """Hide a span that a run could hold. Its work may be spread over many callers, and then summed."""
        is_in_seconds = found[2].startswith("s")
        return found[0] if is_in_seconds and float(found[1]) > 100 * self._longest else TIME
