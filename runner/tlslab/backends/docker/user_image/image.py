"""Inspects a user's image, and makes sandboxes from it."""

import contextlib
import posixpath
import re
import tarfile
import time
from collections.abc import Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from tlslab.backends.backend import Files, source_files
from tlslab.backends.docker.archives import owned
from tlslab.backends.docker.containers import Containers
from tlslab.backends.docker.lab_networks import LabNetwork
from tlslab.backends.docker.user_image import interpreter
from tlslab.backends.docker.user_image.compose.stack_images import StackImages
from tlslab.backends.docker.user_image.compose.stack_run import StackRun
from tlslab.backends.docker.user_image.definition import Definition, find_image
from tlslab.backends.docker.user_image.image_sandbox import ImageSandbox
from tlslab.backends.docker.user_image.survey import ROOT, Create, Survey, looking_into, surveyed
from tlslab.backends.network import Network
from tlslab.base.data import IMAGES, PROBE
from tlslab.base.errors import LabError, UsageError
from tlslab.base.progress import Progress
from tlslab.spec.cell import Image
from tlslab.spec.compose.stack import Service

_MOST_PYTHONS_TRIED = 4


class UserImage:
    def __init__(
        self, containers: Containers, network: LabNetwork, wanted: Image, progress: Progress
    ) -> None:
        """Raise UsageError if there is no such image, or if it has no Python that starts."""
        self._containers = containers
        self._network = network
        self._wanted = wanted
        self._stack = stack = (
            StackImages(containers, network, wanted.stack, progress) if wanted.stack else None
        )
        self.definition = definition = stack.subject if stack else self._alone(wanted.name)
        self._called = f"--compose: the image {definition.name}" if stack else f"--image {definition.name}"
        if stack:
            with contextlib.closing(stack.fresh_volumes()) as volumes:
                self.python, self.survey = self._find_python(partial(stack.create_alone, definition, volumes))
                stack.find_stores(volumes)
        else:
            self.python, self.survey = self._find_python(partial(containers.create_of_users, definition.id))
        if wanted.program and not (self.survey.has_program or wanted.program.endswith(".py")):
            path = definition.variables["PATH"]
            raise UsageError(f"{self._called} has no program {wanted.program!r}. Its PATH is {path}.")

    def _alone(self, name: str) -> Definition:
        if not name:  # as when a shell variable is unset
            raise UsageError("--image is empty. Give the name of an image, as `docker images` lists it.")
        if found := find_image(self._containers.api, Service(name, (name,))):
            return found
        raise UsageError(
            f"--image {name}: the Docker engine has no such image. The lab pulls nothing: "
            "build it, or `docker pull` it first."
        )

    def _find_python(self, create: Create) -> tuple[str, Survey]:
        definition, failures = self.definition, []
        # A command in the shell's form is one word.
        words = " ".join([self._wanted.program or "", *definition.command]).split()
        with looking_into(self._containers, create) as (_, exists):
            pythons = interpreter.candidates(
                words, definition.variables, definition.service.folder or "/", exists
            )
            for python in islice(pythons, _MOST_PYTHONS_TRIED):
                try:
                    return python, surveyed(self._containers, create, python, self._survey_plan())
                except LabError as error:
                    failures.append(str(error))
        if failures:
            raise UsageError(f"{self._called}: {failures[0]}")
        raise UsageError(
            f"{self._called} has no Python on its PATH ({definition.variables['PATH']}). "
            "If it has one elsewhere, name that in a command: -- /PATH/TO/python ..."
        )

    def _survey_plan(self) -> dict[str, Any]:
        wanted, service = self._wanted, self.definition.service
        plan: dict[str, Any] = {"program": wanted.program}
        if self._stack:
            plan |= {"entrypoint": service.entrypoint, "command": service.command}
        if self._stack and not wanted.brings_files:
            plan["mounted"] = [mount.target for mount in service.mounts if mount.kind in ("folder", "file")]
            plan["named"] = re.findall(r"(?<![\w./])(?:\.\.)?/[\w./-]+", " ".join(self.definition.command))
        return plan

    def sandbox(self, files: Files, network: Network, saved: Path | None = None) -> ImageSandbox:
        """Start a container, with the files below `work` laid over the image's working folder.

        Where that folder is `/`, they could replace the system's own. So they get a folder to themselves,
        unless the workload is the image's own code. A stack starts from what was `saved`, if anything was.
        """
        containers, survey = self._containers, self.survey
        is_apart = survey.folder == "/" and survey.source not in files.values()
        work, cwd = (f"{ROOT}/work", f"{ROOT}/work") if is_apart else (survey.folder, survey.cwd)
        command = [self.python, "-BS", f"{ROOT}/agent.py"]
        stack = StackRun(self._stack, network, command, saved) if self._stack else None
        container = stack.subject if stack else self._create_alone(command, network)
        try:
            self._lay_out(container, files, work, cwd)
            agent = containers.start(container, "the image's container, or the Docker engine,")
        except BaseException:
            stack.close() if stack else containers.remove(container)
            raise
        sandbox = ImageSandbox(containers, container, agent, self.python, survey, self.definition, stack)
        sandbox.work, sandbox.cwd = work, cwd
        return sandbox

    def _create_alone(self, command: Sequence[str], network: Network) -> str:
        return self._containers.create_of_users(self.definition.id, command, self._network.for_cell(network))

    def _lay_out(self, container: str, files: Files, work: str, cwd: str) -> None:
        survey = self.survey
        own: dict[str, Path | bytes] = {"agent.py": IMAGES / "agent.py", "work/.keep": b""}
        own |= source_files(PROBE, "probe")
        laid_over: dict[str, dict[str, Path | bytes]] = {}
        for path, content in files.items():
            if path in own or not path.startswith("work/"):
                own[path] = content
                continue
            # An edit is named from the source's folder, and a file of the user's from the working folder.
            name, folder = path.removeprefix("work/"), work if isinstance(content, bytes) else cwd
            is_there = content in (
                survey.source,
                self.definition.service.users_file(posixpath.join(folder, name)),
            )
            if not is_there:
                laid_over.setdefault(folder, {})[name] = content

        def adjust(member: tarfile.TarInfo) -> tarfile.TarInfo:
            member.mode |= survey.modes.get(member.name, 0)
            member.mtime = member.mtime or time.time()  # or an edit could pass for the source of a .pyc
            return owned(member, survey.user)

        copy_in = partial(self._containers.copy_in, container, follow_links=True, adjust=adjust)
        copy_in("/", [{f"{ROOT[1:]}/{name}": content for name, content in own.items()}])
        for folder in sorted(laid_over, reverse=True):  # the edits come last
            copy_in(folder, [laid_over[folder]], parents=False)
