"""Benchmarks of the search for a fix, and of `blame`."""

import json
import math
import random
import shutil
import statistics
import tempfile
from collections.abc import Iterator
from pathlib import Path

from meter import LOCAL, ROOT, Measured, Row, Unmeasured, tlslab
from wheels import write_wheel

PROVEN = "Fixes that were proven"


def _environments(run: Measured) -> int:
    return len({cell["lock"] for cell in run.cells if cell.get("lock")})


def search() -> Iterator[Row]:
    """Each case runs twice. The second run is timed: it has the downloads, but no package or lock."""
    ratios, environments = [], []
    with tempfile.TemporaryDirectory() as cache:
        for path in sorted(ROOT.glob("tests/cases/*/case.json")):
            case = json.loads(path.read_text())
            if not case.get("proven"):
                continue
            words = ["app.py", "-r", "requirements.txt", "--python", case["python"], *case.get("options", [])]
            for _ in range(2):
                for folder in (*Path(cache).glob("*/packages"), *Path(cache).glob("*/resolved")):
                    shutil.rmtree(folder)
                run = tlslab("repro", *words, *LOCAL, env={"TLSLAB_CACHE": cache}, cwd=path.parent)
            proven = next((second for second, line in run.lines if line.startswith(PROVEN)), math.inf)
            ratios.append(proven / run.first_output)
            environments.append(_environments(run))
    detail = ", ".join(f"{value:.1f}" for value in sorted(ratios))
    yield Row(
        "first proven fix / first verdict, median of the cases", statistics.median(ratios), 4, "x", detail
    )
    detail = ", ".join(map(str, sorted(environments)))
    yield Row(
        "environments that a search builds, median of the cases",
        statistics.median(environments),
        12,
        "",
        detail,
    )


def blame() -> Iterator[Row]:
    """Either culprit breaks the script alone. Their places among the pins are drawn three times."""
    counts = [_blame(seed) for seed in range(3)]
    yield Row("environments to blame 2 of 40 changed pins, at worst", max(counts), 24, "", str(counts))


def _blame(seed: int) -> int:
    names = [f"pin{seed}x{number:02}" for number in range(40)]
    culprits = sorted(random.Random(seed).sample(names, 2))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for version, freeze in (("1.0", "good.txt"), ("2.0", "bad.txt")):
            for package in names:
                works = version == "1.0" or package not in culprits
                write_wheel(folder, package, version, {f"{package}.py": f"WORKS = {works}\n"})
            (folder / freeze).write_text("".join(f"{package}=={version}\n" for package in names))
        (folder / "app.py").write_text(
            "import os, urllib.request\n"
            f"assert all(__import__(name).WORKS for name in {names})\n"
            "urllib.request.urlopen(os.environ['TLSLAB_URL'] + '/get')\n"
        )
        words = ("app.py", "--good", "good.txt", "--bad", "bad.txt", "--python", "3.7.2", *LOCAL)
        env = {"TLSLAB_CACHE": folder / "cache", "PIP_NO_INDEX": 1, "PIP_FIND_LINKS": folder}
        run = tlslab("blame", *words, env=env, cwd=folder)
    if (blamed := sorted(culprit["name"] for culprit in run.results["culprits"])) != culprits:
        raise Unmeasured(f"blame named {blamed}, not {culprits}")
    return _environments(run)
