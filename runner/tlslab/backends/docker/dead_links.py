"""Gives a container the dead IPv6 address of `--inject dead-ipv6`.

The engine's own IPv6 would let a container reach its host. So a container of the lab's, which shares the
cell's network and alone may change it, makes a link there that leads nowhere else.
"""

import re
from collections.abc import Callable
from pathlib import Path

from tlslab.backends import links
from tlslab.backends.docker.containers import Attachment, Containers
from tlslab.base.errors import LabError

_SERVERS_PORT = 9
# The default is for new devices only, so the engine's stay without IPv6. urllib3 asks for none without ::1.
_IPV6_ON = {"net.ipv6.conf.default.disable_ipv6": "0", "net.ipv6.conf.lo.disable_ipv6": "0"}
_FIRST_WITH_LINEAR_TIMEOUTS = (6, 5)


class DeadLinks:
    def __init__(self, containers: Containers, python_image: Callable[[], str]) -> None:
        self._containers = containers
        self._python_image = python_image

    def add(self, container: str, server_address: str) -> None:
        """Give a running container the link, for as long as it exists."""
        containers, image = self._containers, self._python_image()
        program = Path(links.__file__).read_text(encoding="utf-8")
        command = ["python", "-I", "-S", "-c", program, server_address, str(_SERVERS_PORT)]
        rights = {"cap_add": ["NET_ADMIN", "NET_RAW"], "sysctls": _IPV6_ON | self._syn_settings()}
        maker = containers.create(
            image, command, Attachment(None, (), rights, network_of=container), user="0"
        )
        containers.remove_with(container, maker)
        try:
            cause = containers.start(maker, "the container that makes it").receive().get("error")
        except LabError as error:
            cause = str(error)
        if cause:
            raise LabError(
                f"dead-ipv6 needs IPv6 in a container, and this engine gives none, so nothing was run: "
                f"{cause.rstrip('.')}. Use an engine whose kernel has IPv6, or --backend local."
            )

    def _syn_settings(self) -> dict[str, str]:
        """Leave out what the engine's kernel does not know, since the container would not start."""
        kernel = re.findall(r"\d+", self._containers.api.about.get("KernelVersion", ""))[:2]
        is_new = tuple(map(int, kernel)) >= _FIRST_WITH_LINEAR_TIMEOUTS
        return {name: value for name, value in links.SYN_SETTINGS.items() if is_new or "linear" not in name}
