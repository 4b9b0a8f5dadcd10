"""The cost of giving a run the lab's network, and of sealing it."""

import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from meter import LOCAL, Row, Unmeasured, tlslab
from tlslab.engine.session import Session
from tlslab.execution.process import Follower, run_process
from tlslab.spec.cell import Cell, Host, Label, Recipe, Workload

SCRIPT = """import os, ssl, urllib.request
context = ssl.create_default_context(cafile=os.environ["TLSLAB_CA"])
urllib.request.urlopen(os.environ["TLSLAB_URL"] + "/get", context=context)
"""
PAIRS = 5


def lab_network() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "app.py")
        script.write_text(SCRIPT)
        yield _added("repro", "--python", "3.12", *LOCAL, script)
        yield _added("doctor", "--interpreter", sys.executable, script)


def _added(command: str, *words: object) -> Row:
    def seconds(network: str) -> float:
        return tlslab(command, "--network", network, *words).seconds

    seconds("lab")  # builds what is missing
    pairs = [(seconds("lab"), seconds("host")) for _ in range(PAIRS)]
    lab, host = (statistics.median(side) for side in zip(*pairs, strict=True))
    detail = f"{lab:.2f} s against {host:.2f} s, the medians of {PAIRS} runs"
    return Row(f"what `--network lab` adds to a local `{command}`", lab - host, 0.3, " s", detail)


def sealing() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        script = folder / "app.py"
        script.write_text(SCRIPT)
        rebuilt = Cell(Label("bench"), Recipe("3.12"), Workload(script))
        for backend in ("local", "docker"):
            yield _sealing_adds(f"a run of `repro`, {backend}", backend, rebuilt)
        in_place = Cell(Label("bench"), Host(sys.executable), Workload(script, folder=folder))
        yield _sealing_adds("a run of `doctor`", "local", in_place)


def _sealing_adds(what: str, backend: str, cell: Cell) -> Row:
    """Time a run from the making of its sandbox to its removal."""
    with Session(backend) as session:

        def seconds(is_sealed: bool) -> float:
            began = time.perf_counter()
            with session.builder.launch(cell, is_sealed=is_sealed) as launch:
                seen = run_process(launch, Follower())
            if seen.ledger.answered != 1:
                raise Unmeasured(f"the script's request was not answered:\n{seen.output}")
            return time.perf_counter() - began

        seconds(True)  # builds what is missing
        # With one sealed sandbox held, the next needs a Docker network of its own, as in a proof.
        with session.builder.launch(cell, is_sealed=True):
            pairs = [(seconds(True), seconds(False)) for _ in range(PAIRS)]
    sealed, unsealed = (statistics.median(side) for side in zip(*pairs, strict=True))
    detail = f"{sealed:.2f} s against {unsealed:.2f} s, the medians of {PAIRS} runs"
    return Row(f"what sealing adds to {what}", sealed - unsealed, 0.3, " s", detail)
