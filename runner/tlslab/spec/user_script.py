"""Gives a cell the user's script or command with its files, or else the lab's own fetch."""

import os
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from packaging.utils import canonicalize_name

from tlslab.base import outputs
from tlslab.base.data import SCRIPTS
from tlslab.base.errors import UsageError
from tlslab.base.files import read_input
from tlslab.base.folders import flaw_of, walk
from tlslab.spec import own_secrets, program_name
from tlslab.spec.cell import (
    Cell,
    Host,
    Image,
    Label,
    Load,
    Recipe,
    Remarks,
    Request,
    ServerProfile,
    Service,
    Workload,
)
from tlslab.spec.expand import Choices
from tlslab.spec.load_url import checked_url

MAX_FILES = 20_000
MAX_BYTES = 256 * 1024 * 1024
DEFAULT_COUNT = 10
DEFAULT_DELAY = 1.0
SOAK_DELAY = 0.05

ANY_CLIENT = SCRIPTS / "any_client.py"
_NOT_THE_SCRIPTS = (".git", ".hg", ".venv", "venv", ".tox", "__pycache__", "node_modules")


@dataclass(frozen=True)
class UserRun:
    """What a user asks the lab to run, and against what."""

    words: tuple[str, ...] = ()
    """A script with its arguments, or a command. With none, the lab's own fetch runs."""
    is_command: bool = False
    settings: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    env_files: tuple[Path, ...] = ()
    url: str | None = None
    server: ServerProfile = ServerProfile()  # noqa: RUF009
    choices: Choices = Choices()  # noqa: RUF009
    expect: str | None = None
    request: Request = Request()  # noqa: RUF009
    drive: str | None = field(default=None, repr=False)
    services: tuple[Service, ...] = ()
    setup_commands: tuple[str, ...] = field(default=(), repr=False)
    soak: bool = False

    @property
    def is_service(self) -> bool:
        return self.url is not None or self.drive is not None

    @property
    def name(self) -> str:
        """What the results call it: the script, or the program that does a command's work."""
        if not self.words:
            return "fetch"
        return program_name.name_of(self.words) if self.is_command else Path(self.words[0]).name

    @property
    def load(self) -> Load:
        """The load. A --count declares how many requests should be in flight at once."""
        count, delay, timeout = self.choices.count, self.choices.delay, self.choices.timeout
        if delay is None and self.is_service:
            delay = SOAK_DELAY if self.soak else DEFAULT_DELAY
        if self.url is None:
            return Load(
                count, delay, overlap=count is not None, timeout=timeout, drive=self.drive, soak=self.soak
            )
        url = checked_url(self.url)
        return Load(
            count or DEFAULT_COUNT,
            delay,
            True,
            timeout=timeout,
            url=url,
            request=self.request,
            soak=self.soak,
        )

    def cell(self, label: Label, environment: Recipe | Host | Image, extras: Sequence[Path] = ()) -> Cell:
        """Return the cell. Without words it has nothing to run, until `with_lab_fetch`."""
        needing = {"--load": self.url, "--drive": self.drive, "--service": self.services or None}
        has_own_command = isinstance(environment, Image) and (self.is_service or environment.stack)
        for flag, value in (needing | {"--setup": self.setup_commands or None}).items():
            if value is not None and not (self.words or has_own_command):
                raise UsageError(
                    f"{flag} needs the service's command, such as: -- uvicorn api:app --port 8000"
                )
        workload = Workload(
            settings=self.settings, services=self.services, setup_commands=self.setup_commands
        )
        if self.is_command:
            workload = workload.but(command=self.words, files=_files(extras, Path.cwd(), None))
            if isinstance(environment, Recipe):
                workload = workload.without_env()
        elif self.words:
            read_input(Path(self.words[0]))
            script = Path(os.path.abspath(self.words[0]))
            files = _files(extras, script.parent, script)
            workload = workload.but(script=script, args=self.words[1:], files=files)
        if self.words:
            self._learn_secrets(workload, is_in_place=isinstance(environment, Host))
        return Cell(label, environment, workload, self.server, self.load, remarks=Remarks(expect=self.expect))

    def _learn_secrets(self, workload: Workload, is_in_place: bool) -> None:
        script = [workload.script] if workload.script else []
        folders = [*(path.parent for path in script), Path.cwd()]
        given = folders if is_in_place else [path for _, path in workload.files]
        typed = " ".join(
            [*self.words, *self.setup_commands, self.drive or "", self.url or "", self._written_routes()]
        )
        own_secrets.learn([*script, *given], folders, typed)

    def _written_routes(self) -> str:
        if not self.server.routes:
            return ""
        from tlslab.spec.routes import written_part  # its models take time to build

        return written_part(self.server.routes)


def with_lab_fetch(cell: Cell, packages: Collection[str], choices: Choices) -> Cell:
    """Give the cell the lab's concurrent fetch, through the client and the scheduler that are installed."""
    have = set(map(canonicalize_name, packages))
    client = next((name for name in ("requests", "httpx", "urllib3") if name in have), "urllib")
    how = next((name for name in ("grequests", "gevent", "eventlet") if name in have), "threads")
    if how == "threads" and client != "requests":
        asynchronous = ((name, "asyncio") for name in ("httpx", "aiohttp") if name in have)
        client, how = next(asynchronous, (client, how))
    delay = DEFAULT_DELAY if choices.delay is None else choices.delay
    note = f"the lab's own fetch, with {how}" + ("" if how == "grequests" else f" and {client}")
    return cell.but(
        workload=cell.workload.but(script=ANY_CLIENT, args=(how, client)),
        load=cell.load.but(count=choices.count or DEFAULT_COUNT, overlap=True, delay=delay),
        remarks=cell.remarks.but(note=note),
    )


def files_in(folder: Path) -> tuple[tuple[str, Path], ...]:
    """Return what `--with .` brings from a working folder."""
    return _files([folder], folder, None)


def _files(extras: Sequence[Path], folder: Path, script: Path | None) -> tuple[tuple[str, Path], ...]:
    for extra in extras:
        outputs.protect(extra)
    paths = [Path(os.path.abspath(path)) for path in extras]
    files = {name: path for extra in paths for name, path in _entries(extra, folder) if path != script}
    _check_size(files, "the working folder holds" if paths == [Path.cwd()] else "--with brings")
    return tuple(files.items())


def _entries(path: Path, folder: Path) -> Iterator[tuple[str, Path]]:
    """Yield names and paths to copy. A path below the folder keeps its place; any other goes on top."""
    if not os.path.lexists(path):
        raise UsageError(f"--with {path}: no such file or folder")
    if flaw := flaw_of(path):
        raise UsageError(f"cannot copy {path}: {flaw}")
    if path == folder:
        for child in sorted(path.iterdir()):
            is_environment = os.path.exists(child / "pyvenv.cfg")
            if child.name not in _NOT_THE_SCRIPTS and not is_environment and not flaw_of(child):
                yield child.name, child
    else:
        yield str(path.relative_to(folder)) if path.is_relative_to(folder) else path.name, path


def _check_size(files: Mapping[str, Path], what: str) -> None:
    counts: Counter[str] = Counter()
    sizes: Counter[str] = Counter()
    by_kind: Counter[bool] = Counter()  # folders have a count of their own
    size = 0
    found = ((name, path) for name, root in files.items() for path in walk(root))
    for name, path in found:
        is_folder = path.is_dir()
        by_kind[is_folder] += 1
        own_size = 0 if is_folder else path.stat().st_size
        size += own_size
        counts[name] += 1
        sizes[name] += own_size
        if by_kind[is_folder] > MAX_FILES or size > MAX_BYTES:
            [(largest, _)] = (sizes if size > MAX_BYTES else counts).most_common(1)
            raise UsageError(
                f"{what} more than the limit of {MAX_FILES} files or {MAX_BYTES // 2**20} MB, "
                f"much of it in {largest}. Name only what the run needs, each with --with."
            )
