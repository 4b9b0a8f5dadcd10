"""Benchmarks of warm runs."""

import shutil
import statistics
import tempfile
import tomllib
from collections.abc import Iterator
from pathlib import Path

import tomli_w

from meter import LOCAL, ROOT, TLSLAB, Row, measured, ratio, tlslab

# The stage's script in its own console, where there is no probe, with a stand-in for the marks.
BARE = """
import contextlib, os, runpy, sys, time, types
@contextlib.contextmanager
def work():
    began = time.perf_counter()
    yield
    print("seconds", time.perf_counter() - began)
sys.modules["tlslab_probe"] = types.SimpleNamespace(work=work, note=lambda *_: None)
os.environ["TLSLAB_COUNT"], sys.argv = "{count}", {argv}
runpy.run_path(sys.argv[0])
"""


def matrix() -> Iterator[Row]:
    for backend, limit in (("local", 1.25), ("docker", 1.5)):
        measured(TLSLAB, "build", "--backend", backend)
        run = min((tlslab("run", "--backend", backend) for _ in range(3)), key=lambda run: run.seconds)
        slowest = max(cell["seconds"] for cell in run.cells)
        yield ratio(f"warm matrix, {backend} / its slowest cell", run.seconds, slowest, limit)
        alone = [
            tlslab("run", cell["stage"], "--python", cell["python"], "--backend", backend).cells[0]["seconds"]
            for cell in run.cells
        ]
        gap = max(abs(cell["seconds"] - seconds) for cell, seconds in zip(run.cells, alone, strict=True))
        yield Row(
            f"a cell in the matrix, {backend}, against its time alone", gap, 0.25, " s", "the largest gap"
        )
        if backend == "local":
            peaks = tlslab("run", *LOCAL, gauged=True).megabytes
            runner, server = peaks["runner"], peaks["server"]
            parts = f"{runner:.0f} MB + {server:.0f} MB"
            yield Row("memory of runner and server in the matrix", runner + server, 300, " MB", parts)


def probe() -> Iterator[Row]:
    """Two runs of one busy script differ by a tenth, so a limit of 5% takes many pairs to judge."""
    yield _overhead("stage 1", ("1", "--python", "3.7"), ["fetch.py"], count=10, pairs=7)
    words, argv = ("8", "--variant", "session-https"), ["sessions.py", "session"]
    yield _overhead("300 requests in one Session", words, argv, count=300, pairs=51)


def _overhead(name: str, words: tuple[str, ...], argv: list[str], count: int, pairs: int) -> Row:
    def timed() -> float:
        return float(tlslab("run", *words, "--count", count, "--samples", 1, *LOCAL).cells[0]["seconds"])

    def bare() -> float:
        out = measured(TLSLAB, "shell", *words, *LOCAL, stdin=BARE.format(count=count, argv=argv)).out
        return float(out.partition("seconds ")[2].split()[0])

    ratios = []
    for number in range(pairs):
        seconds = {side: side() for side in ((timed, bare) if number % 2 else (bare, timed))}
        ratios.append(seconds[timed] / seconds[bare])
    low, median, high = statistics.quantiles(ratios)
    detail = f"the median of {pairs} pairs; the middle half is {low:.2f}x to {high:.2f}x"
    return Row(f"a timed cell / its script bare: {name}", median, 1.05, "x", detail)


def explain() -> Iterator[Row]:
    """The cause and the first proven fix are printed together, as one paragraph."""
    for backend, first_limit, last_limit in (("local", 1.5, 3), ("docker", 2, 5)):
        words = ("2", "--python", "3.7", "--backend", backend)
        tlslab("explain", *words)
        explained, plain = tlslab("explain", *words), tlslab("run", *words).seconds
        for what, seconds, limit in (
            ("its cause and first proven fix", explained.first_fix, first_limit),
            ("its end", explained.seconds, last_limit),
        ):
            yield ratio(f"warm `explain 2` to {what} / `run 2`, {backend}", seconds, plain, limit)


def thousand() -> Iterator[Row]:
    run = tlslab("run", "1", "--count", 1000, *LOCAL, gauged=True)
    short = sum(2000 - cell["server"]["peak_in_flight"] - cell["server"]["answered"] for cell in run.cells)
    yield Row("stage 1, COUNT=1000: short of the peak, or failed", short, 0, "", "requests")
    yield Row("stage 1, COUNT=1000: memory of the server", run.megabytes["server"], 500, " MB", "")
    few, many = (
        tlslab("run", "11", "--variant", "1.1.1w", "--samples", 1, "--count", n, *LOCAL, gauged=True)
        for n in (100, 1000)
    )
    yield ratio("memory, 1000 CA loads / 100", many.megabytes["all"], few.megabytes["all"], 1.2, "MB")


def eighty() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        copies = [
            shutil.copytree(stage, Path(folder, f"{stage.name}-{number}"))
            for number in range(10)
            for stage in sorted(ROOT.glob("stages/[1-4]-*"))
        ]
        measured(TLSLAB, "build", *LOCAL)
        # A changed verdict is exit 1.
        eight, many = (tlslab("run", *stages, *LOCAL, gauged=True) for stages in ([], copies))
    yield ratio("80 cells / 8 cells: time", many.seconds, eight.seconds, 10)
    yield ratio("80 cells / 8 cells: memory", many.megabytes["all"], eight.megabytes["all"], 10, "MB")


def steadiness() -> Iterator[Row]:
    """Stage 11, cut down to the two releases that are compared."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(shutil.copytree(ROOT / "stages/11-openssl-versions", Path(folder, "two")), "stage.toml")
        stage = tomllib.loads(path.read_text())
        stage["variant"] = [variant for variant in stage["variant"] if variant["name"] in ("1.1.1w", "3.0.2")]
        path.write_text(tomli_w.dumps(stage))
        runs = [tlslab("run", path.parent, *LOCAL) for _ in range(5)]
    values = [c["comparison"]["cpu"]["value"] for run in runs for c in run.cells if c["variant"] == "3.0.2"]
    detail = ", ".join(f"{value:.1f}x" for value in values)
    yield Row("3.0.2 over 1.1.1w in five runs: highest / lowest", max(values) / min(values), 1.2, "x", detail)
