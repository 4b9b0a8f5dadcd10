"""`make atlas`: maps three scripts over the releases that the lab is about, and writes docs/atlas.md.

It then runs inferred cells that are drawn at random, each by the command that a report gives for it.
"""

import os
import random
import shlex
import statistics
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from tlslab.analysis.findings.ca_loads import CaLoads
from tlslab.base.errors import Exit
from tlslab.base.text import joined
from tlslab.base.threads import cores, parallel_map
from tlslab.reports import format
from tlslab.reports.matrix import sentences
from tlslab.reports.matrix.account import Account, outcome_at
from tlslab.reports.matrix.joining import accounts
from tlslab.results import file
from tlslab.results.model import GridCell
from tlslab.spec.release import openssl_series
from tlslab.version import RELEASE

ROOT = Path(__file__).resolve().parents[1]
TLSLAB = Path(sys.executable).with_name("tlslab")
CHECKED = 50
AXES = {
    "python": "2.7,3.6,3.7,3.9,3.11,3.12,3.13,3.15",
    "openssl": "1.1.1,3.0,3.6",
    "gevent": "1.4.0,20.9.0,22.10.2,24.11.1,26.9.0",
    "pyopenssl": "none,19.0.0,21.0.0,23.2.0,24.0.0,26.5.1",
    "gevent-openssl": "none,1.2",
    "requests": "2.21.0,2.23.0,2.24.0,2.27.1,2.31.0,2.32.3,2.34.2",
    "urllib3": "1.24.3,1.25.11,1.26.20,2.8.1",
}
_SHARED = "-r atlas/scripts/requirements.txt --with stages/use_gevent_openssl.py"


@dataclass(frozen=True)
class Map:
    name: str
    title: str
    what: str
    options: str = ""

    @property
    def script(self) -> str:
        return f"atlas/scripts/{self.name}.py"

    @property
    def results(self) -> Path:
        return ROOT / "atlas" / "results" / f"{self.name}.json"


MAPS = (
    Map("blog", "Concurrent requests", "sends four requests at once through grequests, as stages 1 to 3 do"),
    Map(
        "late_patch",
        "A late patch",
        "does the same, but imports requests before gevent patches anything, as stage 6 does",
        "--with atlas/scripts/blog.py",
    ),
    Map(
        "new_client",
        "The cost of a new client",
        "sends 24 requests, each through a client of its own. `ca-loads` means that each loads the CA "
        "certificates again",
        "--fail-on ca-loads",
    ),
)


def run(command: str, results: Path, more: Sequence[str], is_quiet: bool = False) -> Account:
    """Run a command of `tlslab matrix`, and return its grid."""
    words = [str(TLSLAB), *shlex.split(command)[1:], "--json", str(results), *more]
    done = subprocess.run(words, cwd=ROOT, capture_output=is_quiet, text=True)
    if done.returncode not in (Exit.DONE, Exit.UNEXPECTED):
        sys.exit(f"{command} ended with {done.returncode}\n{done.stderr or ''}")
    return accounts([file.read(results)])[0]


def surveyed(one: Map, more: Sequence[str]) -> Account:
    one.results.parent.mkdir(exist_ok=True)
    axes = " ".join(f"--vary {name}={values}" for name, values in AXES.items())
    return run(f"tlslab matrix {one.script} {_SHARED} {one.options} {axes}", one.results, more)


def disagreements(grids: Sequence[Account], more: Sequence[str]) -> list[str]:
    """Run inferred cells that are drawn from all grids alike, and describe those that turn out otherwise."""
    inferred = [(grid, cell) for grid in grids for cell in grid.possible if not cell.ran]

    def check(drawn: tuple[Account, GridCell]) -> str | None:
        grid, cell = drawn
        command = sentences.command_for(grid.matrix, cell.values)
        with tempfile.TemporaryDirectory() as folder:
            seen = outcome_at(run(command, Path(folder, "cell.json"), more, is_quiet=True).grid[0])
        print(f"inferred {outcome_at(cell)}, and saw {seen}", file=sys.stderr)
        return None if seen == outcome_at(cell) else f"`{command}` is {seen}, and not {outcome_at(cell)}."

    return list(filter(None, parallel_map(check, random.sample(inferred, CHECKED), cores())))


def section(one: Map, grid: Account) -> Iterator[str]:
    yield f"## {one.title}"
    yield f"[`{Path(one.script).name}`](../{one.script}) {one.what}."
    for rule in grid.rules:
        cause = format.short_paths(grid.cause_of(rule)).strip()
        counts = f"({rule.ran} of its {rule.cells:,} cells ran.)"
        yield f"- **{sentences.headline(rule)}** {counts} {cause}"
    yield " ".join(filter(None, [sentences.otherwise(grid), sentences.coverage(grid)]))
    yield from _cost_of_a_load(grid)


def _cost_of_a_load(grid: Account) -> Iterator[str]:
    """Yield a table of the CPU of one load by OpenSSL, from the runs in which Python's own did the work."""
    seconds: dict[str, list[float]] = {}
    for entry in grid.entries:
        for found in CaLoads.among(entry.findings) if "pyopenssl" not in (entry.classes.socket or "") else ():
            if found.seconds and found.count:
                seconds.setdefault(openssl_series(entry.openssl or ""), []).append(
                    found.seconds / found.count
                )
    medians = {series: statistics.median(seconds[series]) for series in sorted(seconds)}
    if medians:
        least = min(medians.values())
        rows = (
            f"| {series} | {1000 * one:.1f} ms | {format.times(one / least)} | {len(seconds[series])} |"
            for series, one in medians.items()
        )
        yield (
            "OpenSSL decides what a load costs. These are medians over the cells that ran and used `ssl`. "
            "[Stage 11](../stages/11-openssl-versions/README.md) times each release alone."
        )
        yield "\n".join(
            ["| OpenSSL | CPU of one load | over the least | cells |", "|---|---|---|---|", *rows]
        )


def method(grids: Sequence[Account], wrong: Sequence[str]) -> Iterator[str]:
    backend = joined(sorted({entry.backend or "" for grid in grids for entry in grid.entries}))
    yield "## Method"
    yield (
        f"`make atlas` wrote this page on {date.today()}, with tlslab {RELEASE} on the {backend} backend and "
        f"{cores()} cores. It runs [`tlslab matrix`](matrix.md) on each script, with grequests 0.7.0, "
        "over these values:"
    )
    rows = (f"| {axis.title} | {', '.join(axis.values)} |" for axis in grids[0].matrix.axes)
    yield "\n".join(["| axis | values |", "|---|---|", *rows])
    yield (
        f"Of the {len(grids[0].grid):,} combinations, {len(grids[0].possible):,} can be installed as their "
        "packages declare. Each release has the dependencies of its own day, and gevent-openssl is activated "
        "wherever it is installed. A rule speaks of these values alone, so a bound may lie anywhere between "
        "two of them: `tlslab bisect` finds the very release."
    )
    yield (
        f"As a check, {CHECKED} inferred cells were then drawn at random and run. "
        f"{CHECKED - len(wrong)} of them agreed with the rules."
    )
    yield from (f"- {one}" for one in wrong)
    yield (
        "For a page with every cell, and the command that repeats each: "
        "`tlslab report atlas/results/*.json -o atlas.html`."
    )


def _wrapped(paragraph: str) -> str:
    if paragraph.startswith(("|", "#")):
        return paragraph
    indent = "  " if paragraph.startswith("- ") else ""
    return textwrap.fill(
        paragraph, 110, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False
    )


def main(more: Sequence[str]) -> None:
    grids = [surveyed(one, more) for one in MAPS]
    paragraphs = [
        "# The atlas",
        "Which releases of Python, OpenSSL, gevent, pyOpenSSL, gevent-openssl, requests and urllib3 make "
        "HTTPS serial, broken or costly. Each rule comes with what was seen in one of its cells.",
        *(part for one, grid in zip(MAPS, grids, strict=True) for part in section(one, grid)),
        *method(grids, disagreements(grids, more)),
    ]
    page = ROOT / "docs" / "atlas.md"
    page.write_text("\n\n".join(map(_wrapped, paragraphs)) + "\n")
    print(f"wrote {os.path.relpath(page)}")


if __name__ == "__main__":
    main(sys.argv[1:])
