"""The lab's own Docker network, on which a cell reaches the server and nothing else."""

import random
from dataclasses import dataclass
from ipaddress import IPv4Network

from docker.errors import APIError
from docker.types import IPAMConfig, IPAMPool

from tlslab.backends.channel import Channel
from tlslab.backends.docker.base_images import SERVER_COMMAND, SERVER_NAME
from tlslab.backends.docker.containers import RUN_LABEL, Attachment, Containers
from tlslab.backends.docker.engine import NEXT_STEP, asking
from tlslab.backends.docker.janitor import Janitor
from tlslab.backends.network import Entrance, Network
from tlslab.base.errors import LabError
from tlslab.base.threads import Once

# Without this, even an internal network reaches the services of the engine's own host.
_NO_HOST_ADDRESS = {"com.docker.network.bridge.inhibit_ipv4": "true"}
_TEST_RANGE = IPv4Network("198.18.0.0/15")  # RFC 2544 keeps it for test networks
_LOW_PORTS = {"sysctls": {"net.ipv4.ip_unprivileged_port_start": "0"}}


@dataclass(frozen=True)
class _Made:
    name: str
    server_address: str


class LabNetwork:
    """The lab chooses the subnet, so that a cell can be told its resolver before the server has started."""

    def __init__(self, containers: Containers) -> None:
        self._containers = containers
        self._made: Once[_Made] = Once()
        self._janitors: list[Janitor] = []

    def start_server(self, image: str) -> Channel:
        made = self._network()
        attachment = Attachment(made.name, [SERVER_NAME], _LOW_PORTS, address=made.server_address)
        container = self._containers.create(image, SERVER_COMMAND, attachment)
        return self._containers.start(container, "the lab's server, or the Docker engine,")

    def for_cell(self, network: Network) -> Attachment:
        made = self._network()
        if network.is_lab:
            return Attachment(made.name, host_config={"dns": [made.server_address], "dns_search": ["."]})
        engines_host = {"extra_hosts": {"host.docker.internal": "host-gateway"}}
        return Attachment(made.name, host_config=engines_host, second_network="bridge")

    def entrance(self, container: str) -> Entrance:
        made = self._network()
        with asking("find a container's address"):
            networks = self._containers.api.inspect_container(container)["NetworkSettings"]["Networks"]
        return Entrance(made.server_address, peer=networks[made.name]["IPAddress"])

    def close(self) -> None:
        """Call it once the containers and the network have been removed."""
        while self._janitors:
            self._janitors.pop().dismiss()

    def _network(self) -> _Made:
        return self._made(None, self._create)

    def _create(self) -> _Made:
        containers = self._containers
        name = f"tlslab-{containers.cache.run_id}"
        subnets = list(_TEST_RANGE.subnets(new_prefix=22))
        random.shuffle(subnets)
        with containers.making("create a network"):
            self._janitors.append(Janitor(f"{RUN_LABEL}={containers.cache.run_id}"))
            for subnet in subnets:
                _, for_cells = subnet.subnets()
                pool = IPAMPool(str(subnet), iprange=str(for_cells), gateway=str(subnet[1]))
                try:
                    containers.api.create_network(
                        name,
                        internal=True,
                        options=_NO_HOST_ADDRESS,
                        ipam=IPAMConfig(pool_configs=[pool]),
                        labels=containers.labels,
                    )
                except APIError as error:
                    if not any(words in str(error) for words in ("overlap", "already used")):
                        raise
                else:
                    return _Made(name, str(subnet[2]))
        raise LabError(f"Docker's other networks take up all of {_TEST_RANGE}. Remove some. {NEXT_STEP}")
