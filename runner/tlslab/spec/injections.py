"""The catalog of `--inject`, and how it is spelled. `tlslab_server.injections` has how each kind is made."""

import re
from dataclasses import dataclass
from typing import Any

from tlslab.base.errors import UsageError
from tlslab.spec.servers import ALL, nearest_names

_DURATION = re.compile(r"(\d+(?:\.\d*)?|\.\d+) ?(ms|s|m|min|h)?", re.ASCII)
_UNITS = {"ms": 0.001, "s": 1, None: 1, "m": 60, "min": 60, "h": 3600}


@dataclass(frozen=True)
class Kind:
    name: str
    default: float | None = None
    """In seconds. None if it takes no value."""
    least: float = 0
    most: float = 0
    moves_clock: bool = False
    """The client's clock skips the time in which it only waits."""
    needs_resolver: bool = False


_KINDS = (
    Kind("latency", 0.08, 0.001, 5),
    Kind("slow-dns", 0.5, 0.01, 4, needs_resolver=True),
    Kind("dead-ipv6", needs_resolver=True),
    Kind("stall", moves_clock=True),
    Kind("drip", 2, 0.1, 600, moves_clock=True),
    Kind("reset", moves_clock=True),
    Kind("idle-drop", 350, 1, 86400, True),
    Kind("rate-limit", 5400, 1, 86400, True),
    Kind("outage", 2, 0.1, 600, moves_clock=True),
)
KINDS = {kind.name: kind for kind in _KINDS}


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.9g} ms" if seconds < 1 else f"{seconds:.12g} s"


def rounded(seconds: float) -> str:
    """Format a time that was measured on the moved clock."""
    return f"{seconds:.0f} s" if seconds >= 9.95 else f"{round(seconds, 1):g} s"


@dataclass(frozen=True)
class Injection:
    """One fault of the network, with its value in seconds."""

    name: str
    value: float | None = None

    @property
    def kind(self) -> Kind:
        return KINDS[self.name]

    @property
    def settings(self) -> dict[str, Any]:
        """What the server is told."""
        return {"kind": self.name, "value": self.value}

    def __str__(self) -> str:
        """Spell it as --inject takes it. The usual value is left out."""
        if self.value is None or self.value == self.kind.default:
            return self.name
        return f"{self.name}={duration(self.value).replace(' ', '')}"


def every_injection() -> list[Injection]:
    return [Injection(kind.name, kind.default) for kind in _KINDS]


def is_all(text: str | None) -> bool:
    return (text or "").strip().lower() == ALL


def read_injection(text: str) -> Injection:
    """Read KIND or KIND=VALUE. Raise, with the nearest names, if no kind has that name."""
    name, equals, value = (part.strip() for part in text.lower().partition("="))
    name = name.replace("_", "-")
    if name == ALL and not equals:
        raise UsageError("--inject all goes with run, repro and doctor. Name one kind here.")
    if name == ALL:
        raise UsageError("--inject all takes no value: each kind has its usual one.")
    if "," in text:
        raise UsageError(f"--inject takes one kind, or all, and not {text!r}.")
    if not (kind := KINDS.get(name)):
        within = [each for each in KINDS if len(name) > 1 and (name in each or each in name)]
        raise UsageError(f"unknown kind of injection {name!r}. {nearest_names(name, KINDS, within)}.")
    return Injection(name, _seconds(kind, value) if equals else kind.default)


def _seconds(kind: Kind, text: str) -> float:
    if kind.default is None:
        raise UsageError(f"the injection {kind.name} takes no value.")
    found = _DURATION.fullmatch(text)
    seconds = round(float(found[1]) * _UNITS[found[2]], 6) if found else -1
    if not kind.least <= seconds <= kind.most:
        example = duration(kind.default).replace(" ", "")
        raise UsageError(
            f"{kind.name} takes a time from {duration(kind.least)} to {duration(kind.most)}, as in "
            f"{kind.name}={example}, and not {text!r}. A bare number is seconds."
        )
    return seconds
