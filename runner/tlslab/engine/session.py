"""What one command's cells share: the cache, the backends, their servers and the notebook."""

import contextlib
from collections.abc import Callable
from pathlib import Path

from tlslab.backends import host
from tlslab.backends.backend import Backend
from tlslab.backends.local.backend import LocalBackend
from tlslab.base.cache import Cache
from tlslab.base.errors import LabError
from tlslab.base.progress import Progress, say
from tlslab.base.threads import Once, in_background
from tlslab.engine.concurrency_limits import Pace
from tlslab.engine.result_log import Notebook
from tlslab.environments.downloads import Downloads
from tlslab.environments.locking import Locker
from tlslab.execution.launch import Place, Rig, files_of
from tlslab.execution.server_client import Server
from tlslab.spec.cell import Cell, Host, Recipe


class Lab:
    def __init__(
        self, cache: Cache, notebook: Notebook, backend: str = "auto", refresh: bool = False
    ) -> None:
        self.cache = cache
        self.notebook = notebook
        self.downloads = Downloads(cache, Progress())
        self.locker = Locker(self.downloads, refresh)
        self.pace = Pace()
        self.local = LocalBackend(self.downloads)
        self._choice = backend
        self._backend: Once[Backend] = Once()
        self._servers: Once[Server] = Once()
        self._programs: Once[Path] = Once()
        self._inventories: Once[host.Inventory] = Once()

    @property
    def backend(self) -> Backend:
        """The backend for environments that the lab builds."""
        return self._backend(None, self._choose)

    def _choose(self) -> Backend:
        if self._choice == "local":
            return self.local
        from tlslab.backends.docker.backend import DockerBackend

        try:
            backend = DockerBackend(self.downloads)
        except LabError:
            if self._choice == "docker":
                raise
            say("backend: local, because no Docker engine answers")
            return self.local
        if self._choice == "auto":
            say("backend: docker")
        return backend

    def backend_of(self, cell: Cell) -> Backend:
        return self.backend if isinstance(cell.environment, Recipe) else self.local

    def inventory(self, environment: Host) -> host.Inventory:
        return self._inventories(environment, lambda: host.inventory(environment, self.cache.cancellation))

    def place(self, cell: Cell) -> Place:
        """Lock and build whatever the cell still lacks."""
        wanted = cell.environment
        if isinstance(wanted, Recipe):
            lock = self.locker.lock(wanted)
            return Place(self.backend, self.backend.build(lock, wanted.indexes), lock.packages)
        if cell.program and not cell.in_place:
            program = cell.program
            built = self._programs(
                (program, cell.files), lambda: host.built_program(self.local, program, files_of(cell))
            )
            return Place(self.local, program=built)
        return Place(self.local, packages=self.inventory(wanted).packages if wanted.python else {})

    def _server(self, backend: Backend) -> Callable[[], Server]:
        return lambda: self._servers(backend.name, lambda: Server(backend))

    def start_server(self, cell: Cell) -> None:
        """In the background, while environments are built."""
        in_background(self._server(self.backend_of(cell)))

    def check_servers(self) -> None:
        """A remedy or a release that met a dead server was not tried, so no conclusion may rest on it."""
        for server in self._servers.results():
            server.check()

    def rig(self, cell: Cell, place: Place) -> Rig:
        return Rig(cell, place, self._server(place.backend))

    def close(self) -> None:
        with contextlib.ExitStack() as closing:
            for backend in {self.local, *self._backend.results()}:
                closing.callback(backend.close)
