"""Inspects a user's image, and makes sandboxes from it."""

import contextlib
import functools
import tarfile
import time
from collections.abc import Generator
from itertools import islice
from pathlib import Path
from typing import Any

from docker.errors import APIError

from tlslab.backends.backend import Files, source_files
from tlslab.backends.docker.archives import owned
from tlslab.backends.docker.containers import Containers
from tlslab.backends.docker.engine import asking
from tlslab.backends.docker.lab_networks import LabNetwork
from tlslab.backends.docker.user_image import interpreter
from tlslab.backends.docker.user_image.image_sandbox import ROOT, ImageSandbox
from tlslab.backends.docker.user_image.survey import Survey, read_survey
from tlslab.backends.network import Network
from tlslab.base.data import IMAGES, PROBE
from tlslab.base.errors import LabError, UsageError
from tlslab.spec.cell import Image

_DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_PROXIES = ("http_proxy", "https_proxy", "all_proxy")
_MOST_PYTHONS_TRIED = 4


class UserImage:
    def __init__(self, containers: Containers, network: LabNetwork, wanted: Image) -> None:
        """Raise UsageError if there is no such image, or if it has no Python that starts."""
        self._containers = containers
        self._network = network
        self.name = wanted.name
        found = self._inspect()
        self.id: str = found["Id"]  # a tag may move while the lab runs
        config = found.get("Config") or {}
        self.entrypoint: list[str] = config.get("Entrypoint") or []
        self.command: list[str] = [*self.entrypoint, *(config.get("Cmd") or [])]
        """What `docker run` would run."""
        variables = {"PATH": _DEFAULT_PATH}
        variables.update(entry.split("=", 1) for entry in config.get("Env") or [] if "=" in entry)
        self.proxies = {name: url for name, url in variables.items() if name.lower() in _PROXIES and url}
        self.variables = {name: value for name, value in variables.items() if name not in self.proxies}
        program = [wanted.program] if wanted.program else []
        # A command in the shell's form is one word.
        own = " ".join(self.command).split()
        self.python, self.survey = self._find_python([*program, *own], config.get("WorkingDir"), program)
        if not (self.survey.has_program or program[0].endswith(".py")):
            raise UsageError(
                f"--image {self.name} has no program {program[0]!r}. Its PATH is {self.variables['PATH']}."
            )

    def _inspect(self) -> dict[str, Any]:
        if not self.name:  # as when a shell variable is unset
            raise UsageError("--image is empty. Give the name of an image, as `docker images` lists it.")
        with asking(f"look for {self.name}"):
            try:
                return dict(self._containers.api.inspect_image(self.name))
            except APIError as error:
                if not error.is_client_error():
                    raise
        raise UsageError(
            f"--image {self.name}: the Docker engine has no such image. The lab pulls nothing: "
            "build it, or `docker pull` it first."
        )

    def _find_python(self, words: list[str], folder: str | None, program: list[str]) -> tuple[str, Survey]:
        failures = []
        with contextlib.closing(self._pythons(words, folder or "/")) as pythons:
            for python in islice(pythons, _MOST_PYTHONS_TRIED):
                try:
                    return python, self._survey(python, program)
                except LabError as error:
                    failures.append(str(error))
        if failures:
            raise UsageError(f"--image {self.name}: {failures[0]}")
        raise UsageError(
            f"--image {self.name} has no Python on its PATH ({self.variables['PATH']}). "
            "If it has one elsewhere, name that in a command: -- /PATH/TO/python ..."
        )

    def _pythons(self, words: list[str], folder: str) -> Generator[str, None, None]:
        containers, api = self._containers, self._containers.api
        container = containers.create_of_users(self.id, ["never-started"])

        @functools.cache
        def exists(path: str) -> bool:
            with asking(f"look into {self.name}"):
                url = api._url("/containers/{0}/archive", container)
                return bool(api.head(url, params={"path": path}).ok)

        try:
            yield from interpreter.candidates(words, self.variables, folder, exists)
        finally:
            containers.remove(container)

    def _survey(self, python: str, program: list[str]) -> Survey:
        containers = self._containers
        container = containers.create_of_users(self.id, [python, "-B", f"{ROOT}/survey.py", *program])
        try:
            containers.copy_in(container, "/", [{f"{ROOT[1:]}/survey.py": IMAGES / "survey.py"}])
            next_step = "The lab needs Python's json and os."
            channel = containers.start(container, f"its Python, {python},", next_step)
            return read_survey(channel, containers.cache.scratch())
        finally:
            containers.remove(container)

    def sandbox(self, files: Files, network: Network) -> ImageSandbox:
        """Start a container, with the files below `work` laid over the image's working folder.

        Where that folder is `/`, they could replace the system's own. So they get a folder to themselves,
        unless the workload is the image's own code.
        """
        containers, survey = self._containers, self.survey
        work = survey.folder if survey.folder != "/" or survey.source in files.values() else f"{ROOT}/work"
        own: dict[str, Path | bytes] = {"agent.py": IMAGES / "agent.py", "work/.keep": b""}
        own |= source_files(PROBE, "probe")
        laid_over = {}
        for name, content in files.items():
            if name in own or not name.startswith("work/"):
                own[name] = content
            elif content != survey.source:  # that is a copy of what is there already
                laid_over[name.removeprefix("work/")] = content

        def adjust(member: tarfile.TarInfo) -> tarfile.TarInfo:
            member.mode |= survey.modes.get(member.name, 0)
            member.mtime = member.mtime or time.time()  # or an edit could pass for the source of a .pyc
            return owned(member, survey.user)

        command = [self.python, "-BS", f"{ROOT}/agent.py"]
        container = containers.create_of_users(self.id, command, self._network.for_cell(network))
        in_root = {f"{ROOT[1:]}/{name}": content for name, content in own.items()}
        containers.copy_in(container, "/", [in_root], follow_links=True, adjust=adjust)
        if laid_over:
            containers.copy_in(container, work, [laid_over], follow_links=True, adjust=adjust, parents=False)
        agent = containers.start(container, "the image's container, or the Docker engine,")
        return ImageSandbox(containers, container, agent, self.python, work, survey, self.variables)
