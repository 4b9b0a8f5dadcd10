"""The speed of `tlslab matrix`, on the grid of the blog's script."""

import json
import shutil
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from meter import LOCAL, ROOT, Measured, Row, Unmeasured, ratio, tlslab

BLOG = ROOT / "tests" / "grids" / "blog"


def grid() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = shutil.copytree(BLOG, Path(name, "blog"))
        _matrix(folder, "--all")
        every, few = _matrix(folder, "--all"), _matrix(folder)
        ran = [sum(cell["ran"] for cell in run.results["grid"]) for run in (few, every)]
        if [cell["verdict"] for cell in few.results["grid"]] != [
            one["verdict"] for one in every.results["grid"]
        ]:
            raise Unmeasured(f"the two grids differ:\n{few.out}\n{every.out}")
        yield ratio(f"the blog's grid, from {ran[0]} cells / all {ran[1]}", few.seconds, every.seconds, 0.5)
        healthy = [cell for cell in every.cells if cell["verdict"] == "concurrent"]
        alone = _repro_seconds(folder, healthy[:: len(healthy) // 5][:5])
        yield ratio("a warm cell of that grid / a warm `repro` of it", every.seconds / ran[1], alone, 0.6)


def _matrix(folder: Path, *more: str) -> Measured:
    """Run the grid with a changed script, so that no earlier run is reused."""
    with (folder / "app.py").open("a") as script:
        script.write(f"# {uuid.uuid4()}\n")
    vary = json.loads((folder / "case.json").read_text())["vary"]
    axes = [f"--vary={name}={','.join(values)}" for name, values in vary.items()]
    return tlslab("matrix", "app.py", "-r", "requirements.txt", *axes, *LOCAL, *more, cwd=folder)


def _repro_seconds(folder: Path, cells: list[dict[str, Any]]) -> float:
    """Return the mean time of a warm `repro` of the cells. They are healthy, so it tries no fix."""
    seconds = []
    for cell in cells:
        (folder / "freeze.txt").write_text(
            "".join(f"{name}=={pin}\n" for name, pin in cell["packages"].items())
        )
        words = ("app.py", "-r", "freeze.txt", "--python", cell["python"], *LOCAL)
        seconds.append(min(tlslab("repro", *words, cwd=folder).seconds for _ in range(2)))
    return sum(seconds) / len(seconds)
