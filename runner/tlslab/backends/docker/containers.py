"""Creates, starts and removes the containers, volumes and saved images of one run."""

import contextlib
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import docker

from tlslab.backends.backend import Files
from tlslab.backends.channel import Channel
from tlslab.backends.docker import engine
from tlslab.backends.docker.archives import owned, write_archive
from tlslab.backends.docker.engine import asking
from tlslab.backends.docker.stream import Stream
from tlslab.backends.network import LAB, Network
from tlslab.base.cache import Cache
from tlslab.base.threads import parallel_map

CACHE_LABEL = "tlslab.cache"
RUN_LABEL = "tlslab.run"
_PATIENCE = 30
"""Seconds for a busy engine to remove something."""
_NO_PROJECT = {"com.docker.compose.project": "", "com.docker.compose.service": ""}
"""An image that Compose built has these labels. They would make a container part of the user's stack."""
_LAST_OUTPUT = {"type": "json-file", "config": {"max-size": "1m", "max-file": "2"}}


@dataclass(frozen=True)
class Attachment:
    """The network that a container is on."""

    network: str | None = None
    aliases: Sequence[str] = ()
    host_config: Mapping[str, Any] = field(default_factory=dict)
    """More arguments for `create_host_config`."""
    address: str | None = None
    second_network: str | None = None
    network_of: str | None = None
    """A running container whose network it shares, in place of `network`."""
    on_removal: Callable[[], object] = lambda: None
    settings: Network = LAB
    """What the cell asked of its network."""


NO_NETWORK = Attachment()


class Containers:
    def __init__(self, api: docker.APIClient, cache: Cache) -> None:
        self.api = api
        self.cache = cache
        self.labels = {CACHE_LABEL: cache.id, RUN_LABEL: cache.run_id}
        """What carries these is removed when the run ends, or by the next run if it was killed."""
        self._streams: dict[str, Stream] = {}
        self._attachments: dict[str, Attachment] = {}
        self._removed_with: dict[str, str] = {}
        self._creating = 0
        self._settled = threading.Condition()
        self._sweep(own=False)

    @contextlib.contextmanager
    def making(self, what: str) -> Iterator[None]:
        """Wrap a call that creates something. `close` waits for these, or it would miss what they make."""
        with self._settled:
            self.cache.cancellation.check()
            self._creating += 1
        try:
            with asking(what):
                yield
        finally:
            with self._settled:
                self._creating -= 1
                self._settled.notify_all()

    def create(
        self, image: str, command: Sequence[str], attachment: Attachment = NO_NETWORK, **options: Any
    ) -> str:
        """Create a container of one of the lab's images."""
        host = {"init": True, "cap_drop": ["ALL"]}
        return self._create(image, attachment, host, command=list(command), platform="linux/amd64", **options)

    def create_of_users(
        self, image: str, command: Sequence[str], attachment: Attachment = NO_NETWORK, **options: Any
    ) -> str:
        """Create a container of a user's image, in which the command replaces the entry point.

        It keeps Docker's usual rights, since a service may start as root and then become another user.
        """
        options |= {"entrypoint": list(command), "healthcheck": {"test": ["NONE"]}}
        options["labels"] = self.labels | _NO_PROJECT
        return self._create(image, attachment, {"cap_drop": ["NET_RAW"]}, **options)

    def create_dependency(
        self, image: str, command: Sequence[str], attachment: Attachment, **options: Any
    ) -> str:
        """Create a container of a user's image that has no agent. Its status and last output outlast it."""
        host = {**attachment.host_config, "auto_remove": False, "log_config": _LAST_OUTPUT}
        return self.create_of_users(image, command, replace(attachment, host_config=host), **options)

    def _create(self, image: str, attachment: Attachment, rights: Mapping[str, Any], **options: Any) -> str:
        network = attachment.network
        host = self.api.create_host_config(
            network_mode=network
            or (f"container:{attachment.network_of}" if attachment.network_of else "none"),
            security_opt=["no-new-privileges"],
            **rights,
            **{"auto_remove": True, "log_config": {"type": "none"}, **attachment.host_config},
        )
        where = {"aliases": list(attachment.aliases), "ipv4_address": attachment.address}
        endpoint = {network: self.api.create_endpoint_config(**where)} if network else None
        with self.making("create a container"):
            # Attached with its input open, a container ends by itself when the runner dies.
            created = self.api.create_container(
                image,
                host_config=host,
                networking_config=endpoint and self.api.create_networking_config(endpoint),
                use_config_proxy=False,
                **{"stdin_open": True, "labels": self.labels, **options},
            )
            if attachment.second_network:
                self.api.connect_container_to_network(created["Id"], attachment.second_network)
        self._attachments[created["Id"]] = attachment
        return str(created["Id"])

    def create_volume(self) -> str:
        with self.making("create a volume"):
            return str(self.api.create_volume(labels=self.labels)["Name"])

    def copy_in(self, container: str, at: str, groups: Sequence[Files], **options: Any) -> None:
        """Copy files into a folder of the container. The options are those of `write_archive`."""
        with asking("copy files in"), tempfile.TemporaryFile(dir=self.cache.scratch()) as archive:
            write_archive(archive, *groups, **options)
            archive.seek(0)
            self.api.put_archive(container, at, archive)

    def write_as_root(self, container: str, contents: Mapping[str, bytes]) -> None:
        """Have the engine write files, by their paths, since the image's user may not be allowed to."""
        files = {path[1:]: content for path, content in contents.items()}
        self.copy_in(container, "/", [files], adjust=partial(owned, user=(0, 0)), parents=False)

    def commit(self, container: str) -> str:
        """Return an image of a container's files. It has the container's labels, and so ends with the run."""
        with self.making("save a container"):
            return str(self.api.commit(container)["Id"])

    def start_unattached(self, container: str) -> None:
        with self.making("start a container"):
            self.api.start(container)

    def start(self, container: str, name: str, next_step: str = engine.NEXT_STEP) -> Channel:
        """Start the container. `name` is what an error calls it."""
        with self.making("start a container"):
            streams = {"stdin": 1, "stdout": 1, "stderr": 1, "stream": 1}
            stream = self._streams[container] = Stream(self.api.attach_socket(container, streams))
            self.api.start(container)
        chunks = (chunk for _, chunk in stream.frames())
        return Channel(name, chunks, stream.send, next_step, self.cache.cancellation)

    def attachment_of(self, container: str) -> Attachment:
        return self._attachments.get(container, NO_NETWORK)

    def remove_with(self, container: str, other: str) -> None:
        """Have another container removed when this one is."""
        self._removed_with[container] = other

    def remove(self, container: str) -> None:
        if other := self._removed_with.pop(container, None):
            self.remove(other)
        with contextlib.suppress(*engine.ERRORS):  # it may be removing itself, or the engine be gone
            self.api.remove_container(container, v=True, force=True)
        if stream := self._streams.pop(container, None):
            stream.close()
        self._attachments.pop(container, NO_NETWORK).on_removal()

    def _sweep(self, own: bool) -> None:
        """Remove all that this run has on the engine, or else what dead runs of this cache left."""

        def is_over(labels: dict[str, str]) -> bool:
            run_id = labels[RUN_LABEL]
            return run_id == self.cache.run_id if own else not self.cache.is_running(run_id)

        def remove(container: str) -> None:
            self.remove(container)
            with contextlib.suppress(*engine.ERRORS):
                self.api.wait(container, timeout=_PATIENCE, condition="removed")

        filters: Any = {"label": f"{CACHE_LABEL}={self.cache.id}"}
        with contextlib.suppress(*engine.ERRORS):
            containers = self.api.containers(all=True, filters=filters)
            parallel_map(remove, [each["Id"] for each in containers if is_over(each["Labels"])], 8)
            networks = [each["Id"] for each in self.api.networks(filters=filters) if is_over(each["Labels"])]
            parallel_map(self.api.remove_network, networks, 8)
        with contextlib.suppress(*engine.ERRORS):
            volumes = self.api.volumes(filters=filters)["Volumes"] or ()
            parallel_map(
                self.api.remove_volume, [one["Name"] for one in volumes if is_over(one["Labels"])], 8
            )
        with contextlib.suppress(*engine.ERRORS):
            images = [each["Id"] for each in self.api.images(filters=filters) if is_over(each["Labels"])]
            parallel_map(partial(self.api.remove_image, noprune=True), images, 8)

    def close(self) -> None:
        with self._settled:
            self._settled.wait_for(lambda: not self._creating, 30)
        self.api.timeout = _PATIENCE
        self._sweep(own=True)
