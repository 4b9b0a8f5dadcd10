"""Reads what a closely observed run says of the user's code: the lines that ran, and the clients made."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from tlslab.execution.events import Event
from tlslab.execution.observation import Observation
from tlslab.results.model import Frame

Role = Literal["context", "pool", "client", "connection"]


@dataclass(frozen=True, kw_only=True)
class Given:
    """How often something was called, and with what."""

    count: int = 1
    arguments: Mapping[str, str] = field(default_factory=dict)
    """Those of the first call that were not at their default: `None`, `True`, `False`, or a class such as
    `<str>`. A number is shown only if it went to one of the watched classes."""
    varying: frozenset[str] = frozenset()
    """The arguments that were not equal in all calls of one process."""


@dataclass(frozen=True, kw_only=True)
class Built(Given):
    """The objects of one class that a call built, itself or through libraries."""

    role: Role
    base: str
    """The watched class, as package and name: `httpx.Client`, `requests.HTTPAdapter`, `ssl.SSLContext`."""
    classes: Sequence[str] = ()
    """Its real class, then the bases."""
    public_name: str = ""
    """The name under which the called package offers that class, or the nearest of its bases."""
    chain: Sequence[str] = ()
    """The libraries' classes whose constructors led to it, the outermost first."""
    taken_by: Sequence[str] = ()
    """The parameters of the call whose annotations name one of its classes."""


@dataclass(frozen=True, kw_only=True)
class Making(Given):
    """A call in the user's code that built a client, a pool, a connection or an SSL context."""

    callee: str
    """The library's class or function that it called, under the name of the module that defines it."""
    classes: Sequence[str] = ()
    """For a constructor, the real class and then its bases."""
    parameters: Sequence[str] = ()
    """Their names. `**` stands for any other keyword."""
    stacks: Sequence[list[Frame]] = ()
    """A few of the ways to it, with the user's frames only."""
    built: Sequence[Built] = ()
    """In the order in which they were begun, so the outermost first."""

    def of(self, base: str) -> Built | None:
        return next((one for one in self.built if one.base == base), None)

    def has(self, *roles: Role) -> bool:
        return any(one.role in roles for one in self.built)

    @property
    def sends(self) -> bool:
        """True if the call is a request, which builds what it needs, and not the making of an object."""
        return not self.classes and self.has("connection")


class Ran(Event):
    KIND = "ran"
    lines: dict[str, list[int]]
    is_complete: bool


class MakingSeen(Event):
    KIND = "making"
    key: int
    callee: str
    classes: list[str]
    parameters: list[str]
    arguments: dict[str, str]


class MakingAt(Event):
    KIND = "making-at"
    key: int
    stack: list[Frame]


class BuiltSeen(Event):
    KIND = "built"
    key: int
    by: int
    role: Role
    base: str
    classes: list[str]
    public_name: str
    chain: list[str]
    taken_by: list[str]
    arguments: dict[str, str]


class MadeAgain(Event):
    """One process's count so far."""

    KIND = "made-again"
    key: int
    count: int
    varying: list[str]


def lines_run(seen: Observation) -> dict[str, frozenset[int]] | None:
    """Return the lines that ran in each of the user's files, or None unless every process reported all."""
    reports = seen.of(Ran)
    if not reports or not all({report.pid: report.is_complete for report in reports}.values()):
        return None
    lines = defaultdict[str, set[int]](set)
    for report in reports:
        for file, numbers in report.lines.items():
            lines[file].update(numbers)
    return {file: frozenset(numbers) for file, numbers in lines.items()}


def makings(seen: Observation) -> list[Making]:
    """Return the calls that built something. Forks count together, and other processes apart."""
    tallies, stacks = _Tallies(seen), defaultdict[int, list[list[Frame]]](list)
    for place in seen.of(MakingAt):
        if place.stack not in stacks[place.key]:
            stacks[place.key].append(place.stack)
    built = defaultdict[int, dict[int, Built]](dict)
    for part in seen.of(BuiltSeen):
        fields = part.model_dump(exclude={"pid", "key", "by"})
        built[part.by][part.key] = Built(**fields, **tallies.of(part.key))
    return [
        Making(
            **call.model_dump(exclude={"pid", "key"}),
            **tallies.of(key),
            stacks=stacks[key],
            built=list(built[key].values()),
        )
        for key, call in {call.key: call for call in seen.of(MakingSeen)}.items()
    ]


class _Tallies:
    def __init__(self, seen: Observation) -> None:
        self._counts = defaultdict[int, Counter[int]](Counter)
        self._varying = defaultdict[int, set[str]](set)
        for key, pid in [(one.key, one.pid) for one in seen.of(MakingSeen) + seen.of(BuiltSeen)]:
            self._counts[key][pid] = 1
        for again in seen.of(MadeAgain):
            self._counts[again.key] |= Counter({again.pid: again.count})  # threads report in any order
            self._varying[again.key].update(again.varying)

    def of(self, key: int) -> dict[str, Any]:
        return {"count": self._counts[key].total(), "varying": frozenset(self._varying[key])}
