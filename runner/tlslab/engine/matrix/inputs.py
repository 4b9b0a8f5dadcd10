"""Lists the files that a workload's runs depend on."""

import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from tlslab.base import outputs
from tlslab.base.folders import walk
from tlslab.execution.launch import files_of
from tlslab.spec.cell import Workload
from tlslab.spec.workload_texts import texts_of

_ABSOLUTE_PATH = re.compile(
    r"(?<![\w./:~-])/(?!proc/|sys/|dev/)[\w.+@-]+(?:/[\w.+@-]+)*|(?<=\w:)/[\w.+@/-]{2,}"
)
_MOST_FOLDERS = 2000
"""So many are searched below each path that a workload names."""


def input_files(workload: Workload) -> dict[str, Path | bytes]:
    """Return what a run is given, less the result files and reports that earlier commands left there."""
    files: dict[str, Path | bytes] = {}
    for name, content in files_of(workload).items():
        if isinstance(content, bytes):
            files[name] = content
            continue
        for path in filter(Path.is_file, walk(content)):
            if outputs.kind_of(path) not in ("a result file", "a report"):
                files[str(name / path.relative_to(content))] = path
    return files


def named_host_files(workload: Workload, *more: str) -> list[tuple[str, int, int]]:
    """Return the size and time of the files that a local run may read in place, since it names their paths.

    Those are the named files, and the Python files in a named folder or beside a named one.
    """
    texts = itertools.chain(texts_of(workload), more)
    named = {path for text in texts for path in _ABSOLUTE_PATH.findall(text) if os.path.exists(path)}
    folders = {os.path.dirname(path) if path.endswith(".py") else path for path in named}
    paths = filter(os.path.isfile, named.union(*map(_python_files, folders)))
    return sorted((path, (status := os.stat(path)).st_size, status.st_mtime_ns) for path in paths)


def _python_files(folder: str) -> Iterator[str]:
    for parent, folders, names in itertools.islice(os.walk(folder), _MOST_FOLDERS):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (os.path.join(parent, name) for name in names if name.endswith(".py"))
