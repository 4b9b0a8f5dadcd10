"""The probe's events as types. A kind of finding declares those that only it reads in its own module."""

import contextlib
import json
from collections.abc import Iterable
from typing import Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from tlslab.results.model import Classes, Frame

RawEvent = dict[str, Any]


class Part(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)


class Event(Part):
    KIND: ClassVar[str]
    pid: int = 0


E = TypeVar("E", bound=Event)


def parse_events(lines: Iterable[str]) -> list[RawEvent]:
    events = []
    for line in lines:
        try:
            event = json.loads(line)
        except ValueError:
            continue  # cut short by a kill
        if isinstance(event, dict) and isinstance(event.get("kind"), str):
            events.append(event)
    return events


def typed(kind: type[E], events: Iterable[RawEvent]) -> list[E]:
    """Return the well-formed events of a kind. Scripts and programs write marks themselves."""
    found = []
    for event in events:
        if event["kind"] == kind.KIND:
            with contextlib.suppress(ValidationError):
                found.append(kind.model_validate(event))
    return found


class Start(Event):
    KIND = "start"
    python: str
    folder: str = ""
    address_space: int = 0
    """Shared with the process's forks, which send no event of this kind."""


class Unprobed(Event):
    """From the agent: a Python process in which it saw no probe."""

    KIND = "unprobed"
    address_space: int
    command: list[str]
    has_connected: bool


class OpenSSL(Event):
    KIND = "openssl"
    version: str


class CryptographyOpenSSL(OpenSSL):
    KIND = "cryptography-openssl"


class ClassesInUse(Event):
    KIND = "classes"
    classes: Classes


class Unverified(Event):
    KIND = "unverified"


class Link(Part):
    """An exception that led to another."""

    relation: str
    """cause, context, member of a group, wrapped in an attribute, or remote for a worker's traceback."""
    text: str
    stack: list[Frame] = []
    """It ends where the exception was raised. Python 2 keeps none."""


class Replaced(Part):
    name: str
    place: Frame


class OtherSide(Part):
    """The party to a failure that is not on its stack."""

    relation: str
    """called, inherited, lacks, or missing for a module that was not found."""
    name: str
    holder: str = ""
    """The module or class that lacks the name."""
    place: Frame | None = None
    parameters: list[str] = []
    """Those of the function that was called."""
    replaces: Replaced | None = None
    """The function in whose place the called one was put."""


class Swallowed(Part):
    """An exception that a library caught in the call that then failed."""

    text: str
    stack: list[Frame] = Field(min_length=1)
    """From where it was caught to where it was raised."""
    other_side: OtherSide | None = None


class OtherLoop(Part):
    """A client that belongs to another event loop than the one on which its request failed."""

    thing: str
    state: str
    """Its own loop's: closed, running or stopped."""
    parts: list[str] = []
    """The classes of what it holds that belongs to that loop too."""


class Cancelled(Part):
    """Requests that were cancelled, and that their pool still held after the client's clean-up."""

    count: int
    stack: list[Frame] = []
    """The user's frames of one of them, if its task or a task that awaited it had any."""


class Error(Event):
    """An exception. Only the first of those that are alike has more than its text and stack."""

    KIND = "error"
    source: str
    text: str
    stack: list[Frame]
    chain: list[Link] = []
    """The innermost is last. The next three fields are of that one."""
    origin: list[Frame] | None = None
    """Its stack, if that is not `stack`. A recursion's ends after one round."""
    repeating: int = 0
    """The number of frames in that round."""
    other_side: OtherSide | None = None
    swallowed: Swallowed | None = None
    other_loop: OtherLoop | None = None
    cancelled: Cancelled | None = None
    """Of a pool that raised it as it was closed."""

    @property
    def has_details(self) -> bool:
        return bool(self.chain or self.origin or self.other_side or self.swallowed or self.other_loop)

    @property
    def texts(self) -> list[str]:
        """Its own text and those of its chain, the innermost last."""
        return [self.text, *(link.text for link in self.chain)]


class Attempts(Event):
    """How many requests a process has begun to the lab's server so far."""

    KIND = "attempts"
    count: int


class Holds(Event):
    """The script bound a port of its choice."""

    KIND = "holds"
    what: str


class Reached(Event):
    """The script connected to something that is neither the lab's server nor its own."""

    KIND = "reached"
    what: str


class Stacks(Event):
    KIND = "stacks"
    stacks: list[list[Frame]]
    owners: list[str] = []


class Work(Event):
    KIND = "work"
    name: str | None = None
    seconds: float
    cpu_seconds: float


class Note(Event):
    KIND = "note"
    name: str
    value: int | float | str


class Line(Event):
    KIND = "line"
    section: str
    text: str


class ProbeWarning(Event):
    KIND = "probe-warning"
    text: str


class CaLoad(Event):
    KIND = "ca-load"
    cpu_seconds: float = 0
    site: int = 0


class Traced(Event):
    """About how much of a process's CPU went to the tracing of its lines."""

    KIND = "traced"
    cpu_seconds: float


class NewContext(Event):
    KIND = "context"


class CallSite(Event):
    """A call stack, sent once. Other events name it by its number."""

    KIND = "site"
    site: int
    stack: list[Frame]
