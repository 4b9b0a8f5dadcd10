"""What a search takes: the time to a written patch, and the environments that `blame` builds."""

import json
import random
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from meter import LOCAL, ROOT, Measured, Row, Unmeasured, tlslab
from tlslab.base.cache import cache_root
from wheels import write_wheel

DOWNLOADED = ("conda-packages", "downloads", "interpreters", "mutexes", "repodata", "uv")
PATCHED = (
    *(
        "requests-inside-async-def",
        "httpx-client-for-each-call",
        "tornado-ten-at-a-time",
        "boto3-pool-of-ten",
    ),
    *("grequests-pyopenssl-epoll-serial", "late-patch-ssl-recursion", "pool-full-discards-connections"),
    *("aiohttp-async-timeout-4", "cachecontrol-urllib3-2-strict"),
)
"""Cases of each kind of fault but races and hangs."""


def patch() -> Iterator[Row]:
    """Time warm runs of `repro --write-fix`, each against the moment at which it printed its verdict."""
    ratios = sorted(map(_time_to_patch, PATCHED))
    what = "warm `repro` to a written patch / to its first verdict"
    detail = f"the median of {len(ratios)} cases, from {ratios[0]:.2g}x to {ratios[-1]:.2g}x"
    yield Row(what, statistics.median(ratios), 4, "x", detail)


def _time_to_patch(name: str) -> float:
    folder = ROOT / "tests" / "cases" / name
    case = json.loads((folder / "case.json").read_text())
    words = ("app.py", "-r", "requirements.txt", "--python", case["python"], *case.get("options", ()), *LOCAL)
    with tempfile.TemporaryDirectory() as scratch:
        tlslab("repro", *words, "--write-fix", f"{scratch}/cold.diff", cwd=folder)
        written, began = Path(scratch, "warm.diff"), time.time()
        run = tlslab("repro", *words, "--write-fix", written, cwd=folder)
        if not written.exists():
            raise Unmeasured(f"{name} got no patch:\n{run.out}")
        return (written.stat().st_mtime - began) / run.first_output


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


def blame() -> Iterator[Row]:
    """Blame two pins, either of which breaks the script alone. Their places are drawn three times."""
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
