"""Runs a database in a container that shares a sandbox's network, and lends the sandbox its clients."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from tlslab.backends.backend import Beside
from tlslab.backends.docker.containers import Attachment, Containers
from tlslab.backends.docker.images import Images
from tlslab.base.data import IMAGES
from tlslab.base.threads import Once
from tlslab.environments.programs import Programs

_AGENT = "/opt/database_agent.py"
_DATA = "/data"


def place_of(programs: Programs) -> str:
    return f"/opt/tlslab-{programs.name}"


class Databases:
    """The images and volumes of one command's databases. A volume holds programs alone, and is read-only."""

    def __init__(self, containers: Containers, images: Images, python_image: Callable[[], str]) -> None:
        self._containers = containers
        self._images = images
        self._python_image = python_image
        self._made: Once[str] = Once()
        self._binds: Once[str] = Once()

    def _image(self, programs: Programs) -> str:
        def make() -> str:
            name = f"{programs.name}:{programs.version}"
            server = self._images.with_folder(name, self._python_image(), place_of(programs), programs.folder)
            return self._images.adding(name, server, {_AGENT[1:]: IMAGES / "database_agent.py"})

        return self._made(programs, make)

    def bind(self, programs: Programs) -> str:
        """Return the mount of the programs. The engine fills a new volume from its first image."""

        def make() -> str:
            bind = f"{self._containers.create_volume()}:{place_of(programs)}"
            attachment = Attachment(host_config={"binds": [bind]})
            self._containers.remove(self._containers.create(self._image(programs), ["true"], attachment))
            return f"{bind}:ro"

        return self._binds(programs, make)

    def with_clients(self, attachment: Attachment, programs: Sequence[Programs]) -> Attachment:
        binds = [*attachment.host_config.get("binds", ()), *map(self.bind, programs)]
        return (
            replace(attachment, host_config={**attachment.host_config, "binds": binds})
            if binds
            else attachment
        )

    def start(self, sandbox: str, programs: Programs) -> Beside:
        containers = self._containers
        host = {"binds": [self.bind(programs)], "tmpfs": {_DATA: "uid=1000,mode=700,size=100%"}}
        command = ["sh", "-c", f"cd {_DATA} && exec python -I -S {_AGENT}"]
        attachment = Attachment(host_config=host, network_of=sandbox)
        container = containers.create(self._image(programs), command, attachment)
        agent = containers.start(container, "the database's container, or the Docker engine,")
        return Beside(agent, lambda: containers.remove(container))
