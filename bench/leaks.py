"""What the search for leaks costs a run that has one, and a run that is too short to show one."""

import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from meter import ROOT, Row, Unmeasured, ratio
from tlslab.analysis.findings.leak import Leak
from tlslab.analysis.judgement import Judgement
from tlslab.engine.session import Session
from tlslab.search.runner import Run, Watch
from tlslab.spec.cell import Cell, Label, Recipe, Workload

CASE = ROOT / "tests/networks/leak-responses-keep-sockets"
PAIRS = 5
SHORT = """
import os, requests
from tlslab_probe import clients
if {is_off}: del clients.on_begin[:], clients.on_end[:]
session = requests.Session()
for _ in range(100): session.get(os.environ["TLSLAB_URL"] + "/get")
"""


def _medians(session: Session, *sides: tuple[Path, Watch]) -> tuple[list[float], Judgement]:
    """Run the scripts in turn. Return the median seconds of each, and a run of the first."""
    recipe = Recipe("3.11", requirements=tuple((CASE / "requirements.txt").read_text().split()))
    cells = [(Cell(Label("bench"), recipe, Workload(script)), watch) for script, watch in sides]
    rounds = [[session.result(Run(cell, -n, watch)) for cell, watch in cells] for n in range(1 + PAIRS)][1:]
    seconds = [statistics.median(run.seconds or 0 for run in side) for side in zip(*rounds, strict=True)]
    return seconds, rounds[0][0]


def leak() -> Iterator[Row]:
    with Session("local") as session, tempfile.TemporaryDirectory() as folder:
        script = CASE / "app.py"
        sides = [(script, watch) for watch in (Watch.FINDINGS, Watch.CLOSELY, Watch.NOTHING)]
        (watched, traced, bare), run = _medians(session, *sides)
        if not Leak.faults_among(run.findings):
            raise Unmeasured("the leak was not found")
        yield ratio("the run that finds a leak in 400 requests / the script alone", watched, bare, 2)
        yield ratio("the same in the first run of `repro`, which traces lines too", traced, bare, 2)
        on, off = Path(folder, "on.py"), Path(folder, "off.py")
        for path in (on, off):
            path.write_text(SHORT.format(is_off=path is off))
        (counting, idle), _ = _medians(session, (on, Watch.CLOSELY), (off, Watch.CLOSELY))
        yield ratio("a watched run of 100 requests / the same with no search for leaks", counting, idle, 1.05)
