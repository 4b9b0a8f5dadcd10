"""A cell: one experiment, made of a few small values."""

import itertools
import re
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cache
from pathlib import Path, PurePath
from typing import Any, Self

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tlslab.base.data import SCRIPTS
from tlslab.base.text import digest
from tlslab.results.model import Published
from tlslab.spec.compose.stack import Stack
from tlslab.spec.injections import Injection
from tlslab.spec.lock_file import LockFile
from tlslab.spec.own_project import OwnProject
from tlslab.spec.sources import Indexes as Indexes

DEFAULT_TIMEOUT = 60.0
SOAK_TIMEOUT = 300.0
MEASURED_SAMPLES = 5
SHORT_DELAY = 0.2


@cache
def package_name(requirement: str) -> str:
    return canonicalize_name(Requirement(requirement).name)


def _normal(requirement: str) -> str:
    parsed = Requirement(requirement)
    parsed.name = canonicalize_name(parsed.name)
    return str(parsed)


@dataclass(frozen=True)
class Value:
    def but(self, **changes: Any) -> Self:
        return replace(self, **changes)


@dataclass(frozen=True)
class Recipe(Value):
    """An environment for the lab to build. `install` and `remove` change it once it is locked."""

    python: str
    openssl: str | None = None
    requirements: tuple[str, ...] = ()
    constraints: tuple[str, ...] = ()
    as_of: date | None = None
    skip: tuple[str, ...] = ()
    install: tuple[str, ...] = ()
    remove: tuple[str, ...] = ()
    indexes: Indexes = Indexes()  # noqa: RUF009
    lock_file: LockFile | None = None
    """The package manager's lock that the requirements come from."""
    locks: Path | None = None
    """A stage's folder of committed locks."""
    as_written: bool = False
    """The pins are installed as they stand, even where they conflict with what packages declare."""
    projects: tuple[OwnProject, ...] = ()
    """The user's own, which are installed as editable. They are no part of a lock."""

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
class Image(Value):
    """The user's own Docker image, with its own Python and packages."""

    name: str
    program: str | None = None
    """The first word of the command, which tells which of its Pythons is meant."""
    stack: Stack | None = None
    """The Compose service whose image it is."""
    brings_files: bool = False
    """The user lays a script or other files over it."""
    folder: str = field(default="/", compare=False)
    """What its source files are named from, once it has been examined."""
    origin: Path | None = field(default=None, compare=False)
    """The user's folder that was copied there when Compose built it, if that is known."""

    def mounted(self, name: str) -> Path | None:
        """Return the user's file that a bind mount gives this name."""
        return self.stack.subject.users_file(str(PurePath(self.folder, name))) if self.stack else None

    def users_file(self, name: str) -> Path | None:
        """Return the user's file that is mounted by this name, or else that was copied to it."""
        return self.mounted(name) or (self.origin and self.origin / name)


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


def free_name(name: str, steps: Collection[Setup]) -> str:
    """Return the file name, with a number before it if one of the steps has it already."""
    names = itertools.chain([name], (f"{number}-{name}" for number in itertools.count(2)))
    return next(name for name in names if all(name != step.name for step in steps))


@dataclass(frozen=True)
class Service:
    """A database that each run has a fresh one of."""

    kind: str
    version: str | None = None

    def __str__(self) -> str:
        return f"{self.kind}={self.version}" if self.version else self.kind


@dataclass(frozen=True)
class Label(Value):
    """What a cell is called. Nothing reads these parts back out of the id."""

    subject: str
    """The name of the stage or the script."""
    is_stage: bool = False
    python: str | None = None
    variant: str | None = None
    role: str = "subject"
    suffixes: tuple[str, ...] = ()
    change: str | None = None
    """What sets a derived cell apart from the cell that it came from."""
    is_built_in: bool = False
    """It is of one of the lab's own stages."""

    @property
    def id(self) -> str:
        parts = [self.subject, self.python and f"py{self.python}", self.variant, *self.suffixes]
        return "/".join(filter(None, parts))


@dataclass(frozen=True)
class Workload(Value):
    """What runs: a script, a command or a program, with all that goes beside it."""

    script: Path | None = None
    program: Program | None = None
    command: tuple[str, ...] = ()
    """A command of the cell's Python environment, such as gunicorn's."""
    args: tuple[str, ...] = ()
    files: tuple[tuple[str, Path], ...] = ()
    """Files and folders to put beside the script, each with its name there."""
    edits: tuple[tuple[str, bytes], ...] = ()
    """Other contents for some of the files, by their names in the working folder."""
    library_edits: tuple[tuple[str, bytes | None], ...] = field(default=(), repr=False)
    """Other contents for Python files of a built environment, by path below site-packages. None deletes."""
    setup: tuple[Setup, ...] = ()
    variables: tuple[tuple[str, str], ...] = ()
    settings: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    """The user's own variables. Their values are secret."""
    folder: Path | None = None
    """The user's working folder, for a workload that runs there and is not copied."""
    notes_opened_files: bool = False
    """Its results say which of the files a run read."""
    services: tuple[Service, ...] = ()
    setup_commands: tuple[str, ...] = field(default=(), repr=False)
    """Shell commands that run once. Every run starts from a copy of what they left."""

    @property
    def needs_preparing(self) -> bool:
        return bool(self.services or self.setup_commands)

    def without_env(self) -> Self:
        """Return the workload with a leading `env NAME=VALUE...` as variables."""
        words = self.command[1:]
        count = next((at for at, word in enumerate(words) if not re.match(r"[A-Za-z_]\w*=", word)), 0)
        if not count or PurePath(self.command[0]).name != "env" or words[count].startswith("-"):
            return self
        variables = (word.partition("=")[::2] for word in words[:count])
        return self.but(command=words[count:], variables=(*self.variables, *variables))

    @property
    def script_name(self) -> str | None:
        """The script's path from the working folder. It is absolute if the script is elsewhere."""
        if self.script and self.folder:
            is_inside = self.script.is_relative_to(self.folder)
            return str(self.script.relative_to(self.folder) if is_inside else self.script)
        return self.script.name if self.script else None

    def name_of(self, path: Path) -> str | None:
        """Return the name that a file of the user's has, or a new one would have, in the working folder."""
        for root, source in [(".", self.folder)] if self.folder else self.files:
            if path.is_relative_to(source):
                return str(PurePath(root) / path.relative_to(source))
        is_beside = self.script and path.parent == self.script.parent and not self.folder
        return path.name if is_beside and (path == self.script or not path.exists()) else None

    def path_of(self, name: str) -> Path | None:
        """Return the user's file that has this name in the working folder."""
        if self.folder:
            return self.folder / name
        if name == self.script_name:
            return self.script
        for root, path in self.files:
            if PurePath(name).is_relative_to(root):
                return path / PurePath(name).relative_to(root)
        return self.script.parent / name if self.script and name in dict(self.edits) else None


@dataclass(frozen=True)
class ServerProfile(Value):
    proto: str = "https"
    require_sni: bool = False
    name: str | None = None
    """How the server behaves. None is the default server."""
    network: str | None = None
    """"lab" or "host". None is the backend's default."""
    routes: str | None = None
    """What other hosts answer: the text of a checked routes file."""
    sets_cookies: bool = False
    """Every answer sets a cookie of its own, which shows the requests that share a cookie jar."""
    inject: Injection | None = None
    """The fault of the network."""

    @property
    def moves_clock(self) -> bool:
        return bool(self.inject and self.inject.kind.moves_clock)


@dataclass(frozen=True)
class Request:
    """What `--load` sends. It may hold secrets."""

    method: str = "GET"
    headers: tuple[tuple[str, str | None], ...] = field(default=(), repr=False)
    """None takes away a header that the lab would send."""
    body: bytes | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Load(Value):
    """The traffic that the workload should make, and how long it may take."""

    count: int | None = None
    delay: float | None = None
    overlap: bool = False
    """`count` requests should be in flight at once."""
    traffic: bool = True
    timeout: float | None = None
    url: str | None = None
    """For a service: where the lab sends it `count` requests at once."""
    caller_headers: tuple[str, ...] = ()
    """If there are any, the service's callers differ: each sends a mark of its own in these."""
    request: Request = Request()
    drive: str | None = field(default=None, repr=False)
    """For a service, in place of `url`: the shell command that makes it work."""
    soak: bool = False
    """A service's load is repeated, to find leaks."""

    @property
    def is_service(self) -> bool:
        """True if the workload waits for work, and is judged by what it does under its load."""
        return bool(self.url or self.drive)

    @property
    def serial_seconds(self) -> float:
        return (self.count or 0) * (self.delay or 0)


@dataclass(frozen=True)
class Sampling(Value):
    samples: int = 1
    measure: str | None = None
    """What to compare, for a cell that is timed alone, in turn with the others of its stage."""
    baseline: str | None = None


@dataclass(frozen=True)
class Remarks(Value):
    """What reports say of a cell. None of it changes a run."""

    expect: str | None = None
    note: str | None = None
    published: Published | None = None
    highlight: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    """What was left out of the user's environment."""


@dataclass(frozen=True)
class Cell(Value):
    label: Label
    environment: Recipe | Host | Image
    workload: Workload = Workload()
    server: ServerProfile = ServerProfile()
    load: Load = Load()
    sampling: Sampling = Sampling()
    remarks: Remarks = Remarks()
    requirement_files: tuple[Path, ...] = ()
    """The user's, by their absolute paths. Code near them shares the environment."""

    @property
    def id(self) -> str:
        return self.label.id

    @property
    def key(self) -> Hashable:
        """A value that is equal for two cells whose runs can stand for each other."""
        return self.environment, self.workload, self.server, self.load

    @property
    def is_users_code(self) -> bool:
        """False for the lab's own stages and scripts, which have no side effects."""
        script = self.workload.script
        return not (self.label.is_built_in or (script and script.is_relative_to(SCRIPTS)))

    @property
    def runs_once(self) -> bool:
        """True for a command that `doctor` follows with no load, until it ends or is stopped."""
        return bool(self.workload.command and self.workload.folder and not self.load.is_service)

    @property
    def time_limit(self) -> float | None:
        load = self.load
        if load.timeout is None and not self.runs_once:
            usual = SOAK_TIMEOUT if load.soak else DEFAULT_TIMEOUT
            return usual + 1.5 * load.serial_seconds + 0.2 * (load.count or 0)
        return load.timeout

    def with_short_delay(self) -> Self:
        """Return the same experiment with a short delay, if the delay is the lab's to set."""
        is_long = (self.load.delay or 0) > SHORT_DELAY
        return self.but(load=self.load.but(delay=SHORT_DELAY)) if is_long else self

    def derived(self, suffix: str, role: str, change: str | None = None) -> Self:
        """Return a copy that is listed under this cell, and of which nothing is expected."""
        label = self.label.but(suffixes=(*self.label.suffixes, suffix), role=role, change=change)
        remarks = self.remarks.but(expect=None, published=None)
        return self.but(label=label, sampling=Sampling(), remarks=remarks)
