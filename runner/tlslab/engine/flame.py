"""Flame graphs by py-spy, with waiting time."""

import re
from pathlib import Path

from tlslab.base.errors import LabError
from tlslab.base.files import write_whole
from tlslab.base.text import last_lines
from tlslab.engine.builder import Builder
from tlslab.engine.runs import Runs
from tlslab.execution.launch import Launch, RunOptions
from tlslab.execution.process import Follower, run_process
from tlslab.spec.cell import Cell
from tlslab.spec.change import Pin

_PICTURE = "flame.svg"
PY_SPY = "py-spy==0.4.4"
_RECORD = ("py-spy", "record", "--idle", "--rate", "100", "--format", "flamegraph")
_BEHIND = "behind in sampling"


def draw(runs: Runs, cell: Cell, path: Path) -> str:
    """Draw a cell, and say what was drawn. Native frames are dropped where they cannot be unwound in time."""
    cell, builder = Pin(PY_SPY).apply(cell), runs.builder
    for native in (True, False):
        wrapper = (*_RECORD, "--native" if native else "--nonblocking", "-o", f"../{_PICTURE}", "--")
        with runs.launch(cell, RunOptions(wrapper=wrapper)) as launch:
            seen = run_process(launch, _until_behind() if native else Follower())
            counts = re.search(r"Samples: (\d+) Errors: (\d+)", seen.output)
            samples, errors = map(int, counts.groups()) if counts else (0, 0)
            is_unreliable = native and (_BEHIND in seen.output or samples <= 4 * errors)
            if samples and not is_unreliable:
                write_whole(path, _picture(launch, builder.cache.scratch()))
                return f"{path} ({samples} samples, {'with' if native else 'without'} native frames)"
    raise LabError(f"py-spy could not draw {cell.id}:\n{last_lines(seen.output, 2)}\n{_next_step(builder)}")


def _next_step(builder: Builder) -> str:
    from tlslab.backends.docker.docker_backend import DockerBackend

    if isinstance(builder.backend, DockerBackend) and builder.backend.is_emulated:
        return "This engine emulates x86-64, and py-spy cannot read an emulated process. Leave out --flame."
    return "Try the other --backend."


def _picture(launch: Launch, folder: Path) -> str:
    launch.sandbox.fetch(_PICTURE, folder)
    if not (folder / _PICTURE).exists():
        raise LabError("py-spy drew nothing")
    return (folder / _PICTURE).read_text(encoding="utf-8", errors="replace")


def _until_behind() -> Follower:
    """Stop the run once py-spy is behind: it then samples without rest, and each sample pauses the script."""
    output: list[str] = []
    return Follower(on_status=lambda _: _BEHIND in "".join(output), on_output=output.append)
