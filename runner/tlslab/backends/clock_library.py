"""Compiles `images/clock.c`, the library that moves a client's clock, once for each cache."""

from pathlib import Path

from tlslab.backends.backend import Backend, content_hash
from tlslab.base.data import IMAGES
from tlslab.base.text import digest
from tlslab.environments import conda
from tlslab.environments.lock_format import read_lock
from tlslab.environments.sdists.compilers import compilers

NAME = "clock.so"
_SOURCE = {"clock.c": IMAGES / "clock.c"}
# With neither of these checks, it needs nothing that musl lacks.
_ARGUMENTS = ("-shared", "-fPIC", "-O2", "-U_FORTIFY_SOURCE", "-fno-stack-protector", "clock.c", "-ldl")


def built(backend: Backend) -> Path:
    """Return the library. The compiler is conda-forge's, so the host needs none."""

    def make(folder: Path) -> None:
        tools = compilers(backend.downloads)
        with (
            backend.downloads.progress.step("compiling", "the clock, once"),
            backend.compiling_sandbox(tools, _agents_prefix(backend), _SOURCE) as sandbox,
        ):
            programs = f"{sandbox.root}/compilers/bin"
            sandbox.variables = {"PATH": programs, "TMPDIR": sandbox.root}
            sandbox.build([f"{programs}/gcc", "-o", NAME, *_ARGUMENTS], "compile the clock")
            sandbox.fetch(NAME, folder)

    return backend.cache.built("clock", digest(content_hash(_SOURCE), _ARGUMENTS)[:16], make) / NAME


def _agents_prefix(backend: Backend) -> Path:
    """Return a Python for a container's agent. A local one runs on the lab's own."""
    if not backend.is_isolated:
        return Path()
    return conda.interpreter(backend.downloads, read_lock(IMAGES / "locks" / "server.toml"))
