"""A cell: an environment, a script and its settings."""

from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path
from typing import Any, Self

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tlslab.base.text import digest
from tlslab.results.model import Published

DEFAULT_TIMEOUT = 60.0
MEASURED_SAMPLES = 5
SHORT_DELAY = 0.2


def package_name(requirement: str) -> str:
    return canonicalize_name(Requirement(requirement).name)


def _normal(requirement: str) -> str:
    parsed = Requirement(requirement)
    parsed.name = canonicalize_name(parsed.name)
    return str(parsed)


@dataclass(frozen=True)
class Indexes:
    """Index options from a requirements file. They may hold passwords, so they are never stored."""

    main: str | None = field(default=None, repr=False)
    extra: tuple[str, ...] = field(default=(), repr=False)
    find_links: tuple[str, ...] = field(default=(), repr=False)


@dataclass(frozen=True)
class Recipe:
    """An environment for the lab to build. `install` and `remove` change it once it is locked."""

    python: str
    openssl: str | None = None
    requirements: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    as_of: date | None = None
    skip: tuple[str, ...] = ()
    install: tuple[str, ...] = ()
    remove: tuple[str, ...] = ()
    indexes: Indexes = Indexes()
    locks: Path | None = None
    """A stage's folder of committed locks."""

    @property
    def request(self) -> str:
        """Identifies what is asked for, however it was spelled. A lock records the one it answers."""
        lists = [sorted(set(map(_normal, texts))) for texts in (self.requirements, self.constraints)]
        skip = sorted(set(map(canonicalize_name, self.skip)))
        return digest(self.python, self.openssl, lists, self.as_of, skip)[:32]


@dataclass(frozen=True)
class Host:
    """The user's own programs, as they are."""

    python: str | None
    modules: tuple[str, ...] = ()
    """The cell is skipped unless the interpreter has these."""


@dataclass(frozen=True)
class Program:
    """What a cell runs when it is not a Python script."""

    command: tuple[str, ...]
    build: tuple[str, ...] = ()
    needs: tuple[tuple[str, str], ...] = ()
    """Each program that must be on the PATH, and how to install it."""


@dataclass(frozen=True)
class Setup:
    """Code that the probe runs at "start", at the "first request" or after "import MODULE"."""

    name: str
    code: bytes
    when: str = "start"


@dataclass(frozen=True)
class Cell:
    id: str
    stage: str | None
    environment: Recipe | Host
    variant: str | None = None
    role: str = "subject"

    script: Path | None = None
    program: Program | None = None
    args: tuple[str, ...] = ()
    files: tuple[tuple[str, Path], ...] = ()
    """Files and folders to put beside the script, each with its name there."""
    setup: tuple[Setup, ...] = ()
    in_place: bool = False
    """Run in the user's working folder, with no copy of the script."""

    count: int | None = None
    delay: float | None = None
    proto: str = "https"
    timeout: float | None = None
    overlap: bool = False
    """`count` requests should be in flight at once."""
    traffic: bool = True
    require_sni: bool = False

    samples: int = 1
    measure: str | None = None
    """What to compare, for a cell that is timed alone, in turn with the others of its stage."""
    baseline: str | None = None
    published: Published | None = None
    expect: str | None = None
    note: str | None = None
    highlight: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    """What was left out of the user's environment."""

    watch: tuple[str, ...] = ()
    """The probe's watchers to switch on. A timed run has none."""
    variables: tuple[tuple[str, str], ...] = ()
    flame: tuple[str, ...] = ()
    """py-spy's options, to run the script under it."""

    def but(self, **changes: Any) -> Self:
        return replace(self, **changes)

    def with_short_delay(self) -> Self:
        """The same experiment with a short delay, if the delay is the lab's to set."""
        return self.but(delay=SHORT_DELAY) if (self.delay or 0) > SHORT_DELAY else self

    @property
    def is_command(self) -> bool:
        """A command given to `doctor`: it runs once, until it ends or is stopped."""
        return self.in_place and self.program is not None

    @property
    def serial_seconds(self) -> float:
        return (self.count or 0) * (self.delay or 0)

    @property
    def time_limit(self) -> float | None:
        if self.timeout is None and not self.is_command:
            return DEFAULT_TIMEOUT + 1.5 * self.serial_seconds + 0.2 * (self.count or 0)
        return self.timeout
