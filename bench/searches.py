"""Benchmarks of the search for a fix, and of `blame`."""

import json
import math
import random
import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from meter import LOCAL, ROOT, Measured, Row, Unmeasured, tlslab
from tlslab.base.cache import cache_root
from wheels import write_wheel

BUDGET = 30
"""Seconds for each search. One that needs more counts as endless, which can only raise a median."""
DOWNLOADED = ("conda-packages", "downloads", "interpreters", "mutexes", "repodata", "uv")


def _environments(run: Measured) -> int:
    return len({cell["lock"] for cell in run.cells if cell.get("lock")})


def _cache_with_only_downloads(folder: Path) -> Path:
    """Make a cache that links to the usual one's downloads and interpreters, and has no package or lock."""
    root = folder / cache_root().name
    root.mkdir()
    for name in DOWNLOADED:
        (cache_root() / name).mkdir(parents=True, exist_ok=True)
        (root / name).symlink_to(cache_root() / name)
    return folder


def _searched(path: Path) -> Measured:
    """Diagnose one case. If that had to download something, do it again."""
    case = json.loads(path.read_text())
    words = ["app.py", "-r", "requirements.txt", "--python", case["python"], *case.get("options", [])]
    for _ in range(2):
        downloads = set(cache_root().glob("downloads/*"))
        with tempfile.TemporaryDirectory() as folder:
            env = {"TLSLAB_CACHE": _cache_with_only_downloads(Path(folder))}
            run = tlslab("repro", *words, "--budget", BUDGET, *LOCAL, env=env, cwd=path.parent)
        if set(cache_root().glob("downloads/*")) <= downloads:
            break
    return run


def _median(what: str, values: list[float], limit: float, unit: str) -> Row:
    finite = sorted(filter(math.isfinite, values))
    detail = f"{len(values)} cases, {len(values) - len(finite)} with no fix in {BUDGET} s"
    detail += f"; the others from {finite[0]:.3g} to {finite[-1]:.3g}" if finite else ""
    return Row(f"{what}, median of the cases", statistics.median(values), limit, unit, detail)


def search() -> Iterator[Row]:
    ratios, environments = [], []
    for path in sorted(ROOT.glob("tests/cases/*/case.json")):
        run = _searched(path)
        ratios.append(run.first_fix / run.first_output)
        environments.append(_environments(run) if math.isfinite(run.first_fix) else math.inf)
        times = f"verdict {run.first_output:.1f} s, fix {run.first_fix:.1f} s, end {run.seconds:.1f} s"
        print(f"{path.parent.name}: {times}, environments {_environments(run)}", file=sys.stderr)
    yield _median("time to the first proven fix / to the verdict", ratios, 4, "x")
    yield _median("environments that a search builds", environments, 12, "")


def blame() -> Iterator[Row]:
    """Either culprit breaks the script alone. Their places among the pins are drawn three times."""
    counts = [_blame(seed) for seed in range(3)]
    what, detail = "environments to blame 2 of 40 changed pins, at worst", ", ".join(map(str, counts))
    yield Row(what, max(counts), 24, "", detail)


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
        env = {
            "TLSLAB_CACHE": _cache_with_only_downloads(folder),
            "PIP_NO_INDEX": 1,
            "PIP_FIND_LINKS": folder,
        }
        run = tlslab("blame", *words, env=env, cwd=folder)
    if (blamed := sorted(culprit["name"] for culprit in run.results["culprits"] or [])) != culprits:
        raise Unmeasured(f"blame named {blamed}, not {culprits}")
    return _environments(run)
