"""Gives a cell the user's script with its files, or else the lab's own fetch."""

import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from tlslab.base.data import SCRIPTS
from tlslab.base.errors import UsageError
from tlslab.base.files import read_input
from tlslab.spec.cell import Cell
from tlslab.spec.expand import Choices

MAX_FILES = 20_000
MAX_BYTES = 256 * 1024 * 1024
DEFAULT_COUNT = 10
DEFAULT_DELAY = 1.0

ANY_CLIENT = SCRIPTS / "any_client.py"
_NOT_THE_SCRIPTS = (".git", ".hg", ".venv", "venv", ".tox", "__pycache__", "node_modules")


def with_script(cell: Cell, script: Path, extras: Sequence[Path], choices: Choices) -> Cell:
    """Give the cell a script. A --count declares how many requests the script should have in flight."""
    read_input(script)
    script = Path(os.path.abspath(script))
    files = dict(entry for path in extras for entry in _entries(Path(os.path.abspath(path)), script))
    _check_size(files.values())
    return cell.but(
        workload=cell.workload.but(script=script, files=tuple(files.items())),
        load=cell.load.but(count=choices.count, overlap=choices.count is not None, delay=choices.delay),
    )


def with_lab_fetch(cell: Cell, packages: Collection[str], choices: Choices) -> Cell:
    """Give the cell the lab's concurrent fetch, through the client and the scheduler that are installed."""
    have = set(map(canonicalize_name, packages))
    client = next((name for name in ("requests", "httpx", "urllib3") if name in have), "urllib")
    how = next((name for name in ("grequests", "gevent", "eventlet") if name in have), "threads")
    if how == "threads" and client != "requests":
        client, how = next(
            ((name, "asyncio") for name in ("httpx", "aiohttp") if name in have), (client, how)
        )
    delay = DEFAULT_DELAY if choices.delay is None else choices.delay
    note = f"the lab's own fetch, with {how}" + ("" if how == "grequests" else f" and {client}")
    return cell.but(
        workload=cell.workload.but(script=ANY_CLIENT, args=(how, client)),
        load=cell.load.but(count=choices.count or DEFAULT_COUNT, overlap=True, delay=delay),
        remarks=cell.remarks.but(note=note),
    )


def _entries(path: Path, script: Path) -> Iterator[tuple[str, Path]]:
    """Below the script's folder a path keeps its place. Any other goes beside the script."""
    if not path.exists():
        raise UsageError(f"--with {path}: no such file or folder")
    if path == script.parent:
        for child in sorted(path.iterdir()):
            if child != script and child.name not in _NOT_THE_SCRIPTS and (child.is_dir() or child.is_file()):
                yield child.name, child
    elif path != script:
        yield str(path.relative_to(script.parent)) if path.is_relative_to(script.parent) else path.name, path


def _walk(path: Path) -> Iterator[Path]:
    yield path
    for parent, folders, names in os.walk(path, followlinks=True):
        yield from (Path(parent, name) for name in folders + names)


def _check_size(roots: Collection[Path]) -> None:
    size = 0
    for number, path in enumerate(path for root in roots for path in _walk(root)):
        if not (path.is_file() or path.is_dir()) or not os.access(path, os.R_OK):
            raise UsageError(f"--with takes in {path}, which is not a file or folder that can be read")
        size += path.stat().st_size
        if number >= MAX_FILES or size > MAX_BYTES:
            raise UsageError(
                f"--with brings more than the limit of {MAX_FILES} files or {MAX_BYTES // 2**20} MB. "
                "Name only what the script needs."
            )
