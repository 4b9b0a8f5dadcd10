"""Makes sandboxes that are containers."""

import contextlib
import os
import socket
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from docker.errors import NotFound
from docker.utils.socket import frames_iter

from tlslab.backends.backend import Backend, Files, Sandbox
from tlslab.backends.channel import Channel
from tlslab.backends.docker import engine, terminal
from tlslab.backends.docker.archives import source_files, write_archive
from tlslab.backends.docker.base_images import SERVER_COMMAND, SERVER_LOCK, SERVER_NAME, server_source
from tlslab.backends.docker.engine import asking
from tlslab.backends.docker.images import PREFIX, PROBE_AT, Images
from tlslab.base.cache import remove_tree
from tlslab.base.data import IMAGES
from tlslab.base.tar import unpack_tar
from tlslab.base.threads import Once, parallel_map
from tlslab.environments.downloads import Downloads
from tlslab.environments.environment import Environment, files_gone, nearest_to
from tlslab.environments.lock import Lock, read_lock
from tlslab.environments.packages import site_packages
from tlslab.spec.cell import Indexes

ROOT = "/lab"
CACHE_LABEL = "tlslab.cache"
RUN_LABEL = "tlslab.run"
# Without this, even an internal network reaches the services of the engine's own host.
_NO_HOST_ADDRESS = {"com.docker.network.bridge.inhibit_ipv4": "true"}


class DockerSandbox(Sandbox):
    root, prefix, probe = ROOT, PREFIX, PROBE_AT

    def __init__(self, backend: "DockerBackend", container: str, agent: Channel) -> None:
        self._backend = backend
        self.container = container
        self.agent = agent
        self.variables = {"PATH": f"{PREFIX}/bin", "HOME": "/home/lab", "LANG": "C.UTF-8"}

    def fetch(self, name: str, into: Path) -> None:
        with (
            asking(f"copy {name} out"),
            contextlib.suppress(NotFound),
            tempfile.TemporaryFile(dir=into) as file,
        ):
            chunks, _ = self._backend.api.get_archive(self.container, f"{ROOT}/{name}")
            file.writelines(chunks)
            file.seek(0)
            unpack_tar(file, into, name)

    def close(self) -> None:
        self._backend.remove(self.container)


class DockerBackend(Backend):
    name = "docker"
    server_name = SERVER_NAME
    is_isolated = True

    def __init__(self, downloads: Downloads) -> None:
        super().__init__(downloads)
        self.api = engine.connect()
        self.images = Images(self.api, downloads)
        self._labels = {CACHE_LABEL: self.cache.id, RUN_LABEL: self.cache.run_id}
        self._network: Once[str] = Once()
        self._imaged: dict[str, Environment] = {}
        self._attached: dict[str, Any] = {}
        self._creating = 0
        self._settled = threading.Condition()
        self._sweep(own=False)

    def build(self, lock: Lock, indexes: Indexes) -> Environment:
        environment = super().build(lock, indexes)
        if not lock.is_trial:
            self.images.probed(environment)
            self._imaged[lock.id] = environment
        return environment

    def finish_interpreter(self, bare: Environment) -> None:
        with self.cache.lock(bare.interpreter.name):  # the local backend may be compiling it
            self.images.interpreter(bare)

    def _prepare(self, bare: Environment, work: Path) -> None:
        with self._sandbox(self.images.interpreter(bare), {"build": work}, network=None) as sandbox:
            sandbox.build([sandbox.python, "prepare.py", "packages", "jobs"], "install the packages", "build")
            remove_tree(work / "jobs")
            sandbox.fetch("build/jobs", work)

    def build_server(self) -> str:
        environment = super().build(read_lock(SERVER_LOCK), Indexes())
        files = source_files(server_source(), f"{PREFIX[1:]}/{site_packages(environment.lock)}/tlslab_server")
        return self.images.adding("server:code", self.images.packages(environment), files)

    def start_server(self) -> Channel:
        container = self._create(self.build_server(), SERVER_COMMAND, self._own_network(), [SERVER_NAME])
        return self._start(container, "the lab's server, or the Docker engine,")

    def sandbox(self, environment: Environment, files: Files) -> Sandbox:
        """An environment that is only tried gets no image: it is the nearest one, with the difference."""
        known = self._imaged.copy().values()
        nearest = nearest_to(environment, known) if environment.lock.is_trial else environment
        added = [tree for tree in environment.trees if tree not in nearest.trees]
        gone = files_gone(nearest, environment)
        return self._sandbox(self.images.probed(nearest), files, self._own_network(), added, gone)

    def _sandbox(
        self,
        image: str,
        files: Files,
        network: str | None,
        added: Sequence[Path] = (),
        gone: Sequence[str] = (),
    ) -> DockerSandbox:
        command = ["python", "-S", f"{ROOT}/agent.py"]
        own: Files = {"agent.py": IMAGES / "agent.py"}
        if gone:
            command = ["python", "-S", f"{ROOT}/prepare.py", "remove", f"{ROOT}/gone", *command]
            listed = b"\0".join(os.fsencode(f"{PREFIX}/{name}") for name in gone)
            own = {**own, "prepare.py": IMAGES / "prepare.py", "gone": listed}
        container = self._create(image, command, network)
        self._copy_in(container, ROOT, [files, own], follow_links=True)
        if added:
            self._copy_in(container, "/", [{PREFIX[1:]: tree} for tree in added])
        return DockerSandbox(
            self, container, self._start(container, "the cell's container, or the Docker engine,")
        )

    def _copy_in(self, container: str, at: str, groups: Sequence[Files], follow_links: bool = False) -> None:
        with asking("copy files in"), tempfile.TemporaryFile(dir=self.cache.scratch()) as archive:
            write_archive(archive, *groups, follow_links=follow_links)
            archive.seek(0)
            self.api.put_archive(container, at, archive)

    def console(self, sandbox: Sandbox, command: Sequence[str], variables: dict[str, str]) -> int:
        assert isinstance(sandbox, DockerSandbox)
        with asking("open a console"):
            return terminal.attach(self.api, sandbox.container, list(command), variables, f"{ROOT}/work")

    @contextlib.contextmanager
    def _making(self, what: str) -> Iterator[None]:
        """`close` waits for these, or it would miss a container that is made just after it looked."""
        with self._settled:
            self.cancellation.check()
            self._creating += 1
        try:
            with asking(what):
                yield
        finally:
            with self._settled:
                self._creating -= 1
                self._settled.notify_all()

    def _own_network(self) -> str:
        def create() -> str:
            name = f"tlslab-{self.cache.run_id}"
            with self._making("create a network"):
                self.api.create_network(name, internal=True, options=_NO_HOST_ADDRESS, labels=self._labels)
            return name

        return self._network(None, create)

    def _create(
        self, image: str, command: list[str], network: str | None, aliases: Sequence[str] = ()
    ) -> str:
        host = self.api.create_host_config(
            init=True,
            auto_remove=True,
            network_mode=network or "none",
            cap_drop=["ALL"],
            security_opt=["no-new-privileges"],
            log_config={"type": "none"},
        )
        endpoint = {network: self.api.create_endpoint_config(aliases=list(aliases))} if network else None
        with self._making("create a container"):
            # Attached with its input open, a container ends by itself when the runner dies.
            created = self.api.create_container(
                image,
                command,
                stdin_open=True,
                labels=self._labels,
                host_config=host,
                networking_config=endpoint and self.api.create_networking_config(endpoint),
                use_config_proxy=False,
                platform="linux/amd64",
            )
        return str(created["Id"])

    def _start(self, container: str, name: str) -> Channel:
        with self._making("start a container"):
            streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
            attached = self._attached[container] = self.api.attach_socket(container, streams)
            self.api.start(container)
        raw = terminal.raw_socket(attached)
        chunks = (chunk for _, chunk in frames_iter(attached, tty=False))
        return Channel(name, chunks, raw.sendall, engine.NEXT_STEP, self.cancellation)

    def remove(self, container: str) -> None:
        with contextlib.suppress(*engine.ERRORS):  # it may be removing itself, or the engine be gone
            self.api.remove_container(container, force=True)
        if attached := self._attached.pop(container, None):
            with contextlib.suppress(OSError, AttributeError):
                terminal.raw_socket(attached).shutdown(socket.SHUT_RDWR)

    def _sweep(self, own: bool) -> None:
        """Remove what this run made, or else what dead runs of this cache left."""

        def is_over(labels: dict[str, str]) -> bool:
            return (
                labels[RUN_LABEL] == self.cache.run_id
                if own
                else not self.cache.is_running(labels[RUN_LABEL])
            )

        def remove(container: str) -> None:
            self.remove(container)
            with contextlib.suppress(*engine.ERRORS):
                self.api.wait(container, timeout=10, condition="removed")

        filters: Any = {"label": f"{CACHE_LABEL}={self.cache.id}"}
        with contextlib.suppress(*engine.ERRORS):
            containers = [
                c["Id"] for c in self.api.containers(all=True, filters=filters) if is_over(c["Labels"])
            ]
            parallel_map(remove, containers, 8)
            for network in self.api.networks(filters=filters):
                if is_over(network["Labels"]):
                    self.api.remove_network(network["Id"])

    def close(self) -> None:
        with self._settled:
            self._settled.wait_for(lambda: not self._creating, 30)
        self.api.timeout = 20
        self._sweep(own=True)
        self.images.wait_for_builds(30)
