"""A cell laid out in a sandbox: its files, its trust stores, its variables and its command."""

import json
import os
import shutil
import ssl
import time
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from tlslab.backends import probe_entry
from tlslab.backends.backend import Backend, Files, Link, Sandbox
from tlslab.backends.local.local_backend import HostPython, LocalBackend
from tlslab.base.threads import parallel_map
from tlslab.environments.environment import DEFAULT_STORE, Environment
from tlslab.environments.packages import site_packages
from tlslab.environments.programs import CLIENTS, Programs
from tlslab.execution import left_files
from tlslab.execution.companions import NOTHING_PREPARED, Companion, Prepared
from tlslab.execution.database import Database
from tlslab.execution.dependencies import Dependencies
from tlslab.execution.launchers import may_drop_the_probe
from tlslab.execution.network_choice import network_of
from tlslab.execution.server_client import Gate, OtherHosts, Server, SiteHandle
from tlslab.spec.cell import Cell, Host, Load, Service, Workload
from tlslab.spec.services import access_of
from tlslab.spec.user_script import DEFAULT_DELAY

if TYPE_CHECKING:
    from tlslab.backends.docker.user_image.image import UserImage


@dataclass(frozen=True)
class Built:
    """Where a cell runs, once all that it needs has been built."""

    backend: Backend
    environment: Environment | None = None
    """None for the user's own programs."""
    packages: dict[str, str] = field(default_factory=dict)
    program: Path | None = None
    image: "UserImage | None" = None
    site_packages: str | None = None
    """Of the user's own Python."""
    databases: tuple[Programs, ...] = ()
    tools: tuple[Programs, ...] = ()
    """Those that a driver has in a container."""
    clock: Path | None = None
    """The library that moves the clock, if the cell's injection does that."""


@dataclass(frozen=True)
class RunOptions:
    """How one run of a cell is observed. A timed run has none of these."""

    watch: tuple[str, ...] = ()
    """The probe's watchers to switch on."""
    variables: tuple[tuple[str, str], ...] = ()
    gate: Gate | None = None
    wrapper: tuple[str, ...] = ()
    """A command to run the script under."""
    is_first: bool = False
    """It is the command's first run of the user's code, which alone may be unsealed."""
    is_console: bool = False
    round: str | None = None
    """The `next_round` of the injected run that this one continues, as JSON."""


TIMED = RunOptions()


def files_of(workload: Workload) -> dict[str, Path | bytes]:
    files: dict[str, Path | bytes] = {f"work/{name}": path for name, path in workload.files}
    if workload.script and not workload.folder:
        files[f"work/{workload.script.name}"] = workload.script
    files |= {f"work/{name}": content for name, content in workload.edits}
    return files | {f"work/{step.name}": step.code for step in workload.setup}


def _library_files(workload: Workload) -> dict[str, bytes]:
    """Lay out the edits of libraries as probe/replace_files.py takes them."""
    edits = workload.library_edits
    return {f"library/{name}{'.gone' if content is None else ''}": content or b"" for name, content in edits}


def _links_around(folder: Path, replaced: Collection[str]) -> dict[str, Link]:
    """Mirror the user's folder with links, but for the files that the sandbox has its own copies of."""
    paths = {Path(name).relative_to("work") for name in replaced}
    parents = {parent for path in paths for parent in path.parents if (folder / parent).is_dir()}
    entries = {parent / entry.name for parent in parents for entry in (folder / parent).iterdir()}
    return {f"work/{entry}": Link(folder / entry) for entry in entries - parents - paths}


def _originals(workload: Workload) -> dict[str, Path]:
    """Return the user's file for each edit of a workload that runs in place, unless one of them is new."""
    folder = workload.folder
    paths = {f"work/{name}": folder / name for name, _ in workload.edits} if folder else {}
    return paths if all(path.is_file() for path in paths.values()) else {}


def settings_of(load: Load) -> dict[str, str]:
    settings = {"TLSLAB_COUNT": load.count, "TLSLAB_DELAY": load.delay}
    return {name: format(value, ".10g") for name, value in settings.items() if value is not None}


def path_with(python: str) -> str:
    """Return the user's PATH, with the commands of this Python's environment first."""
    return os.pathsep.join([os.path.dirname(python), os.environ.get("PATH", "")])


def setup_of(workload: Workload, folder: str) -> dict[str, str]:
    steps = [[step.when, f"{folder}/{step.name}"] for step in workload.setup]
    return {"TLSLAB_SETUP": json.dumps(steps)} if steps else {}


class Launch(AbstractContextManager["Launch"]):
    def __init__(
        self,
        cell: Cell,
        built: Built,
        server: Callable[[], Server],
        options: RunOptions = TIMED,
        is_sealed: bool = False,
        prepared: Prepared = NOTHING_PREPARED,
    ) -> None:
        """Make the sandbox, while the server may still be starting."""
        self.cell = cell
        self.built = built
        self.options = options
        self.prepared = prepared
        self.companions: dict[str, Companion] = {}
        self.network = network = replace(
            network_of(cell, built.backend, is_sealed), programs=(*built.databases, *built.tools)
        )
        workload = cell.workload
        files: Files = {"work": built.program} if built.program else {"work/.keep": b"", **files_of(workload)}
        files = {**files, **_library_files(workload), **left_files.files_for(workload, prepared)}
        files = {**files, built.clock.name: built.clock} if built.clock else files
        originals = _originals(workload) if is_sealed else {}
        self._is_in_place = bool(workload.folder) and len(originals) == len(workload.edits)
        if isinstance(built.backend, LocalBackend):
            links = _links_around(workload.folder, files) if workload.folder and not self._is_in_place else {}
            only_reads = cell.label.is_built_in and not (options.is_console or workload.settings)
            self.sandbox: Sandbox = built.backend.sandbox(
                built.environment, {**files, **links}, network, self._host_python(), originals, only_reads
            )
        elif built.image:
            self.sandbox = sandbox = built.image.sandbox(
                files, network, prepared.saved.get(Dependencies.NAME)
            )
            self.companions |= {Dependencies.NAME: Dependencies(sandbox.stack)} if sandbox.stack else {}
        else:
            assert built.environment
            self.sandbox = built.backend.sandbox(built.environment, files, network)
        try:
            self.server = server()
            self.sandbox.agent.receive()
            if prepared.files:
                left_files.lay_out(self.places, [name for name, _ in workload.edits])
            if workload.library_edits:
                self._edit_libraries()
            self.trust = self.server.trust(cell.server.name)
            self._write_trust()
            if cell.is_users_code:
                self._add_probe_entry()
            self._start_companions()
            self.laid_out = None if workload.library_edits else time.time()
            """None if its packages are edited, and so must not be handed on to another cell."""
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        try:
            parallel_map(lambda companion: companion.close(), self.companions.values(), len(self.companions))
        finally:
            self.sandbox.close()

    def _start_companions(self) -> None:
        """Start the databases side by side, and wait until all are ready."""

        def start(programs: Programs) -> None:
            name, access = programs.name, access_of(Service(programs.name), self.cell.workload)
            database = self.companions[name] = Database(self.built.backend, self.sandbox, programs, access)
            database.start(self.server, self.prepared.saved.get(name))

        parallel_map(start, self.built.databases, len(self.built.databases))
        if isinstance(stack := self.companions.get(Dependencies.NAME), Dependencies):
            stack.start(self.server, self.cell.server.routes, self.network.ports)

    @property
    def cwd(self) -> str:
        return str(self.cell.workload.folder) if self._is_in_place else self.sandbox.cwd

    @property
    def places(self) -> left_files.Places:
        is_container = self.built.backend.is_isolated
        is_private = is_container or self.network.is_sealed
        return left_files.Places(self.sandbox, self.python, self.cwd, is_private, is_container)

    @property
    def witness(self) -> list[str] | None:
        """The script that notes which files a command reads, if that is wanted."""
        is_wanted = self.cell.workload.notes_opened_files
        return [f"{self.sandbox.probe}/opened_files.py", self.sandbox.work] if is_wanted else None

    @property
    def python(self) -> str:
        if isinstance(self.cell.environment, Host):
            return os.path.abspath(shutil.which(self.cell.environment.python or "") or "")
        return self.sandbox.python

    def _host_python(self) -> HostPython | None:
        cell = self.cell
        if not (isinstance(cell.environment, Host) and cell.environment.python):
            return None
        # For anyone but root the .pth file needs a user namespace, in which sudo fails. So a real run is
        # spared it where PYTHONPATH is enough.
        is_free = self.network.is_lab or not os.geteuid()
        needs_it = may_drop_the_probe(cell.workload.command, path_with(self.python))
        has_entry = cell.is_users_code and (is_free or needs_it)
        return HostPython(self.python, self.built.site_packages if has_entry else None)

    def _add_probe_entry(self) -> None:
        sandbox = self.sandbox
        if environment := self.built.environment:
            path = f"{sandbox.prefix}/{site_packages(environment.lock)}/{probe_entry.NAME}"
            self.sandbox.write(path, probe_entry.content(sandbox.probe, sandbox.root))
        else:
            sandbox.add_probe_entry()

    def _edit_libraries(self) -> None:
        assert self.built.environment
        sandbox = self.sandbox
        folders = [
            f"{sandbox.root}/library",
            f"{sandbox.prefix}/{site_packages(self.built.environment.lock)}",
        ]
        sandbox.build(
            [sandbox.python, "-SB", f"{sandbox.probe}/replace_files.py", *folders], "edit a library"
        )

    @property
    def _has_own_store(self) -> bool:
        """False for the user's own Pythons, which keep the trust that they have."""
        return bool(self.built.environment or self.built.program)

    def _write_trust(self) -> None:
        """Add the lab's CA to the bundles, then a profile's further roots, and write the profile's files."""
        bundles = self._bundles()
        self.sandbox.append(self.server.ca, bundles)
        if others := self.trust.ca.removeprefix(self.server.ca):
            self.sandbox.append(others, [(copy, copy) for _, copy in bundles])
        for name, path in self._profile_files().items():
            self.sandbox.write(path, self.trust.files[name])
        self.sandbox.trust_in_place(self.trust.ca)

    def site(self) -> AbstractContextManager[SiteHandle]:
        """Open the server's site for one run. Under `lab`, it answers for every host."""
        cell, others = self.cell, None
        if self.network.is_lab:
            delay = DEFAULT_DELAY if cell.load.delay is None else cell.load.delay
            names = [name for one in cell.workload.services for name in access_of(one, cell.workload).names]
            others = OtherHosts(
                self.built.backend.entrance(self.sandbox), self.network.ports, delay, (*names,)
            )
        round_ = json.loads(self.options.round or "{}")
        return self.server.site(cell.server, self.options.gate, others, round_, cell.load.is_service)

    def _profile_files(self) -> dict[str, str]:
        return {name: f"{self.sandbox.root}/{name.lower()}.pem" for name in self.trust.files}

    def _bundles(self) -> list[tuple[str | None, str]]:
        root, prefix = self.sandbox.root, self.sandbox.prefix
        bundles: list[tuple[str | None, str]] = [(None, f"{root}/ca.pem")]
        if environment := self.built.environment:
            bundles += [(f"{prefix}/{name}", f"{prefix}/{name}") for name in environment.bundles]
            has_store = (environment.interpreter / DEFAULT_STORE).exists()
            bundles.append((f"{prefix}/{DEFAULT_STORE}" if has_store else None, f"{root}/store.pem"))
        elif self._has_own_store:
            bundles.append((ssl.get_default_verify_paths().cafile, f"{root}/store.pem"))
        return bundles

    def variables(self, site: SiteHandle) -> dict[str, str]:
        """Return the variables that a script may read, without the probe's."""
        cell, root = self.cell, self.sandbox.root
        variables = self.sandbox.variables | settings_of(cell.load) | dict(cell.workload.variables)
        variables |= dict(cell.workload.settings)
        for service in cell.workload.services:
            variables |= dict(access_of(service, cell.workload).variables)
        variables |= {
            "TLSLAB_URL": site.http_url if cell.server.proto == "http" else site.https_url,
            "TLSLAB_HTTP_URL": site.http_url,
            "TLSLAB_CA": f"{root}/ca.pem",
            **self._profile_files(),
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONIOENCODING": "utf-8",
        }
        has_commands = cell.workload.command or cell.workload.setup_commands or cell.load.drive
        if has_commands and isinstance(cell.environment, Host):
            variables["PATH"] = path_with(self.python)
        for programs in self.network.programs:
            clients = f"{self.built.backend.programs_at(programs)}/{CLIENTS}"
            # In an image, one of its own comes first: it may lack the C library that these need.
            folders = (
                [variables["PATH"], clients] if self.built.image else [clients, variables.get("PATH", "")]
            )
            variables["PATH"] = os.pathsep.join(folders)
        if self._has_own_store:
            variables["SSL_CERT_FILE"] = f"{root}/store.pem"
        if self.network.is_lab:
            variables["TLSLAB_NETWORK"] = "lab"
        if not self.built.environment:
            variables["TLSLAB_HOST"] = "1"
        if not (self.built.environment or self.network.is_lab):
            exempt = variables.get("no_proxy") or variables.get("NO_PROXY")
            exempt = (
                f"{exempt},{self.server.name}" if exempt and exempt != "*" else exempt or self.server.name
            )
            variables |= {"no_proxy": exempt, "NO_PROXY": exempt}
        return variables

    def start(self, site: SiteHandle) -> None:
        workload, sandbox = self.cell.workload, self.sandbox
        work, events = sandbox.work, f"{sandbox.root}/events"
        variables = self.variables(site) | setup_of(workload, work) | dict(self.options.variables)
        variables |= {
            "TLSLAB_EVENTS": events,
            "PYTHONPATH": os.pathsep.join(filter(None, [sandbox.probe, variables.get("PYTHONPATH")])),
        }
        if self.options.watch:  # requests reads every variable on every request, so a timed run is spared
            variables |= {"TLSLAB_WATCH": " ".join(self.options.watch), "PYTHONUNBUFFERED": "1"}
        if injection := self.cell.server.inject:
            variables["TLSLAB_INJECT"] = injection.name
        cwd = self.cwd
        if workload.command:
            variables["TLSLAB_FOLDER"] = cwd if self._is_in_place else work
        if self.cell.load.is_service:
            variables |= {"TLSLAB_SERVICE": "1", "PYTHONUNBUFFERED": "1"}
        if self.cell.is_users_code:
            self.sandbox.write(
                f"{sandbox.root}/{probe_entry.VARIABLES}", json.dumps(self._the_labs(variables, cwd))
            )
        command = sandbox.entered(self._command())
        clock = self.built.clock and f"{sandbox.root}/{self.built.clock.name}"
        sandbox.agent.send(
            run=command, env=variables, cwd=cwd, events=events, witness=self.witness, clock=clock
        )
        if log := os.environ.get("TLSLAB_RUN_LOG"):
            with open(log, "a", encoding="utf-8") as lines:
                print(json.dumps(self.cell.id), file=lines)

    def _the_labs(self, variables: dict[str, str], cwd: str) -> dict[str, str]:
        """Pick the variables that a process needs for the probe and the lab's server. Set-up runs once."""
        names = [name for name in variables if name.startswith("TLSLAB_") and name != "TLSLAB_SETUP"]
        names += ["SSL_CERT_FILE"] if self._has_own_store else []
        return {"TLSLAB_FOLDER": cwd} | {name: variables[name] for name in names}

    def run_beside(self, script: str, plan: object, *words: str) -> None:
        """Start one of the probe's scripts beside the running service, with the plan as its input."""
        variables = {"TLSLAB_EVENTS": f"{self.sandbox.root}/events"}
        self.sandbox.agent.send(beside=[f"{self.sandbox.probe}/{script}", *words], env=variables, plan=plan)

    def _command(self) -> list[str]:
        workload = self.cell.workload
        if workload.command:
            return list(workload.command)
        if workload.program:
            return [*workload.program.command, *workload.args]
        script = str(workload.script) if self._is_in_place else os.path.join(".", workload.script_name or "")
        # Unbuffered, or a crash would take the last output with it.
        command = [self.python, "-u", f"{self.sandbox.probe}/launch.py", script, *workload.args]
        return [*self.options.wrapper, *command]

    def is_as_new(self) -> bool:
        """Say whether the runs in an isolated sandbox left no file behind, and changed none."""
        sandbox = self.sandbox
        folders = ["/", "/dev/shm", "/dev/mqueue"] if self.cell.is_users_code else [sandbox.work, "/tmp"]
        sandbox.agent.send(changed=folders, but=sandbox.root)
        return not sandbox.agent.receive()["changed"]
