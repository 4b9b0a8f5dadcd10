"""Benchmarks of warm runs."""

import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from meter import LOCAL, TLSLAB, Row, Unmeasured, environment, measured, ratio, tlslab

REPRO_LIMITS = {"local": 5.5, "docker": 12.25}
MATRIX_LIMITS = {"local": 1.1, "docker": 1.25}
PINS = ("certifi==2024.8.30", "charset-normalizer==3.4.0", "idna==3.10", "requests==2.32.3", "urllib3==2.2.3")
HEALTHY = ("app.py", "--python", "3.12", "-r", "freeze.txt")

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


def write_healthy_script(folder: Path) -> None:
    (folder / "freeze.txt").write_text("\n".join(PINS))
    (folder / "app.py").write_text('import os, requests\nrequests.get(os.environ["TLSLAB_URL"] + "/get")\n')


def repro() -> Iterator[Row]:
    """Time a warm `repro` of one healthy request, in turn with its script bare."""
    with tempfile.TemporaryDirectory() as name, environment(PINS) as launch, launch.site() as site:
        folder = Path(name)
        write_healthy_script(folder)

        def bare() -> float:
            variables = (f"{name}={value}" for name, value in launch.variables(site).items())
            return measured("env", "-i", *variables, launch.python, "app.py", cwd=folder).seconds

        def diagnosed(backend: str) -> float:
            run = tlslab("repro", *HEALTHY, "--backend", backend, cwd=folder)
            if run.cells[0]["verdict"] != "ok":
                raise Unmeasured(f"the script is not healthy:\n{run.out}")
            return run.seconds

        for backend, limit in REPRO_LIMITS.items():
            _, *pairs = [(diagnosed(backend), bare()) for _ in range(8)]  # the first builds
            ours, script = map(statistics.median, zip(*pairs, strict=True))
            yield ratio(f"warm `repro` of one request, {backend} / its script bare", ours, script, limit)


def matrix() -> Iterator[Row]:
    for backend, limit in MATRIX_LIMITS.items():
        measured(TLSLAB, "build", "--backend", backend)
        run = min((tlslab("run", "--backend", backend) for _ in range(2)), key=lambda run: run.seconds)
        slowest = max(run.cells, key=lambda cell: cell["seconds"])
        yield ratio(f"warm matrix, {backend} / its slowest cell", run.seconds, slowest["seconds"], limit)
        # Neighbours disturb a cell while they start, so a short cell shows it as well as a long one.
        short = [cell for cell in run.cells if cell["seconds"] < slowest["seconds"] / 2]
        gap = max(abs(cell["seconds"] - _seconds_alone(cell, backend)) for cell in short)
        detail = f"the largest gap of {len(short)} cells"
        yield Row(f"a cell in the matrix, {backend}, against its time alone", gap, 0.25, " s", detail)
    peaks = tlslab("run", *LOCAL, gauged=True).megabytes
    runner, server = peaks["runner"], peaks["server"]
    parts = f"{runner:.0f} MB + {server:.0f} MB"
    yield Row("memory of runner and server in the matrix", runner + server, 300, " MB", parts)


def _seconds_alone(cell: dict[str, Any], backend: str) -> float:
    return float(
        tlslab("run", cell["stage"], "--python", cell["python"], "--backend", backend).cells[0]["seconds"]
    )


def probe() -> Iterator[Row]:
    """Time a cell against its script bare. Two runs differ by a tenth, so a limit of 5% takes many pairs."""
    words, argv = ("8", "--variant", "session-https"), ["sessions.py", "session"]
    yield _overhead("300 requests in one Session", words, argv, count=300, pairs=31)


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
    """Time `explain`. The cause and the first proven fix are printed together, as one paragraph."""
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
