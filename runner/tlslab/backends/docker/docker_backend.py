"""Makes sandboxes that are containers."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tlslab.backends.backend import Backend, Beside, Files, Sandbox, build_step, content_hash, source_files
from tlslab.backends.channel import Channel
from tlslab.backends.docker import engine, tty
from tlslab.backends.docker.archives import write_archive
from tlslab.backends.docker.base_images import SERVER_LOCK, server_source
from tlslab.backends.docker.containers import NO_NETWORK, Attachment, Containers
from tlslab.backends.docker.databases import Databases, place_of
from tlslab.backends.docker.engine import asking
from tlslab.backends.docker.images import PREFIX, Images
from tlslab.backends.docker.lab_networks import LabNetwork
from tlslab.backends.docker.sandbox import ROOT, DockerSandbox
from tlslab.backends.docker.user_image.image import UserImage
from tlslab.backends.network import LAB, LAB_NAME, Entrance, Network
from tlslab.base.cache import remove_tree
from tlslab.base.data import IMAGES
from tlslab.base.threads import Once
from tlslab.environments.downloads import Downloads
from tlslab.environments.environment import Environment, files_gone, nearest_to
from tlslab.environments.lock_format import Lock, read_lock
from tlslab.environments.packages import site_packages
from tlslab.environments.programs import Programs
from tlslab.spec.cell import Image, Indexes

# The engine's own copy would mount the container a second time and start a process of its own, which
# costs a third of a container's start. So the files come first on standard input. $0 is their size.
_START = f"""set -e
head -c "$0" | tar -xp --warning=no-timestamp -C {ROOT}
[ ! -s {ROOT}/gone ] || xargs -0 rm -rf <{ROOT}/gone
exec python -S {ROOT}/agent.py"""


class DockerBackend(Backend):
    name = "docker"
    server_name = LAB_NAME
    is_isolated = True

    def __init__(self, downloads: Downloads) -> None:
        super().__init__(downloads)
        self.api = engine.connect()
        self.is_emulated = self.api.about.get("Arch") != "amd64"  # which the lab's images are for
        self.containers = Containers(self.api, self.cache)
        self.images = Images(self.containers, downloads, self.compiled_probe)
        self._databases = Databases(self.containers, self.images, self._python_image)
        self.network = LabNetwork(self.containers, self._databases, self._python_image)
        self._imaged: dict[str, Environment] = {}
        self._user_images: Once[UserImage] = Once()

    def user_image(self, wanted: Image) -> UserImage:
        return self._user_images(
            wanted, lambda: UserImage(self.containers, self.network, wanted, self.downloads.progress)
        )

    def build(self, lock: Lock, indexes: Indexes) -> Environment:
        environment = super().build(lock, indexes)
        if not lock.is_trial:
            self.images.probed(environment)
            self._imaged[lock.id] = environment
        return environment

    def finish_interpreter(self, bare: Environment) -> None:
        with self.cache.lock(bare.interpreter.name):  # the local backend may be compiling it
            self.images.interpreter(bare)

    def _prepare(self, bare: Environment, work: Path) -> None:
        with self._sandbox(self.images.interpreter(bare), {"build": work}, NO_NETWORK) as sandbox:
            sandbox.build(
                [sandbox.python, *build_step(work, f"{ROOT}/build")], "install the packages", "build"
            )
            remove_tree(work / "jobs")
            sandbox.fetch("build/jobs", work)

    def compiling_sandbox(self, compilers: Path, prefix: Path, files: Files) -> Sandbox:
        return self._sandbox(self.images.compilers(compilers), files, NO_NETWORK, added=[prefix])

    def build_server(self) -> str:
        self._server_environment()
        return self._server_image()

    def _server_environment(self) -> Environment:
        return self._environment(read_lock(SERVER_LOCK), Indexes())

    def _python_image(self) -> str:
        return self.images.interpreter(self._server_environment())

    def _server_image(self) -> str:
        def parts() -> tuple[str, Files]:
            environment = self._server_environment()
            at = f"{PREFIX[1:]}/{site_packages(environment.lock)}/tlslab_server"
            return self.images.packages(environment), {at: self._with_bytecode(server_source(), environment)}

        sources: Files = {"lock": SERVER_LOCK, **source_files(server_source(), "code")}
        return self.images.server(content_hash(sources), parts)

    def start_server(self) -> Channel:
        return self.network.start_server(self._server_image())

    def sandbox(self, environment: Environment, files: Files, network: Network = LAB) -> Sandbox:
        """Start a container. An environment that is only tried uses the nearest image, with changes."""
        known = self._imaged.copy().values()
        nearest = nearest_to(environment, known) if environment.lock.is_trial else environment
        added = [tree for tree in environment.trees if tree not in nearest.trees]
        gone = files_gone(nearest, environment)
        return self._sandbox(self.images.probed(nearest), files, self.network.for_cell(network), added, gone)

    def _sandbox(
        self,
        image: str,
        files: Files,
        attachment: Attachment,
        added: Sequence[Path] = (),
        gone: Sequence[str] = (),
    ) -> DockerSandbox:
        listed = b"\0".join(os.fsencode(f"{PREFIX}/{name}") for name in gone)
        with tempfile.TemporaryFile(dir=self.cache.scratch()) as archive:
            write_archive(
                archive, files, {"agent.py": IMAGES / "agent.py", "gone": listed}, follow_links=True
            )
            container = self.containers.create(image, ["sh", "-c", _START, str(archive.tell())], attachment)
            if added:
                self.containers.copy_in(container, "/", [{PREFIX[1:]: tree} for tree in added])
            agent = self.containers.start(container, "the cell's container, or the Docker engine,")
            archive.seek(0)
            while chunk := archive.read(2**20):
                agent.send_bytes(chunk)
        return DockerSandbox(self.containers, container, agent)

    def build_programs(self, programs: Programs) -> None:
        self._databases.bind(programs)

    def beside(self, sandbox: Sandbox, programs: Programs) -> Beside:
        assert isinstance(sandbox, DockerSandbox)
        return self._databases.start(sandbox.container, programs)

    def programs_at(self, programs: Programs) -> str:
        return place_of(programs)

    def obstacle_to_sealing(self) -> str | None:
        return self.network.obstacle_to_sealing()

    def entrance(self, sandbox: Sandbox) -> Entrance:
        assert isinstance(sandbox, DockerSandbox)
        return self.network.entrance(sandbox.container, sandbox.python)

    def console(self, sandbox: Sandbox, command: Sequence[str], variables: dict[str, str]) -> int:
        assert isinstance(sandbox, DockerSandbox)
        with asking("open a console"):
            return tty.attach(self.api, sandbox.container, list(command), variables, f"{ROOT}/work")

    def close(self) -> None:
        self.containers.close()
        self.network.close()
