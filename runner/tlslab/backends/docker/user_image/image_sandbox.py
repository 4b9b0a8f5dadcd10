"""A sandbox that is a container of a user's image."""

import functools
from pathlib import PurePosixPath

from tlslab.backends import probe_entry
from tlslab.backends.channel import Channel
from tlslab.backends.docker.archives import owned
from tlslab.backends.docker.containers import Containers
from tlslab.backends.docker.sandbox import DockerSandbox
from tlslab.backends.docker.user_image.survey import Survey

ROOT = "/.tlslab"


class ImageSandbox(DockerSandbox):
    root, probe = ROOT, f"{ROOT}/probe"

    def __init__(
        self,
        containers: Containers,
        container: str,
        agent: Channel,
        python: str,
        work: str,
        survey: Survey,
        variables: dict[str, str],
    ) -> None:
        super().__init__(containers, container, agent)
        self.python, self.work, self._survey = python, work, survey
        self.prefix = str(PurePosixPath(python).parent.parent)
        self.variables = {"HOME": survey.home} | variables

    def trust_in_place(self, authority: str) -> None:
        """Add a CA to every store, so that no variable has to point elsewhere."""
        from OpenSSL import crypto

        survey, pem = self._survey, authority.encode()
        name_hash = crypto.load_certificate(crypto.FILETYPE_PEM, pem).subject_name_hash()
        stores = {path: content + b"\n" + pem for path, content in survey.stores.items()}
        stores |= {f"{folder}/{name_hash:08x}.0": pem for folder in survey.store_folders}
        stores |= {survey.missing_store: pem} if survey.missing_store else {}
        self._write_as_root(stores)

    def add_probe_entry(self) -> None:
        if folder := self._survey.site_packages:
            entry = probe_entry.content(self.probe, self.root)
            self._write_as_root({f"{folder}/{probe_entry.NAME}": entry.encode()})

    def _write_as_root(self, contents: dict[str, bytes]) -> None:
        """Have the engine write files, since the image's user may not be allowed to."""
        files = {path[1:]: content for path, content in contents.items()}
        as_roots = functools.partial(owned, user=(0, 0))
        self._containers.copy_in(self.container, "/", [files], adjust=as_roots, parents=False)
