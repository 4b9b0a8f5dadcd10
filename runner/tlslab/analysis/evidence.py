"""What a kind of finding has to go on."""

from dataclasses import dataclass

from tlslab.analysis.judgement import Judgement
from tlslab.execution.observation import Observation
from tlslab.spec.cell import Cell


@dataclass(frozen=True)
class Evidence:
    cell: Cell
    result: Judgement
    seen: Observation
    """The run that `result` is of."""
    patching: Observation | None = None
    """A run with the timeline watcher, which slows imports too much to share a run with the others."""
