"""Benchmarks of the moved clock, and of the grid of injections."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from meter import Row, Unmeasured, ratio, tlslab

SCRIPT = 'import os, requests\nrequests.get(os.environ["TLSLAB_URL"] + "/get", timeout={})\n'
ENVIRONMENT = ("--python", "3.12", "-r", "freeze.txt", "--budget", "0")


def injections() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "endless.py").write_text(SCRIPT.format(None))
        (folder / "app.py").write_text(SCRIPT.format(30))
        (folder / "freeze.txt").write_text("requests==2.34.2\nurllib3==2.8.1\n")
        for backend in ("local", "docker"):
            words = (*ENVIRONMENT, "--backend", backend, "--inject")
            after = min(_after_the_stall(folder, *words, "stall") for _ in range(2))
            yield Row(f"from the stall to the account of `no-deadline`, {backend}", after, 5, " s", "")
            one, every = (
                min(tlslab("repro", "app.py", *words, kind, cwd=folder).seconds for _ in range(2))
                for kind in ("stall", "all")
            )
            yield ratio(f"warm `repro --inject all` / `stall`, {backend}", every, one, 6)


def _after_the_stall(folder: Path, *words: str) -> float:
    began = time.time()
    run = tlslab("repro", "endless.py", *words, cwd=folder)
    for second, line in run.lines:
        if "has no deadline" in line or "The call at" in line:
            return float(began + second - run.cells[0]["server"]["began"])
    raise Unmeasured(f"the call was not named:\n{run.out}")
