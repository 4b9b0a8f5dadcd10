"""Keeps the runs of a grid's cells in the cache, so that a repeated command goes on where one stopped."""

import contextlib
from dataclasses import astuple
from pathlib import Path

from pydantic import BaseModel

from tlslab.backends.backend import content_hash
from tlslab.base.files import write_whole
from tlslab.base.text import digest
from tlslab.base.threads import Once
from tlslab.engine.builder import Builder
from tlslab.engine.matrix.inputs import input_files, named_host_files
from tlslab.results.model import CellResult
from tlslab.spec.cell import Cell, Recipe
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
        contents = self._contents(workload, lambda: self._hash_of_inputs(cell))
        settings = astuple(workload.but(files=())), astuple(cell.server), astuple(cell.load)
        key = digest(version(), builder.backend.name, environment, contents, settings, cell.id, how)
        return builder.cache.folder("grid-runs") / f"{key[:32]}.json"

    def _hash_of_inputs(self, cell: Cell) -> str:
        is_local = not self._builder.backend.is_isolated
        in_place = named_host_files(cell.workload, cell.load.drive or "") if is_local else []
        return digest(content_hash(input_files(cell.workload)), in_place)

    def recall(self, path: Path) -> Answer | None:
        with contextlib.suppress(OSError, ValueError):  # missing or damaged
            if self._is_read and path.exists():
                return Answer.model_validate_json(self._builder.cache.use(path).read_bytes())
        return None

    def keep(self, path: Path, answer: Answer) -> None:
        write_whole(path, answer.model_dump_json())
