"""Interpreters and OpenSSL from conda-forge."""

import fnmatch
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tlslab.base.cache import remove_tree
from tlslab.base.errors import LabError, UsageError, check_for_full_disk
from tlslab.base.helpers import run_helper
from tlslab.base.python_path import module_command
from tlslab.base.text import digest, last_lines
from tlslab.environments.downloads import Downloads, conda_channel
from tlslab.environments.lock_format import CondaFile, Lock
from tlslab.spec.cell import Indexes

# terminfo also has names that differ only in case.
NEVER_READ = (
    *("man", "conda-meta", "share/man", "share/doc", "share/info", "share/terminfo", "lib/terminfo"),
    "lib/python*/test",
)
_ONLY_FOR_COMPILING = ("lib/*.a", "lib/python*/config*/*.a")
_TIME_ZONE_PATH = """
build_time_vars['TZPATH'] = __import__('sys').base_prefix + '/share/zoneinfo:/usr/share/zoneinfo'
"""


class NoBuild(LabError):
    """The releases exist, but no build of them can be installed together."""


def _ask(
    downloads: Downloads, request: dict[str, Any], variables: dict[str, str], doing: str, next_step: str
) -> Any:
    worker = module_command("tlslab.environments.conda_worker")
    done = run_helper(downloads.cancellation, worker, json.dumps(request), variables)
    reply = json.loads(done.stdout or "{}")
    if "result" in reply:
        return reply["result"]
    check_for_full_disk(reply.get("message", ""), doing)
    if reply.get("error") == "unknown":
        raise UsageError(reply["message"])
    if reply.get("error") == "impossible":
        raise NoBuild(reply["message"])
    raise LabError(f"could not {doing}: {reply.get('message') or last_lines(done.stderr, 3)}. {next_step}")


def _ask_channel(downloads: Downloads, **request: Any) -> Any:
    request |= {"channel": conda_channel(), "cache": str(downloads.cache.for_tool("repodata"))}
    next_step = "Check the network and proxy, or set TLSLAB_CONDA_MIRROR to a mirror of conda-forge."
    variables = downloads.http_for(Indexes()).settings.variables
    return _ask(downloads, request, variables, "read conda-forge's index", next_step)


def solve_interpreter(downloads: Downloads, python: str, openssl: str | None) -> tuple[CondaFile, ...]:
    entries = _ask_channel(downloads, op="interpreter", python=python, openssl=openssl)
    return tuple(CondaFile(**entry) for entry in entries)


def solve(downloads: Downloads, specs: list[str]) -> tuple[CondaFile, ...]:
    return tuple(CondaFile(**entry) for entry in _ask_channel(downloads, op="solve", specs=specs))


def solve_release(downloads: Downloads, name: str, version: str | None, title: str) -> tuple[CondaFile, ...]:
    """Solve for a package's newest release, or the newest of a series."""
    entries = _ask_channel(downloads, op="release", name=name, version=version, title=title)
    return tuple(CondaFile(**entry) for entry in entries)


def solve_beside(
    downloads: Downloads, installed: Iterable[CondaFile], specs: list[str]
) -> tuple[list[CondaFile], list[str]]:
    """Return the files for as many specs as suit what is installed, and the specs that do not."""
    versions = {file.name: file.version for file in installed}
    reply = _ask_channel(downloads, op="beside", installed=versions, specs=specs)
    return [CondaFile(**entry) for entry in reply["files"]], reply["unmet"]


def versions(downloads: Downloads, name: str) -> list[str]:
    """Return every release of "python" or "openssl", oldest first."""
    return list(_ask_channel(downloads, op="versions", name=name))


def pairs(downloads: Downloads) -> dict[str, list[str]]:
    """Map each Python, oldest first, to the newest OpenSSL of each series that it was built for."""
    return downloads.interpreters(None, lambda: dict(_ask_channel(downloads, op="pairs")))


def install(
    downloads: Downloads, files: tuple[CondaFile, ...], prefix: Path, as_if: str = "/opt/env"
) -> None:
    """Link the packages into `prefix`, written as if it had another path."""
    paths = downloads.locked(files, Indexes())
    request = {
        "op": "install",
        "files": [dict(file, path=str(path)) for file, path in zip(files, paths, strict=True)],
        "prefix": str(prefix),
        "as_if": as_if,
        "cache": str(downloads.cache.for_tool("conda-packages")),
    }
    _ask(downloads, request, {}, "unpack conda-forge's packages", "Check that the cache's disk has room.")


def remove_matching(prefix: Path, patterns: Iterable[str]) -> None:
    for pattern in patterns:
        folder, _, name = pattern.rpartition("/")
        # Listed by name, since a glob without a wildcard passes over a dangling link.
        for parent in filter(Path.is_dir, list(prefix.glob(folder)) if folder else [prefix]):
            for path in (parent / found for found in fnmatch.filter(os.listdir(parent), name)):
                if path.is_dir() and not path.is_symlink():
                    remove_tree(path)
                else:
                    path.unlink()


def interpreter(downloads: Downloads, lock: Lock) -> Path:
    """Build the lock's Python and libraries with no packages. Python finds its prefix wherever that is."""

    def make(prefix: Path) -> None:
        with downloads.progress.step("building", f"Python {lock.python}"):
            install(downloads, lock.conda, prefix)
        # Python 2's distutils reads pyconfig.h even to install pure Python.
        headers = [f"include/{p.name}" for p in prefix.glob("include/*") if not p.name.startswith("python")]
        remove_matching(prefix, (*NEVER_READ, *_ONLY_FOR_COMPILING, *headers))
        _find_time_zones_anywhere(prefix, lock.minor)

    key = digest(lock.interpreter_key, _TIME_ZONE_PATH)[:16]
    return downloads.cache.built("interpreters", key, make)


def _find_time_zones_anywhere(prefix: Path, minor: str) -> None:
    """Make `zoneinfo` look in the prefix wherever that is, and then where the system has its zones."""
    for path in prefix.glob(f"lib/python{minor}/_sysconfigdata*.py"):
        if b"'TZPATH'" in (settings := path.read_bytes()):
            path.unlink()  # it may be a hard link
            path.write_bytes(settings + _TIME_ZONE_PATH.encode())
