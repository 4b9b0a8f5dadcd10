"""Yields the texts in which a workload may name its hosts: its variables, its commands and its files."""

import os
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from tlslab.spec.cell import Workload

_SOURCES = (".py", ".toml", ".json", ".yaml", ".yml", ".ini", ".cfg", ".conf", ".env")
_MOST_FILES = 500
_MOST_BYTES = 256 * 1024


def texts_of(workload: Workload) -> Iterator[str]:
    yield from (value for _, value in (*workload.settings, *workload.variables))
    yield from (
        *workload.args,
        *workload.command,
        *workload.setup_commands,
        *(workload.program.command if workload.program else ()),
    )
    if workload.folder:  # it runs in place, with the user's variables
        yield from (value for name, value in os.environ.items() if not name.lower().endswith("_proxy"))
    roots = filter(None, [workload.script, *(path for _, path in workload.files), workload.folder])
    for path in islice((path for root in roots for path in _files(root)), _MOST_FILES):
        if path.name.endswith(_SOURCES) and os.path.isfile(path) and os.access(path, os.R_OK):
            with path.open(encoding="latin-1") as file:
                yield file.read(_MOST_BYTES)


def _files(root: Path) -> Iterator[Path]:
    yield root
    for parent, folders, names in os.walk(root):
        is_environment = "pyvenv.cfg" in names or "conda-meta" in folders
        folders[:] = [] if is_environment else sorted(name for name in folders if name[0] not in "._")
        yield from (Path(parent, name) for name in (os.curdir, *sorted(names)))
