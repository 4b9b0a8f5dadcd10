"""Keeps the runs of a grid's cells in the cache, so that a repeated command goes on where one stopped."""

import contextlib
from dataclasses import astuple
from pathlib import Path

from pydantic import BaseModel

from tlslab.backends.backend import content_hash
from tlslab.base import outputs
from tlslab.base.files import write_whole
from tlslab.base.folders import walk
from tlslab.base.text import digest
from tlslab.base.threads import Once
from tlslab.engine.builder import Builder
from tlslab.execution.launch import files_of
from tlslab.results.model import CellResult
from tlslab.spec.cell import Cell, Recipe, Workload
from tlslab.version import version


class Answer(BaseModel):
    """One run of a cell, with its secrets masked."""

    outcome: str
    entry: CellResult


class Memory:
    """A run is reused only by the same release of the lab, for the same files, packages and settings."""

    def __init__(self, builder: Builder, is_read: bool) -> None:
        self._builder = builder
        self._is_read = is_read
        self._contents: Once[str] = Once()

    def path(self, cell: Cell, *how: object) -> Path:
        """Return the file for a run of the cell. `how` is all else that sets the run apart."""
        builder, workload = self._builder, cell.workload
        assert isinstance(cell.environment, Recipe)
        environment = builder.locker.lock(cell.environment).id, cell.environment.projects
        contents = self._contents(workload, lambda: _hash_of_files(workload))
        settings = astuple(workload.but(files=())), astuple(cell.server), astuple(cell.load)
        key = digest(version(), builder.backend.name, environment, contents, settings, cell.id, how)
        return builder.cache.folder("grid-runs") / f"{key[:32]}.json"

    def recall(self, path: Path) -> Answer | None:
        with contextlib.suppress(OSError, ValueError):  # missing or damaged
            if self._is_read and path.exists():
                return Answer.model_validate_json(self._builder.cache.use(path).read_bytes())
        return None

    def keep(self, path: Path, answer: Answer) -> None:
        write_whole(path, answer.model_dump_json())


def _hash_of_files(workload: Workload) -> str:
    """Hash what the run is given, less the result files and reports that earlier commands left there."""
    files: dict[str, Path | bytes] = {}
    for name, content in files_of(workload).items():
        if isinstance(content, bytes):
            files[name] = content
        else:
            inputs = (path for path in walk(content) if path.is_file() and not _is_an_output(path))
            files |= {f"{name}/{path.relative_to(content)}": path for path in inputs}
    return content_hash(files)


def _is_an_output(path: Path) -> bool:
    return outputs.kind_of(path) in ("a result file", "a report")
