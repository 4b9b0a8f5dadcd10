"""Makes sandboxes that are a folder and a process."""

import contextlib
import math
import os
import platform
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from tlslab.backends import probe_entry
from tlslab.backends.backend import Backend, Beside, ChangedFile, Files, Link, Sandbox, build_step
from tlslab.backends.channel import Channel
from tlslab.backends.local import bundles, host_files, isolation, layer_changes, server_process
from tlslab.backends.local.child import Child
from tlslab.backends.local.login import login_variables
from tlslab.backends.local.namespaces.lab_network import SERVER_ADDRESS
from tlslab.backends.local.prefix import Prefixes
from tlslab.backends.network import HOST, LAB, LAB_NAME, Entrance, Network
from tlslab.base.cache import remove_tree
from tlslab.base.cancellation import Cancellation
from tlslab.base.data import IMAGES, PROBE
from tlslab.base.errors import LabError
from tlslab.base.folders import copy_folder
from tlslab.base.threads import Once
from tlslab.environments.downloads import Downloads
from tlslab.environments.environment import Environment
from tlslab.environments.programs import Programs

_COMPILED = "stdlib-compiled"


@dataclass(frozen=True)
class HostPython:
    """The user's own Python, as a sandbox is to have it."""

    path: str
    site_packages: str | None = None
    """Where the probe's .pth file should appear, in the sandbox's own view."""


class LocalSandbox(Sandbox):
    def __init__(
        self,
        folder: Path,
        prefix: Path | None,
        agent: Child,
        cancellation: Cancellation,
        entrance: Entrance | None = None,
        layers: int | None = None,
    ) -> None:
        """`layers` is a descriptor of the folder that takes the writes of a sealed one."""
        self.folder = folder
        self._layers = layers
        self.entrance = entrance
        # Libraries for Python 2 fail on a path with an accent, so such a folder goes by another name.
        alias = f"/proc/{agent.pid if layers is None else 1}/cwd"
        self.root = alias if prefix and not str(folder).isascii() else str(folder)
        self.prefix = os.path.join(self.root, prefix or "")
        self.probe = str(PROBE)
        self.child = agent
        self.hand_back: Callable[[float], None] | None = None
        self.agent = agent.channel("the cell's supervisor", cancellation)
        self.variables = host_files.without_proxies(os.environ) if entrance else dict(os.environ)
        if prefix:
            for name in ("home", "tmp"):
                (folder / name).mkdir()
            self.variables = {"PATH": f"{self.prefix}/bin:/usr/bin:/bin", "LANG": "C.UTF-8"}
            self.variables |= {"HOME": f"{self.root}/home", "TMPDIR": f"{self.root}/tmp"}
            self.variables |= login_variables(self.prefix)

    def trust_in_place(self, authority: str) -> None:
        """Under `lab`, make the user's own programs trust a CA. No file of theirs changes."""
        host_files.trust(self.folder, authority)

    def how_many_fit(self) -> float:
        """Count the layers, which have a whole copy of each file that the run opened for writing."""
        paths = (
            Path(parent, name) for parent, _, names in os.walk(_layers_of(self.folder)) for name in names
        )
        written = sum(path.lstat().st_blocks * 512 for path in paths if os.path.lexists(path))
        return shutil.disk_usage(self.folder).free / 2 / written if written else math.inf

    def folders_to_list(self, home: str) -> list[str]:
        return [self.root]

    def changed_elsewhere(self) -> list[ChangedFile]:
        return [] if self._layers is None else list(layer_changes.changed_in(self._layers))

    def fetch(self, name: str, into: Path) -> None:
        with contextlib.suppress(FileNotFoundError):
            (self.folder / name).rename(into / Path(name).name)

    def close(self) -> None:
        self.child.end(patience=5)
        for each in self.entrance.sockets if self.entrance else ():
            each.close()
        if self._layers is not None:
            os.close(self._layers)
            self._layers = None
        if self.hand_back and self.used_since:
            self.hand_back(self.used_since)
        remove_tree(self.folder)
        remove_tree(_layers_of(self.folder))


def _layers_of(folder: Path) -> Path:
    return folder.with_suffix(".layers")


class LocalBackend(Backend):
    name = "local"
    server_name = "localhost"
    is_isolated = False

    def __init__(self, downloads: Downloads) -> None:
        super().__init__(downloads)
        self.server: server_process.ServerProcess | None = None
        self._agents: list[Child] = []
        self._prefixes = Prefixes(self.cache)
        self._bundles: Once[set[Path]] = Once()
        self._obstacle: Once[str | None] = Once()

    def finish_interpreter(self, bare: Environment) -> None:
        if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
            raise LabError("the local backend needs Linux on x86-64. Start Docker, and use --backend docker.")
        prefix = bare.interpreter
        with self.cache.lock(prefix.name):
            if not (prefix / _COMPILED).exists():
                with self._sandbox(self.cache.scratch(), prefix) as sandbox:
                    command = [sandbox.python, "-B", str(IMAGES / "prepare.py"), "stdlib"]
                    sandbox.build(command, f"start Python {bare.lock.python}")
                (prefix / _COMPILED).touch()
                self.cache.seal(prefix)

    def _prepare(self, bare: Environment, work: Path) -> None:
        with self._sandbox(self.cache.scratch(), bare.interpreter) as sandbox:
            sandbox.variables["PYTHONDONTWRITEBYTECODE"] = "1"  # the interpreter is sealed
            sandbox.build([sandbox.python, *build_step(work, str(work))], "install the packages")

    def compiling_sandbox(self, compilers: Path, prefix: Path, files: Files) -> Sandbox:
        sandbox = self.sandbox(None, {**files, "compilers": Link(compilers)})
        sandbox.prefix, sandbox.variables = str(prefix), {"LANG": "C.UTF-8"}
        return sandbox

    def build_server(self) -> None:
        """Do nothing: the server runs on the lab's own Python."""

    def start_server(self) -> Channel:
        self.cancellation.check()
        self.server = server_process.take()
        return self.server.channel("the lab's server", self.cancellation)

    def sandbox(
        self,
        environment: Environment | None,
        files: Mapping[str, Path | bytes | Link],
        network: Network = HOST,
        python: HostPython | None = None,
        shown_at: Mapping[str, Path] | None = None,
        only_reads: bool = False,
    ) -> LocalSandbox:
        """Make a sandbox. With no environment, it has the user's own programs, variables and `python`.

        In a sealed one, each file named in `shown_at` hides that file of the host's.
        `only_reads` promises that nothing will write to a package's file.
        """
        folder = self.cache.scratch()
        for name, content in files.items():
            path = folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, bytes):
                path.unlink(missing_ok=True)  # it may replace a copy of a read-only file
                path.write_bytes(content)
            elif isinstance(content, Link):
                path.symlink_to(content.target)
            elif content.is_dir():
                copy_folder(content, path)
            else:
                shutil.copy(content, path)
        binds = [(str(folder / name), str(path)) for name, path in (shown_at or {}).items()]
        if environment is None:
            return self._sandbox(folder, None, network, python, binds)
        sandbox = self._sandbox(folder, Path("env"), network, binds=binds)
        self._prefixes.put_at(environment, folder / "env", only_reads)  # while the agent starts
        sandbox.probe = str(self.compiled_probe(environment))
        sandbox.hand_back = partial(self._prefixes.take_back, environment, folder / "env", only_reads)
        return sandbox

    def _bundles_of(self, python: HostPython | None) -> set[Path]:
        own = python and self._bundles(python.path, lambda: bundles.of_python(python.path, self.cancellation))
        return bundles.of_the_system(os.environ) | (own or set())

    def obstacle_to_sealing(self) -> str | None:
        def try_to_seal() -> str | None:
            try:
                self._isolated(self.cache.scratch(), None, replace(LAB, is_sealed=True)).close()
            except isolation.NoNamespaces as refusal:
                return str(refusal)
            return None

        return self._obstacle(None, try_to_seal)

    def _sandbox(
        self,
        folder: Path,
        prefix: Path | None,
        network: Network = HOST,
        python: HostPython | None = None,
        binds: Sequence[tuple[str, str]] = (),
    ) -> LocalSandbox:
        """Start an agent in the folder. The prefix may be relative to it."""
        try:
            if network.is_lab or (python and python.site_packages):
                return self._isolated(folder, prefix, network, python, binds)
        except isolation.NoNamespaces as refusal:
            if network.is_lab:
                raise host_files.refusal(str(refusal)) from None
        return LocalSandbox(folder, prefix, self._start_agent(folder), self.cancellation)

    def _isolated(
        self,
        folder: Path,
        prefix: Path | None,
        network: Network,
        python: HostPython | None = None,
        binds: Sequence[tuple[str, str]] = (),
    ) -> LocalSandbox:
        additions = {}
        if network.is_lab:
            trusted = bundles.of_the_system({}) if prefix else self._bundles_of(python)
            binds = [*binds, *host_files.replacements(folder, trusted)]
        if python and python.site_packages:
            entry = probe_entry.content(str(PROBE), str(folder))
            additions[f"{python.site_packages}/{probe_entry.NAME}"] = entry
        of_other_runs = [self.cache.root / "runs", self.cache.root / "logs"]
        _layers_of(folder).mkdir()
        agent, sockets, layers = isolation.isolated(
            partial(self._start_agent, folder),
            {
                "ports": list(network.ports) if network.is_lab else None,
                "keeps_localhost": network.replaces_host,
                "has_dead_link": network.has_dead_link,
                "binds": list(binds),
                "additions": additions,
                "layers": str(_layers_of(folder)),
                "seal": isolation.seal_around(folder, of_other_runs) if network.is_sealed else None,
            },
        )
        name = self.server_name if network.replaces_host else LAB_NAME
        entrance = Entrance(SERVER_ADDRESS, name, sockets=sockets) if network.is_lab else None
        return LocalSandbox(folder, prefix, agent, self.cancellation, entrance, layers)

    def beside(self, sandbox: Sandbox, programs: Programs) -> Beside:
        assert isinstance(sandbox, LocalSandbox) and sandbox.entrance
        (folder := sandbox.folder / programs.name).mkdir()
        agent = self._start_agent(folder, isolation.beside(sandbox.child.pid), script="database_agent.py")
        channel = agent.channel("the database's supervisor", self.cancellation)
        return Beside(channel, partial(agent.end, patience=5))

    def _start_agent(
        self,
        folder: Path,
        wrapper: Sequence[str] = (),
        descriptors: Sequence[int] = (),
        script: str = "agent.py",
    ) -> Child:
        if self.cache.is_for_strangers:  # every build and every run on the host comes through here
            raise LabError("--untrusted runs nothing on this host, and that includes builds.")
        command = [*wrapper, sys.executable, "-I", "-S", str(IMAGES / script)]
        self.cancellation.check()
        agent = Child(command, folder, descriptors)
        self._agents.append(agent)
        return agent

    def entrance(self, sandbox: Sandbox) -> Entrance:
        assert isinstance(sandbox, LocalSandbox) and sandbox.entrance
        return sandbox.entrance

    def console(self, sandbox: Sandbox, command: Sequence[str], variables: dict[str, str]) -> int:
        if "TERM" in os.environ:
            variables = variables | {"TERM": os.environ["TERM"]}
        assert isinstance(sandbox, LocalSandbox)
        if sandbox.entrance:
            command = [*isolation.joining(sandbox.child.pid), *command]
        with subprocess.Popen(command, env=variables, cwd=sandbox.work) as process:
            previous = signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the console's
            try:
                return process.wait()
            finally:
                signal.signal(signal.SIGINT, previous)
                process.kill()

    def close(self) -> None:
        for agent in self._agents:  # all end side by side
            agent.ask_to_end()
        if self.server:
            self.server.close()
        for agent in self._agents:
            agent.end(patience=5)
