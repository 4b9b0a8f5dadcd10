"""Finds the recorded answers to a request: those of its URL, or else of one that differs only in secrets."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple, Self
from urllib.parse import parse_qsl, unquote

_CHANGING_NAME = re.compile(
    r"passw|secret|token|credential|signature|nonce|timestamp|(api|access|subscription)_?key|^(x_amz|oauth)_"
    r"|(^|_)(key|auth|sig|pwd?|jwt|hmac)$|^((app|client)_?id|expires|ts|_)$"
)
_OF_A_PAGE = re.compile(r"page|next|cursor|continu|after|before|marker|sync")
"""With another value, such an argument asks for other data. The same answer could make a client loop."""
_PLACEHOLDER = re.compile(r"\*{3}|^x{3,}$|dummy|redacted|filtered|masked|^<.*>$", re.I)
_RANDOM = re.compile(r"(?=[a-z]*\d)(?=\d*[a-z])[a-z\d]{16,}|[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}", re.I)


class Target(NamedTuple):
    """A method and a URL, without the differences of escaping and of the order of arguments."""

    method: str
    host: str
    port: int | None
    segments: tuple[str, ...]
    arguments: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, method: str, host: str, port: int | None, path_and_query: str) -> Self:
        path, _, query = path_and_query.partition("?")
        arguments = sorted(parse_qsl(query, keep_blank_values=True))
        return cls(method, host, port, tuple(map(unquote, path.split("/"))), tuple(arguments))

    @property
    def shape(self) -> tuple[str, int | None, int]:
        return self.method, self.port, len(self.segments)


def _is_opaque(value: str) -> bool:
    return bool(_PLACEHOLDER.search(value) or _RANDOM.search(value[:200]))


def _may_differ(name: str, value: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", name).lower()
    return not _OF_A_PAGE.search(words) and bool(_CHANGING_NAME.search(words) or _is_opaque(value))


def _distance(recorded: Target, asked: Target) -> int | None:
    """Count the secrets in which two targets of one shape differ. Return None if anything else does."""
    segments = [was for was, now in zip(recorded.segments, asked.segments, strict=True) if was != now]
    if not (all(map(_is_opaque, segments)) and fnmatchcase(asked.host, recorded.host)):
        return None
    gone, new = set(recorded.arguments) - set(asked.arguments), set(asked.arguments) - set(recorded.arguments)
    free = {name for name, value in gone if _may_differ(name, value) or _PLACEHOLDER.search(value)}
    changed = {name for name, _ in gone}
    # A cassette may have been filtered of an argument.
    added = [pair for pair in new if pair[0] not in changed]
    if changed - free or not all(_may_differ(*pair) for pair in added):
        return None
    return len(segments) + len(changed) + len(added)


class Recording:
    """The numbers of the recorded routes, by their targets."""

    def __init__(self, targets: Iterable[tuple[int, Target]]) -> None:
        self._by_shape: defaultdict[object, dict[Target, list[int]]] = defaultdict(dict)
        for number, target in targets:
            self._by_shape[target.shape].setdefault(target, []).append(number)

    def answers_to(self, asked: Target) -> Sequence[int]:
        """Return the routes that answer a request, in the order in which they were recorded."""
        alike = self._by_shape.get(asked.shape, {})
        if asked in alike:
            return alike[asked]
        distances = {one: far for one in alike if (far := _distance(one, asked)) is not None}
        least = min(distances.values(), default=0)
        return sorted(number for one, far in distances.items() if far == least for number in alike[one])
