"""Describes a difference in a clause. Of a request, an answer or a file it shows no value."""

from collections import Counter
from collections.abc import Collection, Iterable

from tlslab.analysis.behaviour.differences import Difference, Items
from tlslab.analysis.behaviour.items import Item
from tlslab.base.masking.secrets import redact
from tlslab.base.text import plural

_MOST_FIELDS = 3
_MOST_TO_PAIR = 200
_QUOTED = 70


def of_requests(difference: Difference) -> str:
    if pair := _nearest_pair(difference):
        count = _count(difference.missing, pair[0].label)
        return f"{pair[0].label} {_changed_fields(*pair)}, in {plural(count, 'request')}"
    if item := next(iter(difference.extra + difference.missing), None):
        was, now = (_count(run, item.label) for run in (difference.before, difference.after))
        if was == now:
            return f"{item.label} is sent with other content"
        return f"{item.label} is sent {plural(now, 'time')}, and {plural(was, 'time')} without the change"
    return "the requests are sent in another order"


def of_answers(difference: Difference) -> str:
    was, now = (
        Counter(item.label for item in run.elements()) for run in (difference.before, difference.after)
    )
    if pair := _nearest_pair(difference):
        count = _count(difference.missing, pair[0].label)
        return (
            f"the service's answer {_changed_fields(*pair)}, for {count} of {plural(was.total(), 'caller')}"
        )
    return f"the service answers {_statuses(now)}, and {_statuses(was)} without the change"


def of_output(secrets: Collection[str], difference: Difference) -> str:
    lines = (next(iter(items), None) for items in (difference.missing, difference.extra))
    was, now = (_masked(item.label, secrets) if item else "" for item in lines)
    alike = next((at for at, (a, b) in enumerate(zip(was, now, strict=False)) if a != b), len(min(was, now)))
    start = alike - _QUOTED // 3 if alike > _QUOTED // 2 and max(len(was), len(now)) > _QUOTED else 0
    if was and now:
        return f"it prints {_quoted(now, start)} where it printed {_quoted(was, start)}"
    if item := next(iter(difference.missing + difference.extra), None):
        before, after = (plural(run[item], "time") for run in (difference.before, difference.after))
        return f"it prints {_quoted(was or now, 0)} {after}, and {before} without the change"
    return "it prints its lines in another order"


def of_files(difference: Difference) -> str:
    if not (item := next(iter(difference.missing + difference.extra), None)):
        return "it writes the lines of a file in another order"
    if not _count(difference.after, item.label):
        return f"it no longer writes {item.label}"
    if not _count(difference.before, item.label):
        return f"it also writes {item.label}"
    gone, new = (_count(items, item.label) for items in (difference.missing, difference.extra))
    return f"{item.label} ends up with other content: it lacks {plural(gone, 'line')}, and has {new} new"


def _count(items: Items, label: str) -> int:
    return sum(count for item, count in items.items() if item.label == label)


def _nearest_pair(difference: Difference) -> tuple[Item, Item] | None:
    """Return an item that is missing, and the most alike one of its name that may have taken its place."""
    for was in list(difference.missing)[:_MOST_TO_PAIR]:
        if alike := [item for item in difference.extra if item.label == was.label]:
            return was, min(alike, key=lambda item: len(set(item.fields) ^ set(was.fields)))
    return None


def _changed_fields(was: Item, now: Item) -> str:
    before, after = ({name for name, _ in item.fields} for item in (was, now))
    differing = {name for name, _ in set(was.fields) ^ set(now.fields)} & before & after
    parts = {"lacks": before - after, "gains": after - before, "differs in": differing}
    return ", and ".join(f"{verb} {_listed(names)}" for verb, names in parts.items() if names) or "differs"


def _listed(names: Iterable[str]) -> str:
    ordered = sorted(names)
    more = [f"{len(ordered) - _MOST_FIELDS} more"] if ordered[_MOST_FIELDS:] else []
    return " and ".join([*ordered[:_MOST_FIELDS], *more])


def _statuses(counts: Counter[str]) -> str:
    return " and ".join(f"{count} with {status}" for status, count in sorted(counts.items())) or "none"


def _masked(line: str, secrets: Collection[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        line = line.replace(secret, "****")
    return redact(line.strip(), is_quoted=True)


def _quoted(line: str, start: int) -> str:
    part = line[start : start + _QUOTED]
    return f"`{'...' if start else ''}{part}{'...' if line[start + _QUOTED :] else ''}`"
