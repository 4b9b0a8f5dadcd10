"""The lab's own Docker networks, on which a cell reaches the server and nothing else."""

import queue
import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from ipaddress import IPv4Network

from docker.errors import APIError
from docker.types import IPAMConfig, IPAMPool

from tlslab.backends.channel import Channel
from tlslab.backends.docker import dns_forwarding
from tlslab.backends.docker.base_images import SERVER_COMMAND
from tlslab.backends.docker.containers import RUN_LABEL, Attachment, Containers
from tlslab.backends.docker.databases import Databases
from tlslab.backends.docker.dead_links import DeadLinks
from tlslab.backends.docker.engine import NEXT_STEP, asking
from tlslab.backends.docker.janitor import Janitor
from tlslab.backends.network import LAB, LAB_NAME, Entrance, Network
from tlslab.base.errors import LabError
from tlslab.base.threads import Once, in_background

# Without this, even an internal network reaches the services of the engine's own host.
_NO_HOST_ADDRESS = {"com.docker.network.bridge.inhibit_ipv4": "true"}
_REACHES_THE_HOST = "the engine's networks all reach its host, as Podman's do"
_TEST_RANGE = IPv4Network("198.18.0.0/15")  # RFC 2544 keeps it for test networks
_FIRST_FREE = 3
"""A subnet begins with its own address, the gateway's and the server's."""
_LOW_PORTS = {"sysctls": {"net.ipv4.ip_unprivileged_port_start": "0"}}


@dataclass(frozen=True)
class _Made:
    name: str
    subnet: IPv4Network
    reaches_the_host: bool

    @property
    def server_address(self) -> str:
        return str(self.subnet[2])


@dataclass(frozen=True)
class StackNetwork:
    """The network of one run of a Compose stack. Only the subject may be on the host's network too."""

    for_subject: Attachment
    for_others: Attachment
    addresses: list[str]
    """One for each container, so that every name has its address before any of them starts."""
    server_address: str
    join: Callable[[], None]
    """Connects the server, which must have started."""
    release: Callable[[], None]
    holder: Callable[[Attachment, str | None], str] | None
    """Starts a container with that network and host name, if the engine would drop look-ups."""


class LabNetwork:
    """One command's networks. It picks the subnets, so a cell has its resolver before the server starts.

    The lab's own stages share the main network. A sealed container has one that no other sealed container
    is on: the main one, or else a small one that the server joins. These are handed on from run to run.
    """

    def __init__(self, containers: Containers, databases: Databases, python_image: Callable[[], str]) -> None:
        self._containers = containers
        self._databases = databases
        self._python_image = python_image
        self._dead_links = DeadLinks(containers, python_image)
        self._entered: Once[None] = Once()
        self._made: Once[_Made] = Once()
        self._server: Once[str] = Once()
        self._joined: Once[None] = Once()
        self._by_name: dict[str, _Made] = {}
        self._free: queue.LifoQueue[_Made | IPv4Network] = queue.LifoQueue()
        """Networks that no sealed container is on, above the subnets that have none yet."""
        self._divided: Once[None] = Once()
        self._janitors: list[Janitor] = []

    def start_server(self, image: str) -> Channel:
        made = self._network()
        attachment = Attachment(made.name, [LAB_NAME], _LOW_PORTS, address=made.server_address)
        container = self._server(None, lambda: self._containers.create(image, SERVER_COMMAND, attachment))
        channel = self._containers.start(container, "the lab's server, or the Docker engine,")
        for other in self._by_name.copy().values():  # while the server loads
            in_background(partial(self._join, other))
        return channel

    def obstacle_to_sealing(self) -> str | None:
        return _REACHES_THE_HOST if self._network().reaches_the_host else None

    def for_cell(self, network: Network) -> Attachment:
        if not network.is_sealed:
            return self._attachment(self._network(), network)
        own = self._take_free(1)
        return replace(self._attachment(own, network), on_removal=lambda: self._free.put(own))

    def for_stack(self, network: Network, count: int) -> StackNetwork:
        """Return a network for that many containers. Sealed or not, no other run's names are in it."""
        own = self._take_free(count)
        released: Once[None] = Once()

        def holder(attachment: Attachment, hostname: str | None) -> str:
            image = self._python_image()
            return dns_forwarding.network_holder(
                self._containers, image, attachment, hostname, own.server_address
            )

        return StackNetwork(
            for_subject=self._attachment(own, network),
            for_others=self._attachment(own, LAB),
            addresses=[str(own.subnet[_FIRST_FREE + number]) for number in range(count)],
            server_address=own.server_address,
            join=partial(self._join, own),
            release=lambda: released(None, partial(self._free.put, own)),
            holder=holder if dns_forwarding.drops_look_ups(self._containers.api) else None,
        )

    def _attachment(self, made: _Made, network: Network) -> Attachment:
        if not network.is_lab:
            engines_host = {"extra_hosts": {"host.docker.internal": "host-gateway"}}
            return Attachment(made.name, host_config=engines_host, second_network="bridge")
        resolver = {"dns": [made.server_address], "dns_search": ["."]}
        attachment = Attachment(made.name, host_config=resolver, settings=network)
        return self._databases.with_clients(attachment, network.programs)

    def entrance(self, container: str, python: str) -> Entrance:
        """Bring a container to the server, which must have started. `python` is the container's own."""
        api = self._containers.api
        with asking("find a container's address"):
            ((name, endpoint),) = api.inspect_container(container)["NetworkSettings"]["Networks"].items()
        made = self._by_name[name]
        self._join(made)
        self._entered(container, partial(self._set_up, container, python, made.server_address))
        return Entrance(made.server_address, peer=endpoint["IPAddress"])

    def _set_up(self, container: str, python: str, server_address: str) -> None:
        api, settings = self._containers.api, self._containers.attachment_of(container).settings
        if settings.spoils_names or dns_forwarding.drops_look_ups(api):
            dns_forwarding.bypass_the_engines(api, container, python, server_address)
        if settings.has_dead_link:
            self._dead_links.add(container, server_address)

    def close(self) -> None:
        """Dismiss the janitors, once the containers and the networks have been removed."""
        while self._janitors:
            self._janitors.pop().dismiss()

    def _take_free(self, count: int) -> _Made:
        """Wait for a network with room for that many containers. A command always asks for the same."""

        def divide() -> None:
            main = self._network()
            _, rest = main.subnet.supernet().subnets()
            for subnet in rest.subnets(new_prefix=32 - (_FIRST_FREE + count).bit_length()):
                self._free.put(subnet)
            self._free.put(main)

        self._divided(None, divide)
        free = self._free.get()
        if isinstance(free, _Made):
            return free
        with self._containers.making("create a network"):
            return self._create(f"{self._network().name}-{free.network_address}", free)

    def _join(self, made: _Made) -> None:
        """Connect the server to a network, unless it is on it."""

        def connect() -> None:
            (server,) = self._server.results()
            with self._containers.making("connect the server to a network"):
                self._containers.api.connect_container_to_network(
                    server, made.name, ipv4_address=made.server_address, aliases=[LAB_NAME]
                )

        if made != self._network():
            self._joined(made.name, connect)

    def _network(self) -> _Made:
        return self._made(None, self._create_main)

    def _create_main(self) -> _Made:
        """Take the first half of a free block. That keeps other commands out of the second half too."""
        cache = self._containers.cache
        blocks = list(_TEST_RANGE.subnets(new_prefix=21))
        random.shuffle(blocks)
        with self._containers.making("create a network"):
            self._janitors.append(Janitor(f"{RUN_LABEL}={cache.run_id}"))
            for main, _ in (block.subnets() for block in blocks):
                try:
                    made = self._create(f"tlslab-{cache.run_id}", main)
                except APIError as error:
                    if not any(words in str(error) for words in ("overlap", "already used")):
                        raise
                    continue
                if made.reaches_the_host and cache.is_for_strangers:
                    raise LabError(f"--untrusted runs nothing here: {_REACHES_THE_HOST}. Use Docker Engine.")
                return made
        raise LabError(f"Docker's other networks take up all of {_TEST_RANGE}. Remove some. {NEXT_STEP}")

    def _create(self, name: str, subnet: IPv4Network) -> _Made:
        api = self._containers.api
        _, for_cells = subnet.subnets()
        pool = IPAMPool(str(subnet), iprange=str(for_cells), gateway=str(subnet[1]))
        api.create_network(
            name,
            internal=True,
            options=_NO_HOST_ADDRESS,
            ipam=IPAMConfig(pool_configs=[pool]),
            labels=self._containers.labels,
        )
        kept = api.inspect_network(name).get("Options") or {}
        made = self._by_name[name] = _Made(name, subnet, not _NO_HOST_ADDRESS.items() <= kept.items())
        return made
