"""One run's PostgreSQL or Redis, through `images/database_agent.py`."""

import base64
from collections.abc import Mapping
from pathlib import Path

from tlslab.backends.backend import Backend, Sandbox
from tlslab.base.errors import LabError
from tlslab.environments.programs import PREFIX_DESCRIPTOR, Programs
from tlslab.execution.server_client import Server
from tlslab.spec.services import KINDS, Access

MOST_BYTES = 1024**3
"""Each run has its copy in memory."""


class Database:
    def __init__(self, backend: Backend, sandbox: Sandbox, programs: Programs, access: Access) -> None:
        """Start the agent, which waits for `start`."""
        self._access = access
        self._kind = programs.name
        self._title = KINDS[self._kind].title
        self._programs = backend.programs_at(programs)
        self._process = backend.beside(sandbox, programs)

    def start(self, server: Server, saved: Path | None) -> None:
        """Start the server, from what an earlier one saved or else empty, and wait until it is ready."""
        agent, access, main = self._process.agent, self._access, self._access.main
        agent.send(
            kind=self._kind,
            title=self._title,
            programs=self._programs,
            descriptor=PREFIX_DESCRIPTOR,
            port=main.port,
            users=access.users,
            databases=access.databases,
            password=main.password,
            is_tls=main.is_tls,
            pem=server.certificate([*access.names, "localhost", "127.0.0.1", "::1"]),
            size=saved.stat().st_size if saved else 0,
        )
        if saved:
            with saved.open("rb") as file:
                while chunk := file.read(2**20):
                    agent.send_bytes(chunk)
        agent.receive()

    def is_at(self, host: str, port: int) -> bool:
        is_own = host in (*self._access.names, "localhost", "::1") or host.startswith("127.")
        return is_own and port == self._access.main.port

    def save(self, into: Path) -> None:
        agent = self._process.agent
        agent.send(save=True)
        with into.open("wb") as file:
            while "saved" not in (message := agent.receive()):
                if file.write(base64.b64decode(message["data"])) and file.tell() > MOST_BYTES:
                    raise LabError(
                        f"--setup left more than the limit of {MOST_BYTES // 2**30} GB in {self._title}, "
                        "which every run would copy. Load less data."
                    )

    def written(self) -> Mapping[str, str] | None:
        self._process.agent.send(rows=True)
        rows: Mapping[str, str] | None = self._process.agent.receive()["rows"]
        return rows

    def close(self) -> None:
        self._process.close()
