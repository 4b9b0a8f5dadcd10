"""All that was seen of one run, as plain data."""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from tlslab.results.model import Frame, Ledger

Event = dict[str, Any]


def _is_number(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def _is_sound(event: Any) -> bool:
    """Scripts and programs write marks themselves, so those may be anything."""
    match event:
        case {"kind": "work"}:
            times = (event.get("seconds"), event.get("cpu_seconds"))
            return all(map(_is_number, times)) and isinstance(event.get("name"), str | None)
        case {"kind": "note"}:
            value = event.get("value")
            return isinstance(event.get("name"), str) and (isinstance(value, str) or _is_number(value))
    return isinstance(event, dict) and isinstance(event.get("kind"), str)


def parse_events(lines: Iterable[str]) -> list[Event]:
    events = []
    for line in lines:
        try:
            event = json.loads(line)
        except ValueError:
            continue  # cut short by a kill
        if _is_sound(event):
            events.append(event)
    return events


def frames(stack: Iterable[dict[str, Any]]) -> list[Frame]:
    return [Frame(**frame) for frame in stack]


@dataclass(frozen=True)
class Ending:
    """How the process ended, and what it used."""

    pid: int = 0
    status: int | None = 0
    signal: str | None = None
    seconds: float = 0
    cpu_seconds: float = 0


@dataclass(frozen=True)
class Observation:
    ending: Ending = field(default_factory=Ending)
    ledger: Ledger = field(default_factory=Ledger)
    events: list[Event] = field(default_factory=list)
    output: str = ""
    timed_out: bool = False
    stopped: bool = False
    """Ended on request, so that its signal or status says nothing of the script."""

    def of(self, kind: str) -> list[Event]:
        return [event for event in self.events if event["kind"] == kind]

    @property
    def marked_cpu(self) -> list[float]:
        """The CPU seconds of each block of marked work, without the named parts."""
        return [event["cpu_seconds"] for event in self.of("work") if not event.get("name")]

    def first(self, kind: str, key: str) -> Any:
        return next((event.get(key) for event in self.events if event["kind"] == kind), None)
