"""Shows what a change shares between callers, from one run of each side that provokes it.

In those runs every answer sets a cookie, and each caller of a service sends a mark of its own. One run
teaches no noise, so only the cookies and the marks are followed.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from tlslab.analysis.behaviour.comparison import failures
from tlslab.analysis.behaviour.items import label_of
from tlslab.analysis.error_identity import error_type
from tlslab.analysis.judgement import Judgement
from tlslab.base.text import plural
from tlslab.execution.behaviour import Behaviour
from tlslab.results.model import BROKEN
from tlslab.spec.cell import Cell

_MARK = re.compile(r"tlslabcaller[a-z]{2}", re.IGNORECASE)
_USUAL_HEADERS = ("Authorization", "Cookie", "X-Api-Key", "X-Request-Id", "X-Tenant", "X-User")
_NAMED_HEADER = re.compile(
    r"""(?i)["'](?:HTTP_)?(X[-_][\w-]+)["']|headers(?:\.get\(|\[)["']([\w-]+)["']"""
    r"|\b(\w+) *[:=][^=:\n(]{0,80}=? *Header\("
)
_NO_CALLERS_OWN = re.compile(
    r"(?i)(X-)?(Forwarded|Real-Ip|Http-Method)|Accept|Content|Host|Connection|If-|Range|Transfer|Up"
)
_MOST_HEADERS = 20


def provoking(cell: Cell, source: str) -> Cell:
    """Return the cell with cookies and, for a service, callers who differ in the headers that it may read."""
    named = ("".join(groups).replace("_", "-").title() for groups in _NAMED_HEADER.findall(source))
    headers = dict.fromkeys(
        [*_USUAL_HEADERS, *sorted(name for name in named if not _NO_CALLERS_OWN.match(name))]
    )
    load = cell.load.but(caller_headers=tuple(headers)[:_MOST_HEADERS]) if cell.load.url else cell.load
    return cell.but(server=cell.server.but(sets_cookies=True), load=load)


def difference(before: Judgement, after: Judgement) -> str | None:
    """Describe the first sign that callers get what is another's, or lose what is their own."""
    was, now = before.behaviour, after.behaviour
    if not (was and now):
        return None
    found = [*_cookies(before, after), *_answers(was, now)]
    if not failures(before):
        found += _marks(was, now)
        if after.verdict in BROKEN:
            found.append(f"with callers who differ, it ends in {error_type(after.error) or after.verdict}")
    return next(iter(found), None)


def _cookies(before: Judgement, after: Judgement) -> Iterator[str]:
    """Compare how many requests came without a cookie. Each cookie jar begins with such a one."""
    assert before.behaviour and after.behaviour
    at_once = max(before.server.peak_in_flight, after.server.peak_in_flight)
    for route, now in after.behaviour.transcript.had_cookie.items():
        was = before.behaviour.transcript.had_cookie.get(route, [])
        said = f"{sum(now)} of {plural(len(now), 'request')} for {route}, and {sum(was)} without the change"
        fresh, fewer = was.count(False), was.count(False) - now.count(False)
        # Requests that overlap at the start have no cookie whatever they share, so the later half decides.
        has_fewer_jars = 2 * fewer >= fresh and fewer >= min(2, at_once)
        if has_fewer_jars and not all(_later_half(was)) and all(_later_half(now)):
            yield f"a cookie that the server gave to one request is sent with others: in {said}"
        elif any(was) and not any(now) and (at_once == 1 or len(now) > 3 * at_once):
            yield f"the server's cookies are no longer sent back: in {said}"


def _later_half(flags: Sequence[bool]) -> Sequence[bool]:
    return flags[len(flags) // 2 :]


def _answers(was: Behaviour, now: Behaviour) -> Iterator[str]:
    (own_before, others_before), (own, others) = _marks_in_answers(was), _marks_in_answers(now)
    if others and not others_before:
        yield f"{others} of {len(now.answers)} callers got an answer with what another had sent"
    elif own < own_before and not others_before:
        yield f"{own_before - own} of {len(now.answers)} callers no longer got back what they had sent"


def _marks_in_answers(run: Behaviour) -> tuple[int, int]:
    """Count the answers that hold their own caller's mark, and those that hold another's."""
    held = [(one.caller, _marks_in(f"{one.headers} {one.body}")) for one in run.answers]
    return sum(own in marks for own, marks in held), sum(bool(marks - {own}) for own, marks in held)


def _marks(was: Behaviour, now: Behaviour) -> Iterator[str]:
    """Compare how often the callers' marks reach each place. Whose they are may be chance."""
    before, after = _places_of_marks(was), _places_of_marks(now)
    for place in {**before, **after}:
        counts = [sorted(found[place].values()) for found in (before, after)]
        if counts[0] != counts[1]:
            had, has = (f"{plural(len(one), 'caller')}, {plural(sum(one), 'time')} in all" for one in counts)
            yield f"what callers sent reaches {place} from {has}, and without the change from {had}"


def _places_of_marks(run: Behaviour) -> defaultdict[str, Counter[str]]:
    places: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for request in run.transcript.in_order():
        places[label_of(request, run)].update(_marks_in(f"{request.url} {request.headers} {request.body}"))
    texts = {"the output": run.output, "its files": "\n".join((run.files or {}).values())}
    for place, text in texts.items():
        places[place].update(_marks_in(text))
    return places


def _marks_in(text: str) -> set[str]:
    return {mark.lower() for mark in _MARK.findall(text)}
