"""The lab's own Docker network, on which a cell reaches the server and nothing else."""

from tlslab.backends.channel import Channel
from tlslab.backends.docker.base_images import SERVER_COMMAND, SERVER_NAME
from tlslab.backends.docker.containers import Attachment, Containers
from tlslab.base.threads import Once

# Without this, even an internal network reaches the services of the engine's own host.
_NO_HOST_ADDRESS = {"com.docker.network.bridge.inhibit_ipv4": "true"}


class LabNetwork:
    def __init__(self, containers: Containers) -> None:
        self._containers = containers
        self._name: Once[str] = Once()

    def start_server(self, image: str) -> Channel:
        container = self._containers.create(image, SERVER_COMMAND, Attachment(self._network(), [SERVER_NAME]))
        return self._containers.start(container, "the lab's server, or the Docker engine,")

    def for_cell(self) -> Attachment:
        return Attachment(self._network())

    def _network(self) -> str:
        def create() -> str:
            containers = self._containers
            name = f"tlslab-{containers.cache.run_id}"
            with containers.making("create a network"):
                containers.api.create_network(
                    name, internal=True, options=_NO_HOST_ADDRESS, labels=containers.labels
                )
            return name

        return self._name(None, create)
