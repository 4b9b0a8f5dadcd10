"""A cell laid out in a sandbox: its files, its trust stores, its variables and its command."""

import json
import os
import shutil
import ssl
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from tlslab.backends.backend import Backend, Files
from tlslab.backends.local.backend import LocalBackend
from tlslab.base.errors import LabError
from tlslab.environments.environment import DEFAULT_STORE, Environment
from tlslab.execution.server_client import Server, Site
from tlslab.spec.cell import Cell, Host

FLAME = "flame.svg"


@dataclass(frozen=True)
class Place:
    """Where a cell runs, once all that it needs has been built."""

    backend: Backend
    environment: Environment | None = None
    """None for the user's own programs."""
    packages: dict[str, str] = field(default_factory=dict)
    program: Path | None = None


def files_of(cell: Cell) -> dict[str, Path | bytes]:
    files: dict[str, Path | bytes] = {f"work/{name}": path for name, path in cell.files}
    if cell.script and not cell.in_place:
        files[f"work/{cell.script.name}"] = cell.script
    return files | {f"work/{step.name}": step.code for step in cell.setup}


def settings_of(cell: Cell) -> dict[str, str]:
    settings = {"TLSLAB_COUNT": cell.count, "TLSLAB_DELAY": cell.delay}
    return {name: format(value, ".10g") for name, value in settings.items() if value is not None}


def setup_of(cell: Cell, folder: str) -> dict[str, str]:
    steps = [[step.when, f"{folder}/{step.name}"] for step in cell.setup]
    return {"TLSLAB_SETUP": json.dumps(steps)} if steps else {}


class Rig:
    def __init__(self, cell: Cell, place: Place, server: Callable[[], Server]) -> None:
        """The server may still be starting while the sandbox is made."""
        self.cell = cell
        self.place = place
        files: Files = {"work": place.program} if place.program else {"work/.keep": b"", **files_of(cell)}
        if place.environment:
            self.sandbox = place.backend.sandbox(place.environment, files)
        else:
            assert isinstance(place.backend, LocalBackend)
            self.sandbox = place.backend.sandbox(None, files)
        try:
            self.server = server()
            self.sandbox.agent.receive()
            self.sandbox.agent.send(trust=self.server.ca, bundles=self._bundles())
            self.sandbox.agent.receive()
        except BaseException:
            self.sandbox.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.sandbox.close()

    @property
    def python(self) -> str:
        if isinstance(self.cell.environment, Host):
            return os.path.abspath(shutil.which(self.cell.environment.python or "") or "")
        return self.sandbox.python

    @property
    def _has_own_store(self) -> bool:
        """The user's own Pythons keep the trust that they have."""
        return bool(self.place.environment or self.place.program)

    def _bundles(self) -> list[tuple[str | None, str]]:
        root, prefix = self.sandbox.root, self.sandbox.prefix
        bundles: list[tuple[str | None, str]] = [(None, f"{root}/ca.pem")]
        if environment := self.place.environment:
            bundles += [(f"{prefix}/{name}", f"{prefix}/{name}") for name in environment.bundles]
            has_store = (environment.interpreter / DEFAULT_STORE).exists()
            bundles.append((f"{prefix}/{DEFAULT_STORE}" if has_store else None, f"{root}/store.pem"))
        elif self._has_own_store:
            bundles.append((ssl.get_default_verify_paths().cafile, f"{root}/store.pem"))
        return bundles

    def variables(self, site: Site) -> dict[str, str]:
        """What a script may read, without the probe."""
        cell, root = self.cell, self.sandbox.root
        variables = self.sandbox.variables | settings_of(cell) | dict(cell.variables)
        variables |= {
            "TLSLAB_URL": site.http_url if cell.proto == "http" else site.https_url,
            "TLSLAB_HTTP_URL": site.http_url,
            "TLSLAB_CA": f"{root}/ca.pem",
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONIOENCODING": "utf-8",
        }
        if self._has_own_store:
            variables["SSL_CERT_FILE"] = f"{root}/store.pem"
        if not self.place.environment:
            exempt = variables.get("no_proxy") or variables.get("NO_PROXY")
            exempt = (
                f"{exempt},{self.server.name}" if exempt and exempt != "*" else exempt or self.server.name
            )
            variables |= {"TLSLAB_HOST": "1", "no_proxy": exempt, "NO_PROXY": exempt}
        return variables

    def start(self, site: Site) -> None:
        cell, sandbox = self.cell, self.sandbox
        work, events = f"{sandbox.root}/work", f"{sandbox.root}/events"
        variables = self.variables(site) | setup_of(cell, work)
        variables |= {
            "TLSLAB_EVENTS": events,
            "PYTHONPATH": os.pathsep.join(filter(None, [sandbox.probe, variables.get("PYTHONPATH")])),
        }
        if cell.watch:  # requests reads every variable on every request, so a timed run gets no spare one
            variables |= {"TLSLAB_WATCH": " ".join(cell.watch), "PYTHONUNBUFFERED": "1"}
        sandbox.agent.send(
            run=self._command(), env=variables, cwd=os.getcwd() if cell.in_place else work, events=events
        )

    def _command(self) -> list[str]:
        cell, sandbox = self.cell, self.sandbox
        if cell.program:
            return [*cell.program.command, *cell.args]
        assert cell.script
        script = str(cell.script) if cell.in_place else f"./{cell.script.name}"
        # Unbuffered, or a crash would take the last output with it.
        command = [self.python, "-u", f"{sandbox.probe}/launch.py", script, *cell.args]
        if cell.flame:
            return ["py-spy", *cell.flame, "--output", f"{sandbox.root}/{FLAME}", "--", *command]
        return command

    def flame(self) -> str:
        """The picture that py-spy left."""
        folder = self.place.backend.cache.scratch()
        self.sandbox.fetch(FLAME, folder)
        if not (folder / FLAME).exists():
            raise LabError("py-spy drew nothing")
        return (folder / FLAME).read_text(encoding="utf-8", errors="replace")
