"""Builds what cells need, and lays them out in sandboxes. One session's cells share all of it."""

import contextlib
from dataclasses import replace
from functools import partial
from pathlib import Path

from tlslab.backends import clock_library, host
from tlslab.backends.backend import Backend
from tlslab.backends.local.local_backend import LocalBackend
from tlslab.base.cache import Cache
from tlslab.base.errors import Failure, UsageError
from tlslab.base.progress import Progress
from tlslab.base.threads import Once, in_background
from tlslab.engine.preparations import Preparations
from tlslab.environments import databases, driver_tools
from tlslab.environments.downloads import Downloads
from tlslab.environments.lock_format import Lock
from tlslab.environments.locking import Locker
from tlslab.environments.programs import Programs
from tlslab.execution import open_files
from tlslab.execution.command import check_program
from tlslab.execution.launch import TIMED, Built, Launch, RunOptions, files_of
from tlslab.execution.server_client import Server
from tlslab.spec.cell import Cell, Host, Image, Recipe, Service
from tlslab.spec.services import access_of

CANNOT_RUN = (host.Missing, Failure, OSError)


class Builder:
    def __init__(
        self, cache: Cache, progress: Progress, backend: str = "auto", refresh: bool = False
    ) -> None:
        self.cache = cache
        self.progress = progress
        self.downloads = Downloads(cache, progress)
        self.locker = Locker(self.downloads, refresh, lambda lock, indexes: self.backend.build(lock, indexes))
        self.local = LocalBackend(self.downloads)
        self._choice = backend
        self._backend: Once[Backend] = Once()
        self._servers: Once[Server] = Once()
        self._programs: Once[Path] = Once()
        self._clock: Once[Path] = Once()
        self._database_locks: Once[Lock] = Once()
        self._databases: Once[Programs] = Once()
        self._driver_tools: Once[Programs] = Once()
        self._preparations = Preparations(cache, progress)
        self._inventories: Once[host.Inventory] = Once()

    @property
    def backend(self) -> Backend:
        """The backend for environments that the lab builds."""
        return self._backend(None, self._choose)

    def _choose(self) -> Backend:
        if self._choice == "local":
            return self.local
        from tlslab.backends.docker.docker_backend import DockerBackend
        from tlslab.backends.docker.engine import NoLocalEngine

        try:
            backend = DockerBackend(self.downloads)
        except NoLocalEngine:
            if self._choice == "docker":
                raise
            self.progress.say("backend: local, because no Docker engine answers")
            return self.local
        if self._choice == "auto":
            self.progress.say("backend: docker")
        return backend

    def backend_of(self, cell: Cell) -> Backend:
        return self.local if isinstance(cell.environment, Host) else self.backend

    def inventory(self, environment: Host) -> host.Inventory:
        return self._inventories(environment, lambda: host.inventory(environment, self.cache.cancellation))

    def build(self, cell: Cell) -> Built:
        """Lock and build whatever the cell still lacks."""
        if not cell.server.moves_clock:
            return self._with_databases(cell)
        clock = in_background(lambda: self._clock(None, lambda: clock_library.built(self.backend_of(cell))))
        return replace(self._with_databases(cell), clock=clock.result())

    def _with_databases(self, cell: Cell) -> Built:
        if not cell.workload.services:
            return self._environment_of(cell)
        self.check_services(cell)
        building = [in_background(partial(self._database, cell, one)) for one in cell.workload.services]
        return replace(self._environment_of(cell), databases=tuple(one.result() for one in building))

    def check_services(self, cell: Cell) -> None:
        """Refuse a version that does not exist, or a URL of another kind of database. It builds nothing."""
        for service in cell.workload.services:
            access_of(service, cell.workload)
            self._database_lock(service)

    def _database_lock(self, service: Service) -> Lock:
        return self._database_locks(service, lambda: databases.lock_of(self.locker, self.downloads, service))

    def _database(self, cell: Cell, service: Service) -> Programs:
        lock = self._database_lock(service)
        programs = self._databases(service, lambda: databases.install(self.downloads, service, lock))
        self.backend_of(cell).build_programs(programs)
        return programs

    def _install_driver_tools(self) -> Programs:
        programs = driver_tools.install(self.downloads)
        self.backend.build_programs(programs)
        return programs

    def _environment_of(self, cell: Cell) -> Built:
        wanted, workload = cell.environment, cell.workload
        if isinstance(wanted, Recipe):
            environment = self.locker.built(wanted, lambda lock: self.backend.build(lock, wanted.indexes))
            rebuilt = Built(self.backend, environment, self.locker.lock(wanted).packages)
            if workload.command:
                check_program(workload, rebuilt)
            if cell.load.drive and self.backend.is_isolated:
                return replace(rebuilt, tools=(self._driver_tools(None, self._install_driver_tools),))
            return rebuilt
        if isinstance(wanted, Image):
            from tlslab.backends.docker.docker_backend import DockerBackend

            if not isinstance(self.backend, DockerBackend):
                flag = "--compose" if wanted.stack else "--image"
                raise UsageError(f"{flag} needs a Docker engine, and the docker backend.")
            image = self.backend.user_image(wanted)
            return Built(self.backend, packages=image.survey.packages, image=image)
        if program := workload.program:
            built = self._programs(
                (program, workload.files), lambda: host.built_program(self.local, program, files_of(workload))
            )
            return Built(self.local, program=built)
        if not wanted.python:
            return Built(self.local)
        inventory = self.inventory(wanted)
        return Built(self.local, packages=inventory.packages, site_packages=inventory.site_packages)

    def _server(self, backend: Backend) -> Server:
        return self._servers(backend.name, lambda: Server(backend))

    def start_server(self, cell: Cell) -> None:
        """Start the cell's server and try out the seal in the background, while environments are built."""
        if cell.is_users_code:
            in_background(self.backend_of(cell).obstacle_to_sealing)
        in_background(partial(self._server, self.backend_of(cell)))

    def check_open_files(self, cell: Cell) -> None:
        """Refuse a load that needs more open files than its backend allows."""
        if not open_files.is_modest(cell.load):
            backend = self.backend_of(cell)
            open_files.check(cell.load, self._server(backend).open_files, backend.is_isolated)

    def check_servers(self) -> None:
        """Raise if a server has died. A change that met a dead server was not tried."""
        for server in self._servers.results():
            server.check()

    def launch(self, cell: Cell, options: RunOptions = TIMED, is_sealed: bool = False) -> Launch:
        built = self.build(cell)
        server = partial(self._server, built.backend)
        prepared = self._preparations.of(cell, built, partial(Launch, cell, built, server, TIMED, is_sealed))
        return Launch(cell, built, server, options, is_sealed, prepared)

    def close(self) -> None:
        with contextlib.ExitStack() as closing:
            for backend in {self.local, *self._backend.results()}:
                closing.callback(backend.close)
