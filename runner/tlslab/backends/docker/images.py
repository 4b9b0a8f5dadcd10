"""Images, built layer by layer from `images/Dockerfile` and tagged by their content."""

import contextlib
import tarfile
from collections.abc import Callable, Sequence
from pathlib import Path

from docker.errors import NotFound

from tlslab.backends.backend import Files, content_hash
from tlslab.backends.docker import system
from tlslab.backends.docker.archives import write_archive
from tlslab.backends.docker.containers import Containers
from tlslab.backends.docker.engine import NEXT_STEP, asking
from tlslab.base.cache import remove_tree
from tlslab.base.data import IMAGES
from tlslab.base.errors import LabError
from tlslab.base.text import digest
from tlslab.base.threads import Once
from tlslab.environments.downloads import Downloads
from tlslab.environments.environment import Environment

REPOSITORY = "tlslab/"
PREFIX = "/opt/env"
PROBE_AT = "/opt/probe"
_HASH = 16
"""The length of the hash that ends each tag."""


class Images:
    def __init__(
        self, containers: Containers, downloads: Downloads, compiled_probe: Callable[[Environment], Path]
    ) -> None:
        self._containers = containers
        self._api = containers.api
        self._compiled_probe = compiled_probe
        self._downloads = downloads
        self._cache = downloads.cache
        self._tags: Once[str] = Once()

    def interpreter(self, bare: Environment) -> str:
        files = {PREFIX[1:]: bare.interpreter, "opt/prepare.py": IMAGES / "prepare.py"}
        name = f"python:{bare.lock.python}"
        return self._layer(name, self._system(), bare.interpreter.name, lambda: [files], "interpreter")

    def packages(self, environment: Environment) -> str:
        parent = self.interpreter(environment)
        if not environment.packages:
            return parent
        key = digest([package.name for package in environment.packages])
        groups: list[Files] = [{PREFIX[1:]: tree} for tree in environment.trees]
        return self._layer(f"packages:{environment.lock.python}", parent, key, lambda: groups)

    def probed(self, environment: Environment) -> str:
        name, probe = f"environment:{environment.lock.python}", self._compiled_probe(environment)
        return self._layer(
            name, self.packages(environment), probe.parent.name, lambda: [{PROBE_AT[1:]: probe}]
        )

    def server(self, key: str, parts: Callable[[], tuple[str, Files]]) -> str:
        """Return the server's image. `parts` gives its parent and its files, if it has to be built."""
        tag = f"{REPOSITORY}server:code-{digest(self._system(), key)[:_HASH]}"

        def ensure() -> str:
            if self._exists(tag):
                return tag
            parent, files = parts()
            return self._ensure(tag, "layer", parent, lambda: [files])

        return self._tags(tag, ensure)

    def compilers(self, folder: Path) -> str:
        """Return the compilers' image. It serves every Python, which is copied in."""
        return self._layer("compilers:gcc", self._system(), folder.name, lambda: [{"lab/compilers": folder}])

    def adding(self, name: str, parent: str, files: Files) -> str:
        return self._layer(name, parent, content_hash(files), lambda: [files])

    def with_folder(self, name: str, parent: str, at: str, folder: Path) -> str:
        """Add a folder of the cache, whose name stands for its content."""
        return self._layer(name, parent, folder.name, lambda: [{at[1:]: folder}])

    def alias(self, image: str, tag: str) -> None:
        with asking(f"tag {tag}"):
            self._api.tag(image, *tag.split(":"), force=True)
        self._record(tag)

    def _system(self) -> str:
        def tag() -> str:
            key = digest((IMAGES / "Dockerfile").read_text(), content_hash(system.own_files()))
            base = self._ensure(f"{REPOSITORY}base:{key[:_HASH]}", "base", None, list)
            return self._layer(
                "system:linux", base, system.key(), lambda: [system.locked_files(self._downloads)]
            )

        return self._tags("system", tag)

    def _layer(
        self, name: str, parent: str, key: str, files: Callable[[], Sequence[Files]], target: str = "layer"
    ) -> str:
        tag = f"{REPOSITORY}{name}-{digest(parent, key)[:_HASH]}"
        return self._tags(tag, lambda: self._ensure(tag, target, parent, files))

    def _exists(self, tag: str) -> bool:
        with asking("look for an image"), contextlib.suppress(NotFound):
            return bool(self._api.inspect_image(tag))
        return False

    def _ensure(self, tag: str, target: str, parent: str | None, files: Callable[[], Sequence[Files]]) -> str:
        if not self._exists(tag):
            with self._cache.lock(digest(tag)[:16]):
                if not self._exists(tag):
                    self._record(tag)
                    work = self._cache.scratch()
                    with self._downloads.progress.step("building", f"the image {tag[: -_HASH - 1]}"):
                        self._build(tag, target, parent, self._context(work, files()))
                    remove_tree(work)
        return tag

    def _context(self, work: Path, groups: Sequence[Files]) -> Path:
        with (work / "layer.tar").open("wb") as layer:
            write_archive(layer, *groups)
        with (work / "base.tar").open("wb") as base:
            write_archive(base, system.own_files())
        with tarfile.open(work / "context.tar", "w") as context:
            for path in (IMAGES / "Dockerfile", work / "base.tar", work / "layer.tar"):
                context.add(path, path.name)
        return work / "context.tar"

    def _build(self, tag: str, target: str, parent: str | None, context: Path) -> None:
        with self._containers.making(f"build {tag}"), context.open("rb") as file:  # it has containers too
            for event in self._api.build(
                fileobj=file,
                custom_context=True,
                tag=tag,
                target=target,
                buildargs={"PARENT": parent} if parent else {},
                platform="linux/amd64",
                network_mode="none",
                forcerm=True,
                rm=True,
                decode=True,
            ):
                if "error" in event:
                    raise LabError(f"Docker could not build {tag}: {event['error']}. {NEXT_STEP}")

    def _record(self, tag: str) -> None:
        (self._cache.folder("images") / digest(tag)[:16]).write_text(tag)

    def remove(self, from_any_cache: bool) -> int:
        """Untag the images that this cache built. The engine deletes those that nothing else uses."""
        recorded = {path.read_text() for path in self._cache.folder("images").iterdir()}
        with asking("remove the lab's images"):
            tags = [tag for image in self._api.images(f"{REPOSITORY}*") for tag in image["RepoTags"] or []]
            mine = [tag for tag in tags if tag in recorded or (from_any_cache and tag.startswith(REPOSITORY))]
            for tag in mine:
                self._api.remove_image(tag)
        return len(mine)
