"""The containers of a stack for one run, in a network and with volumes of their own."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tlslab.backends.docker.containers import Attachment
from tlslab.backends.docker.engine import asking
from tlslab.backends.docker.user_image.compose.stack_images import StackImages
from tlslab.backends.docker.user_image.compose.start_up import StartUp
from tlslab.backends.docker.user_image.compose.volumes import Volumes
from tlslab.backends.docker.user_image.definition import Definition
from tlslab.backends.network import Entrance, Network
from tlslab.base.threads import parallel_map
from tlslab.spec.compose.stack import COMPLETED

_AT_ONCE = 8
_STOP_SECONDS = 10
_MOST_RESTARTS = 6


class StackRun:
    def __init__(
        self, images: StackImages, network: Network, agent: Sequence[str], saved: Path | None
    ) -> None:
        """Create the containers, and start none. The subject's will run the command `agent`."""
        self._images, self._containers = images, images.containers
        self._python = agent[0]
        self._saved_images: dict[str, str] = json.loads((saved / "images").read_text()) if saved else {}
        self._is_restored = bool(saved)
        self._volumes = Volumes(self._containers, images.volumes, images.subject.id, bool(saved))
        self._network = images.network.for_stack(network, len(images.definitions))
        own = dict(zip(images.definitions, self._network.addresses, strict=False))
        self._addresses = {
            name: own[each.service.shares_network_of or name] for name, each in images.definitions.items()
        }
        self._ids: dict[str, str] = {}
        self._start_up: StartUp | None = None
        try:
            # In Compose's order, since a new volume gets the files of the first image that has it.
            for each in sorted(
                images.definitions.values(), key=lambda one: bool(one.service.shares_network_of)
            ):
                self._create(each, agent)
            if saved and (saved / "volumes").exists():  # last, since a mounted file in one may have changed
                self._volumes.fill(saved / "volumes")
        except BaseException:
            self.close()
            raise
        self.subject = self._ids[images.subject.service.name]
        self.saved_folders = self._volumes.targets(images.subject.service)
        """Those of the subject's that `save` saves."""

    def _create(self, definition: Definition, agent: Sequence[str]) -> None:
        service, containers = definition.service, self._containers
        options = definition.options | {"hostname": None if service.shares_network_of else service.hostname}
        if definition is self._images.subject:
            attachment = self._attachment(definition, self._network.for_subject)
            container = containers.create_of_users(definition.id, agent, attachment, **options)
        elif self._is_restored and service.name not in self._saved_images:
            return
        else:
            restarts = (
                {"Name": "on-failure", "MaximumRetryCount": _MOST_RESTARTS} if service.restarts else None
            )
            attachment = self._attachment(
                definition, self._network.for_others, restart_policy=restarts, init=service.has_init
            )
            image = self._saved_images.get(service.name, definition.id)
            options |= {"stdin_open": service.keeps_input_open, "stop_signal": service.stop_signal}
            container = self._create_dependency(definition, image, attachment, options)
        self._ids[service.name] = container
        if service.name not in self._saved_images:
            self._volumes.put_files(service, container)

    def _create_dependency(
        self, definition: Definition, image: str, attachment: Attachment, options: dict[str, Any]
    ) -> str:
        """Create one. Where the engine would drop its look-ups, another container holds its network."""
        containers = self._containers
        if not self._network.holder or definition.service.shares_network_of:
            return containers.create_dependency(image, definition.command, attachment, **options)
        network = self._addressed(definition, self._network.for_others, {})
        holder = self._network.holder(network, options.pop("hostname"))
        rest = {key: value for key, value in attachment.host_config.items() if key not in network.host_config}
        shared = Attachment(host_config=rest, network_of=holder)
        container = containers.create_dependency(image, definition.command, shared, **options)
        containers.remove_with(container, holder)
        return container

    def _attachment(self, definition: Definition, base: Attachment, **more: Any) -> Attachment:
        service = definition.service
        host = self._volumes.host_config(service) | more
        host |= {"group_add": list(service.groups), "shm_size": service.shared_memory}
        if service.shares_network_of:
            return Attachment(host_config=host, network_of=self._ids[service.shares_network_of])
        return self._addressed(definition, base, host)

    def _addressed(self, definition: Definition, base: Attachment, host: dict[str, Any]) -> Attachment:
        """Return the attachment of a service with an address of its own."""
        service = definition.service
        # The engine's resolver knows only those that are running, and the lab's would answer for the rest.
        everyone = self._images.definitions.values()
        hosts = {name: self._addresses[each.service.name] for each in everyone for name in each.service.names}
        hosts |= dict.fromkeys(service.loopback_names, "127.0.0.1") | base.host_config.get("extra_hosts", {})
        host |= {**base.host_config, "extra_hosts": hosts}
        return replace(base, aliases=service.names, address=self._addresses[service.name], host_config=host)

    def entrances(self) -> list[Entrance]:
        """Bring the server into the network. Return how each dependency with an address reaches it."""
        self._network.join()
        peers = set(self._addresses.values()) - {self._addresses[self._images.subject.service.name]}
        return [Entrance(self._network.server_address, peer=peer) for peer in sorted(peers)]

    def is_at(self, host: str, port: int) -> bool:
        """Say whether the subject's connection to this address stays in the stack."""
        everyone, subject = self._images.definitions.values(), self._images.subject.service
        if host in ("localhost", "::1", *subject.loopback_names) or host.startswith("127."):
            beside = (each for each in everyone if each.service.shares_network_of == subject.name)
            return any(port in (*each.service.ports, *each.exposed) for each in beside)
        return host in self._addresses.values() or any(host in each.service.names for each in everyone)

    def start(self, authority: str) -> None:
        """Start the dependencies, which are to trust that CA, and wait as the subject would."""
        images = self._images

        def trust(name: str) -> None:
            if name in self._ids and (files := images.trusting[name](authority)):
                self._containers.write_as_root(self._ids[name], files)

        parallel_map(trust, images.trusting, _AT_ONCE)
        self._start_up = StartUp(images, self._ids, self._addresses, self._python)
        self._start_up.run()

    def warn_of_failures(self) -> None:
        if self._start_up:
            self._start_up.warn_of_failures()

    def save(self, into: Path) -> None:
        """Stop the dependencies, and keep their files and every volume. Those that completed stay done."""
        api, everyone = self._containers.api, self._images.definitions.values()
        self.warn_of_failures()
        self._start_up = None
        done = {need.name for each in everyone for need in each.service.needs if need.condition == COMPLETED}

        def keep(name: str) -> str | None:
            with asking(f"stop {name}"):
                state = api.inspect_container(self._ids[name])["State"]
                if not state["Running"] and (name in done or not state["ExitCode"]):
                    return None
                api.stop(self._ids[name], _STOP_SECONDS)
            return self._containers.commit(self._ids[name])

        names = [each.service.name for each in self._images.dependencies]
        images = dict(zip(names, parallel_map(keep, names, _AT_ONCE), strict=True))
        into.mkdir()
        (into / "images").write_text(json.dumps({name: image for name, image in images.items() if image}))
        self._volumes.save(into / "volumes")

    def close(self) -> None:
        parallel_map(self._containers.remove, self._ids.values(), _AT_ONCE)
        self._network.release()
        self._volumes.close()
