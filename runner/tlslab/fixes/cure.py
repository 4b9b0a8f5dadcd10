"""A change that removed a fault in one run, in the form in which the cautions read it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from tlslab.analysis.judgement import Judgement
from tlslab.fixes.candidate import FaultContext
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.project_files import ProjectFiles
from tlslab.fixes.source.codebase import Codebase
from tlslab.spec.cell import Cell
from tlslab.spec.change import Change


@dataclass(frozen=True)
class Cure:
    fault: FaultContext
    """The unchanged cell and its run. It has a catalog wherever the lab builds the environment."""
    changes: Sequence[Change]
    cell: Cell
    """With the changes applied."""
    result: Judgement
    """Of the changed cell."""
    has_tests: bool = False
    """The user's own tests judge it too."""

    @cached_property
    def before(self) -> FaultyRun:
        return FaultyRun(self.fault)

    @cached_property
    def edited(self) -> list[str]:
        """The names of the Python files that it changes or adds."""
        sources, edits = self.fault.sources, self.cell.workload.edits
        changed = (name for name, code in edits if code != sources.get(name))
        return [name for name in changed if name in sources or name.endswith(".py")]

    @cached_property
    def after(self) -> Codebase:
        """The user's Python files, with the changes."""
        edits = dict(self.cell.workload.edits)
        return Codebase({**self.fault.sources, **{name: edits[name] for name in self.edited}})

    @cached_property
    def files(self) -> ProjectFiles:
        """All the project's files, with the changes. `fault.files` has them without."""
        edits = dict(self.cell.workload.edits)
        return self.fault.files.with_edits({name: edits[name] for name in self.edited})
