"""The images of a stack, with all that the runs of one command share."""

import contextlib
import io
import shlex
import tarfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from docker.errors import NotFound

from tlslab.backends.docker.containers import Attachment, Containers
from tlslab.backends.docker.engine import asking
from tlslab.backends.docker.lab_networks import LabNetwork
from tlslab.backends.docker.user_image.compose.volumes import Volumes, plan_volumes
from tlslab.backends.docker.user_image.definition import Definition, find_image
from tlslab.backends.docker.user_image.survey import Survey, looking_into, surveyed
from tlslab.base.errors import LabError, UsageError
from tlslab.base.progress import Progress
from tlslab.base.threads import parallel_map
from tlslab.spec.compose.copies import copies_of
from tlslab.spec.compose.stack import HEALTHY, Service, Stack

_SYSTEM_STORES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem")

Trusting = Callable[[str], dict[str, bytes]]
"""Takes a CA, and gives the files that make a container trust it."""


class StackImages:
    def __init__(self, containers: Containers, network: LabNetwork, stack: Stack, progress: Progress) -> None:
        """Raise UsageError if an image is missing, or if a service could never be ready."""
        self.containers, self.network, self.progress = containers, network, progress
        stack, self.definitions = _with_images(containers, stack)
        """By the service's name. Each comes after those that it needs."""
        self.required = stack.required_by(stack.subject.name)
        self.subject = self.definitions[stack.subject.name]
        self.dependencies = [each for each in self.definitions.values() if each is not self.subject]
        _check(self.definitions, self.subject)
        copies = copies_of(stack)
        for remark in (*stack.remarks, *copies.remarks):
            progress.say_once(remark)
        if stack.dependencies:
            progress.say_once(
                f"each run starts its own {', '.join(each.name for each in stack.dependencies)}"
            )
        services = [each.service for each in self.definitions.values()]
        self.volumes = plan_volumes(services, copies.folders, stack.is_saved, containers.cache.scratch())
        self.trusting: dict[str, Trusting] = {}
        self.were_healthy: set[str] = set()
        self.were_ready: set[str] = set()
        self.never_ready: set[str] = set()
        """What the runs so far have shown of the services, which tells the next how long to wait."""
        self.warned_of: set[str] = set()
        network.obstacle_to_sealing()  # with the network comes the janitor, which must precede any volume

    def fresh_volumes(self) -> Volumes:
        return Volumes(self.containers, self.volumes, self.subject.id)

    def create_alone(self, definition: Definition, volumes: Volumes, command: Sequence[str]) -> str:
        """Create a container that has a service's mounts, and no network."""
        host = volumes.host_config(definition.service) | {"group_add": list(definition.service.groups)}
        attachment = Attachment(host_config=host)
        container = self.containers.create_of_users(definition.id, command, attachment, **definition.options)
        volumes.put_files(definition.service, container)
        return container

    def find_stores(self, volumes: Volumes) -> None:
        """Learn where each dependency keeps the CAs that it trusts, since its own calls reach the lab too."""

        def find(definition: Definition) -> None:
            self.trusting[definition.service.name] = self._trusting(definition, volumes)

        parallel_map(find, self.dependencies, 4)

    def _trusting(self, definition: Definition, volumes: Volumes) -> Trusting:
        create = partial(self.create_alone, definition, volumes)
        with looking_into(self.containers, create) as (container, exists):
            folders = definition.variables["PATH"].split(":")
            pythons = (f"{folder}/{name}" for folder in folders for name in ("python3", "python"))
            if python := next(filter(exists, pythons), None):
                with contextlib.suppress(LabError):
                    survey = surveyed(self.containers, create, python, {"without_source": True})
                    return partial(Survey.trusting, survey)
            stores = {path: content for path in _SYSTEM_STORES if (content := self._file(container, path))}
        return lambda authority: {path: old + b"\n" + authority.encode() for path, old in stores.items()}

    def _file(self, container: str, path: str) -> bytes:
        with asking("look into an image"), contextlib.suppress(NotFound):
            chunks, _ = self.containers.api.get_archive(container, path)
            with tarfile.open(fileobj=io.BytesIO(b"".join(chunks))) as archive:
                if (member := archive.next()) and member.isfile() and (file := archive.extractfile(member)):
                    return file.read()
        return b""


def _with_images(containers: Containers, stack: Stack) -> tuple[Stack, dict[str, Definition]]:
    """Return the stack, less what is optional and has no image, and the definition of each service."""
    found = {each.name: found for each in stack.services if (found := find_image(containers.api, each))}
    if not (missing := [each for each in stack.services if each.name not in found]):
        return stack, found
    names = {each.name for each in missing}
    if names & {stack.subject.name, *stack.required_by(stack.subject.name)}:
        raise UsageError(f"--compose: {missing_images(stack, missing)}")
    warning = f"warning: the run goes on without what is not required: {missing_images(stack, missing)}"
    return _with_images(containers, replace(stack.without(names), remarks=(*stack.remarks, warning)))


def missing_images(stack: Stack, missing: Sequence[Service]) -> str:
    """Say which images the engine lacks, with the commands that build or pull them."""
    names = ", ".join(f"{each.images[0]} (of {each.name})" for each in missing)
    built = [each.name for each in missing if each.context]
    # Another service may build the image that this one only names.
    builders = {each.images[0] for each in missing if each.context}
    pulled = dict.fromkeys(each.images[0] for each in missing if each.images[0] not in builders)
    commands = [[*stack.compose, "build", *built]] if built else []
    commands += [["docker", "pull", name] for name in pulled]
    steps = "".join(f"\n  {shlex.join(command)}" for command in commands)
    return f"the Docker engine has no image {names}. The lab builds and pulls none. Run:{steps}"


def _check(definitions: dict[str, Definition], subject: Definition) -> None:
    for name, definition in definitions.items():
        if not (definition.command or definition is subject):
            raise UsageError(f"--compose: {name} has no command, and neither has its image.")
        for need in definition.service.needs:
            if (
                need.condition == HEALTHY
                and need.is_required
                and not definitions[need.name].service.health.test
            ):
                raise UsageError(
                    f"--compose: {name} waits until {need.name} is healthy, but {need.name} has no health "
                    "check. Give it a `healthcheck`, or use the condition service_started."
                )
