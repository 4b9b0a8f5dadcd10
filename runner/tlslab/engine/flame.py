"""Flame graphs by py-spy, with waiting time: of a cell, and of the same cell once it is fixed."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from tlslab.base.errors import LabError
from tlslab.base.files import write_whole
from tlslab.base.text import last_lines
from tlslab.engine.session import Lab
from tlslab.execution.process import Follower, attempt
from tlslab.results.model import CellResult
from tlslab.spec.cell import Cell, Recipe
from tlslab.spec.remedies import known, with_remedy
from tlslab.spec.stage import Remedy

PY_SPY = "py-spy==0.4.4"
_RECORD = ("record", "--idle", "--rate", "100", "--format", "flamegraph")
_BEHIND = "behind in sampling"


def draw_before_and_after(
    lab: Lab, cell: Cell, result: CellResult, own: Sequence[Remedy], path: Path
) -> Iterator[str]:
    yield f"\nFlame graph: {_draw(lab, cell, path)}"
    for fix in [fix for fix in result.fixes if fix.worked][:1]:
        remedy = next(remedy for remedy in known(own) if remedy.name == fix.name)
        drawn = _draw(lab, with_remedy(cell, remedy), path.with_stem(f"{path.stem}-after"))
        yield f'With "{fix.name}": {drawn}'


def _draw(lab: Lab, cell: Cell, path: Path) -> str:
    """Returns what was drawn. Native frames are dropped where they cannot be unwound, or not in time."""
    recipe = cell.environment
    assert isinstance(recipe, Recipe)
    cell = cell.but(environment=replace(recipe, install=(*recipe.install, PY_SPY)))
    for native in (True, False):
        flame = (*_RECORD, "--native" if native else "--nonblocking")
        with lab.rig(cell.but(flame=flame), lab.place(cell)) as rig:
            seen = attempt(rig, _until_behind() if native else Follower())
            counts = re.search(r"Samples: (\d+) Errors: (\d+)", seen.output)
            samples, errors = map(int, counts.groups()) if counts else (0, 0)
            if samples and not (native and (_BEHIND in seen.output or samples <= 4 * errors)):
                write_whole(path, rig.flame())
                return f"{path} ({samples} samples, {'with' if native else 'without'} native frames)"
    raise LabError(
        f"py-spy could not draw {cell.id}:\n{last_lines(seen.output, 2)}\nTry the other --backend."
    )


def _until_behind() -> Follower:
    """A native sample pauses the script. Once py-spy is behind, it samples without rest and starves it."""
    output: list[str] = []
    return Follower(on_status=lambda _: _BEHIND in "".join(output), on_output=output.append)
