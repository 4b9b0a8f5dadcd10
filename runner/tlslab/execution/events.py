"""The probe's events as types. A kind of finding declares those that only it reads in its own module."""

import contextlib
import json
from collections.abc import Iterable
from typing import Any, ClassVar, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from tlslab.results.model import Classes, Frame

RawEvent = dict[str, Any]


class Event(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)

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


class Error(Event):
    KIND = "error"
    source: str
    text: str
    stack: list[Frame]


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
