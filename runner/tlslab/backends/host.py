"""Lists what a host's Python has installed, and builds a stage's program with the host's tools."""

import json
import os
import shutil
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from packaging.utils import canonicalize_name

from tlslab.backends.backend import Files, content_hash
from tlslab.backends.local.local_backend import LocalBackend
from tlslab.base.cancellation import Cancellation
from tlslab.base.data import IMAGES
from tlslab.base.helpers import run_helper
from tlslab.base.text import digest, last_lines
from tlslab.spec.cell import Host, Program


class Missing(Exception):
    """The host lacks something, so the cell is skipped. The message says what."""


@dataclass(frozen=True)
class Inventory:
    python: str
    openssl: str | None
    packages: dict[str, str]
    local_packages: tuple[str, ...]
    """Installed from a folder or a URL, so that no index has them."""
    site_packages: str | None
    """A folder whose .pth files it reads even under -I."""


def inventory(host: Host, cancellation: Cancellation) -> Inventory:
    executable = shutil.which(host.python or "")
    if not executable:
        raise Missing(f"{host.python} is not on the PATH")
    done = run_helper(cancellation, [executable, "-B", str(IMAGES / "survey.py"), "--interpreter"])
    try:
        about = json.loads(last_lines(done.stdout, 1))
    except ValueError:
        said = done.stderr.strip().partition("\n")[0] or "it does not answer as Python does"
        raise Missing(f"{host.python} does not start: {said}") from None
    if lacking := " ".join(name for name in host.modules if name not in about["modules"]):
        raise Missing(
            f"{host.python} ({about['python']}) lacks {lacking}. "
            f"To add it: {host.python} -m pip install {lacking}"
        )
    found: dict[str, metadata.Distribution] = {}
    for distribution in metadata.distributions(path=about["path"]):
        if name := distribution.metadata["Name"]:
            found.setdefault(canonicalize_name(name), distribution)
    return Inventory(
        about["python"],
        about["openssl"],
        {found[key].name: found[key].version for key in sorted(found)},
        tuple(key for key in found if found[key].read_text("direct_url.json")),
        about["site"],
    )


def built_program(backend: LocalBackend, program: Program, files: Files) -> Path:
    """Return the folder `work` as the program's build command leaves it."""
    tools = []
    for name, advice in program.needs:
        if not (path := shutil.which(name)):
            raise Missing(f"{name} is not on the PATH. To install it: {advice}")
        tools.append((path, os.stat(path).st_mtime))

    def make(folder: Path) -> None:
        with backend.sandbox(None, {"work/.keep": b"", **files}) as sandbox:
            if program.build:
                sandbox.variables["XDG_CACHE_HOME"] = f"{sandbox.root}/cache"
                with backend.downloads.progress.step("building", "the stage's program"):
                    sandbox.build(program.build, "build the stage's program", "work")
            sandbox.fetch("work", folder)

    key = digest(content_hash(files), program.build, tools)[:16]
    return backend.cache.built("programs", key, make) / "work"
