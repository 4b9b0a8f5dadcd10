"""A sandbox that is a container."""

import contextlib
import tempfile
from pathlib import Path

from docker.errors import NotFound

from tlslab.backends.backend import Sandbox
from tlslab.backends.channel import Channel
from tlslab.backends.docker.containers import Containers
from tlslab.backends.docker.engine import asking
from tlslab.backends.docker.images import PREFIX, PROBE_AT
from tlslab.backends.docker.system import PATH
from tlslab.base.tar import unpack_tar

ROOT = "/lab"


class DockerSandbox(Sandbox):
    root, prefix, probe = ROOT, PREFIX, PROBE_AT

    def __init__(self, containers: Containers, container: str, agent: Channel) -> None:
        self._containers = containers
        self.container = container
        self.agent = agent
        self.variables = {"PATH": PATH, "HOME": "/home/lab", "LANG": "C.UTF-8", "USER": "lab"}

    def fetch(self, name: str, into: Path) -> None:
        with (
            asking(f"copy {name} out"),
            contextlib.suppress(NotFound),
            tempfile.TemporaryFile(dir=into) as file,
        ):
            chunks, _ = self._containers.api.get_archive(self.container, f"{self.root}/{name}")
            file.writelines(chunks)
            file.seek(0)
            unpack_tar(file, into, name)

    def close(self) -> None:
        self._containers.remove(self.container)
