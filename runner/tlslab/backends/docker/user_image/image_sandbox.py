"""A sandbox that is a container of a user's image."""

from pathlib import PurePosixPath

from tlslab.backends import probe_entry
from tlslab.backends.channel import Channel
from tlslab.backends.docker.containers import Containers
from tlslab.backends.docker.sandbox import DockerSandbox
from tlslab.backends.docker.user_image.compose.stack_run import StackRun
from tlslab.backends.docker.user_image.definition import Definition
from tlslab.backends.docker.user_image.survey import ROOT, Survey


class ImageSandbox(DockerSandbox):
    root, probe = ROOT, f"{ROOT}/probe"

    def __init__(
        self,
        containers: Containers,
        container: str,
        agent: Channel,
        python: str,
        survey: Survey,
        definition: Definition,
        stack: StackRun | None,
    ) -> None:
        super().__init__(containers, container, agent)
        self.python, self._survey, self.stack = python, survey, stack
        self.prefix = str(PurePosixPath(python).parent.parent)
        self.variables = {"HOME": survey.home} | definition.variables
        if survey.entrypoint_wraps:
            self.entrypoint = definition.entrypoint
        if stack:
            self.saved_folders = stack.saved_folders

    def folders_to_list(self, home: str) -> list[str]:
        return [*super().folders_to_list(home), *self.saved_folders]

    def trust_in_place(self, authority: str) -> None:
        self._containers.write_as_root(self.container, self._survey.trusting(authority))

    def add_probe_entry(self) -> None:
        if folder := self._survey.site_packages:
            entry = probe_entry.content(self.probe, self.root)
            self._containers.write_as_root(self.container, {f"{folder}/{probe_entry.NAME}": entry.encode()})

    def close(self) -> None:
        if self.stack:
            self.stack.close()
        else:
            super().close()
