"""`make bench [ONLY="matrix cold"]`: each figure beside its limit, as a Markdown table.

Exits with 1 if a figure is over its limit, or a benchmark could not run.
"""

import os
import platform
import re
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import builds
import compiling
import costs
import first_run
import isolation
import profiles
import runs
import searches
import watching
from meter import Row, Unmeasured

BENCHMARKS: dict[str, Callable[[], Iterator[Row]]] = {
    benchmark.__name__: benchmark
    for benchmark in (
        *(runs.matrix, runs.probe, runs.explain, runs.thousand, runs.eighty, runs.steadiness),
        *(builds.cold, builds.first_verdict, builds.big_freeze, builds.image_disk),
        *(first_run.first_run, searches.search, searches.blame, costs.costs),
        *(watching.throughput, watching.attaching, watching.snapshot),
        *(isolation.lab_network, isolation.sealing, compiling.compiled),
        *(profiles.server_start, profiles.server_grid),
    )
}


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    system = platform.freedesktop_os_release()["PRETTY_NAME"]
    cores = f"{len(os.sched_getaffinity(0))} cores ({model[1] if model else platform.machine()})"
    return (
        f"{cores}, {system}, Python {platform.python_version()}; load {os.getloadavg()[0]:.1f} at the start."
    )


def show(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def holds(name: str) -> bool:
    """Run one benchmark and print its rows."""
    is_met = True
    try:
        for row in BENCHMARKS[name]():
            figure = f"{row.value:.3g}{row.unit}" if row.value < 100 else f"{row.value:.0f}{row.unit}"
            limit = "" if row.limit is None else f"{row.limit:g}{row.unit}"
            show(f"`{name}`", row.what, figure if row.is_met else f"**{figure}**", limit, row.detail)
            is_met &= row.is_met
    except Unmeasured as reason:
        print(f"{name} could not run: {reason}", file=sys.stderr)
        return False
    return is_met


def main(names: list[str]) -> int:
    if unknown := set(names) - BENCHMARKS.keys():
        sys.exit(f"unknown: {', '.join(sorted(unknown))}. The benchmarks are: {', '.join(BENCHMARKS)}")
    print(machine(), end="\n\n")
    show("benchmark", "what", "measured", "limit", "from")
    print("|---" * 5 + "|")
    met, took = [], []
    for name in names or BENCHMARKS:
        began = time.monotonic()
        met.append(holds(name))
        took.append(f"`{name}` {time.monotonic() - began:.0f} s")
    print(f"\nA figure in bold is over its limit. The benchmarks took: {', '.join(took)}.")
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
