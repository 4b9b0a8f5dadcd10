"""The base classes of the two backends and of their sandboxes."""

import hashlib
import math
import shutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path

from tlslab.backends.channel import Channel
from tlslab.backends.network import LAB, Entrance, Network
from tlslab.base.cache import remove_tree
from tlslab.base.data import IMAGES, PROBE
from tlslab.base.errors import LabError
from tlslab.base.text import digest, last_lines
from tlslab.base.threads import Once, in_background
from tlslab.environments import conda, packages
from tlslab.environments.downloads import Downloads
from tlslab.environments.environment import Environment
from tlslab.environments.lock_format import Lock
from tlslab.environments.programs import Programs
from tlslab.environments.sdists.build_place import BuildPlace, Toolchain
from tlslab.spec.cell import Indexes


@dataclass(frozen=True)
class Link:
    """A symbolic link to one of the host's files. Only the local backend can follow it."""

    target: Path


@dataclass(frozen=True)
class ChangedFile:
    """A file that a run wrote or deleted, with the size and the last bytes that it had before."""

    path: str
    old_size: int = 0
    old_end: bytes = field(default=b"", repr=False)


@dataclass(frozen=True)
class Beside:
    """`images/database_agent.py`, running in a sandbox's network, with an empty folder of its own."""

    agent: Channel
    close: Callable[[], None]


Files = Mapping[str, Path | bytes]
"""What to put in a sandbox, by path below its root. A Path may be a folder."""

BUILD_PATIENCE = 3600.0


def build_step(work: Path, at: str) -> list[str]:
    """Return the script and the arguments that do the jobs in `work`, which a sandbox sees as `at`."""
    if (work / "build_wheel.py").exists():
        return [f"{at}/build_wheel.py", f"{at}/jobs"]
    return [f"{at}/prepare.py", "packages", f"{at}/jobs"]


def source_files(folder: Path, at: str) -> dict[str, bytes]:
    return {f"{at}/{path.relative_to(folder)}": path.read_bytes() for path in sorted(folder.rglob("*.py"))}


def content_hash(files: Files) -> str:
    def hashed(content: Path | bytes) -> object:
        if isinstance(content, Path) and content.is_dir():
            paths = filter(Path.is_file, content.rglob("*"))
            return {path.relative_to(content).as_posix(): hashed(path) for path in paths}
        return hashlib.sha256(content if isinstance(content, bytes) else content.read_bytes()).hexdigest()

    return digest({name: hashed(content) for name, content in files.items()})


class Sandbox(AbstractContextManager["Sandbox"]):
    """A throwaway environment with `images/agent.py` running in it. Paths are as seen from inside."""

    root: str
    prefix: str
    probe: str
    variables: dict[str, str]
    agent: Channel
    used_since: float | None = None
    """Set this, before closing it, to have its packages reused if they are unchanged since then."""
    entrypoint: Sequence[str] = ()
    """What a user's image runs its commands under."""
    saved_folders: Sequence[str] = ()
    """Its volumes, which a companion saves."""

    @cached_property
    def python(self) -> str:
        return f"{self.prefix}/bin/python"

    @cached_property
    def work(self) -> str:
        return f"{self.root}/work"

    @cached_property
    def cwd(self) -> str:
        """Where commands start: in `work`, or in a folder below it."""
        return self.work

    def entered(self, command: Sequence[str]) -> list[str]:
        """Return the command under the entry point, unless it begins with that."""
        return [*(() if [*command[:1]] == [*self.entrypoint[:1]] else self.entrypoint), *command]

    def trust_in_place(self, authority: str) -> None:
        """Make programs that the lab did not build trust a CA, if the sandbox has any."""

    def add_probe_entry(self) -> None:
        """Give a Python that the lab did not build the probe's .pth file, unless it has it already."""

    def how_many_fit(self) -> float:
        """Return how many sandboxes half of the free disk holds, if each writes what this one has written."""
        return math.inf

    def folders_to_list(self, home: str) -> list[str]:
        """Return the folders that the agent has to list, to tell which files a run wrote."""
        return [self.work, home, "/tmp", "/var/tmp", "/var/log", self.root]

    def changed_elsewhere(self) -> list[ChangedFile]:
        """Return the files that a sealed run is known to have changed outside of those folders."""
        return []

    @abstractmethod
    def fetch(self, name: str, into: Path) -> None:
        """Move the file or folder `name`, below the root, into a folder of the host."""

    @abstractmethod
    def close(self) -> None: ...

    def __exit__(self, *_: object) -> None:
        self.close()

    def write(self, path: str, text: str) -> None:
        self.append(text, [(None, path)])

    def append(self, text: str, copies: Sequence[tuple[str | None, str]]) -> None:
        """Have the agent write each copy as its source, if it has one, followed by the ASCII text."""
        self.agent.send(trust=text, bundles=copies)
        self.agent.receive()

    def build(self, command: Sequence[str], what: str, folder: str = ".") -> None:
        """Run a build step to its end."""
        cwd = f"{self.root}/{folder}"
        self.agent.send(run=list(command), env=self.variables, cwd=cwd, events=f"{self.root}/events")
        output = ""
        while "exit" not in (message := self.agent.receive(BUILD_PATIENCE)):
            output += message.get("output", "")
        if message["exit"]["status"] != 0:
            raise LabError(f"could not {what}:\n{last_lines(output, 12)}")


class Backend(ABC):
    name: str
    server_name: str
    """The host name by which a sandbox reaches the server."""
    is_isolated: bool
    """Whether a sandbox has ports, files and a network of its own."""

    def __init__(self, downloads: Downloads) -> None:
        self.downloads = downloads
        self.cache = downloads.cache
        self.cancellation = downloads.cancellation
        self._environments: Once[Environment] = Once()
        self._interpreters: Once[Environment] = Once()
        self._source_builds: Once[None] = Once()
        self._probes: Once[Path] = Once()

    def build(self, lock: Lock, indexes: Indexes) -> Environment:
        """Make whatever the cache lacks of this environment."""
        environment = self._environment(lock, indexes)
        self.compiled_probe(environment)
        return environment

    def compiled_probe(self, environment: Environment) -> Path:
        return self._probes(environment.interpreter, lambda: self._with_bytecode(PROBE, environment))

    def _with_bytecode(self, folder: Path, environment: Environment) -> Path:
        """Return a copy of the lab's own code, compiled by the environment's interpreter.

        Runs write no bytecode, so each would compile that code again.
        """
        sources = source_files(folder, folder.name)

        def make(made: Path) -> None:
            work = self.cache.scratch()
            tree = work / "jobs/own/tree"
            for name, content in sources.items():
                (tree / name).parent.mkdir(parents=True, exist_ok=True)
                (tree / name).write_bytes(content)
            shutil.copy(IMAGES / "prepare.py", work)
            self._prepare(environment, work)
            (tree / folder.name).rename(made / folder.name)

        key = digest(environment.interpreter.name, content_hash(sources))[:16]
        return self.cache.built("bytecode", key, make) / folder.name

    def _environment(self, lock: Lock, indexes: Indexes) -> Environment:
        return self._environments(lock.id, lambda: self._build(lock, indexes))

    def _build(self, lock: Lock, indexes: Indexes) -> Environment:
        if not lock.python:
            raise LabError("the lock has no Python. Write it again with `tlslab lock`.")
        archives = in_background(lambda: packages.download(self.downloads, lock, indexes))
        bare = self._interpreters(lock.interpreter_key, lambda: self._build_interpreter(lock))
        if archives.result():
            build_place = BuildPlace(bare.interpreter, partial(self._prepare, bare), self._compile)
            installer = packages.Installer(self.downloads, indexes, lock, build_place, self._source_builds)
            installer.install(archives.result())
        return Environment(lock, bare.interpreter, packages.folders_of(self.downloads, lock))

    def _compile(self, toolchain: Toolchain, work: Path) -> None:
        """Build the source release in `work` into a wheel, with compilers."""
        with self.compiling_sandbox(toolchain.compilers, toolchain.prefix, {"build": work}) as sandbox:
            command = [sandbox.python, "-B", "build_wheel.py", "jobs", f"{sandbox.root}/compilers"]
            sandbox.build(command, "compile a source release", "build")
            remove_tree(work / "jobs")
            sandbox.fetch("build/jobs", work)

    def _build_interpreter(self, lock: Lock) -> Environment:
        bare = Environment(Lock(format=1, conda=lock.conda), conda.interpreter(self.downloads, lock))
        self.finish_interpreter(bare)
        return bare

    @abstractmethod
    def finish_interpreter(self, bare: Environment) -> None:
        """Make a freshly linked interpreter ready to run here, with its standard library compiled."""

    @abstractmethod
    def _prepare(self, bare: Environment, work: Path) -> None:
        """Do the jobs in `work` with this interpreter, and no compilers."""

    @abstractmethod
    def compiling_sandbox(self, compilers: Path, prefix: Path, files: Files) -> Sandbox:
        """Make a sandbox whose Python is that of `prefix`, with `compilers` below its root."""

    @abstractmethod
    def build_server(self) -> object:
        """Make whatever `start_server` needs."""

    @abstractmethod
    def start_server(self) -> Channel: ...

    @abstractmethod
    def sandbox(self, environment: Environment, files: Files, network: Network = LAB) -> Sandbox: ...

    def build_programs(self, programs: Programs) -> None:  # noqa: B027
        """Make whatever `beside` and `programs_at` need."""

    def programs_at(self, programs: Programs) -> str:
        """Return where the programs are, for a database's agent and for a sandbox."""
        return str(programs.folder)

    @abstractmethod
    def beside(self, sandbox: Sandbox, programs: Programs) -> Beside:
        """Start the agent of one of the databases in the sandbox's `Network`."""

    @abstractmethod
    def obstacle_to_sealing(self) -> str | None:
        """Say why this system cannot seal a sandbox, if it cannot."""

    @abstractmethod
    def entrance(self, sandbox: Sandbox) -> Entrance:
        """Return how a sandbox on the `lab` network reaches the server."""

    @abstractmethod
    def console(self, sandbox: Sandbox, command: Sequence[str], variables: dict[str, str]) -> int:
        """Run a command in the sandbox on the user's own standard streams."""

    @abstractmethod
    def close(self) -> None:
        """End every process, container and network that this run started."""
