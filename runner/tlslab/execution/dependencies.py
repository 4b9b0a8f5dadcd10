"""The services that a Compose service depends on, as the companion of one run."""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from tlslab.execution.server_client import OtherHosts, Server
from tlslab.spec.cell import ServerProfile

if TYPE_CHECKING:
    from tlslab.backends.docker.user_image.compose.stack_run import StackRun


class Dependencies:
    NAME = "compose"

    def __init__(self, stack: "StackRun") -> None:
        self._stack = stack
        self._sites = contextlib.ExitStack()

    def start(self, server: Server, routes: str | None, ports: tuple[int, ...]) -> None:
        """Start them, and wait until the service may. Their own requests are answered, and not counted."""
        for entrance in self._stack.entrances():
            others = OtherHosts(entrance, ports, delay=0)
            self._sites.enter_context(server.site(ServerProfile(routes=routes), others=others))
        self._stack.start(server.ca)

    def is_at(self, host: str, port: int) -> bool:
        return self._stack.is_at(host, port)

    def save(self, into: Path) -> None:
        self._stack.save(into)

    def written(self) -> Mapping[str, str]:
        """Return nothing, since the lab cannot read a stranger's server. Tell of one that has failed."""
        self._stack.warn_of_failures()
        return {}

    def close(self) -> None:
        """Close their sites. The containers end with the sandbox."""
        self._sites.close()
