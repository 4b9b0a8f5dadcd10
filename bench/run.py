"""`make bench [ONLY="matrix cold"]`: each figure beside its limit, as the table of docs/measurements.md.

Exits with 1 if a figure is over its limit, or a benchmark could not run.
"""

import os
import platform
import re
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import budgets
import builds
import deadlines
import grid_simulation
import grids
import isolation
import leaks
import profiles
import runs
import searches
import services
import watching
from meter import Row, Unmeasured, figure

BENCHMARKS: dict[str, Callable[[], Iterator[Row]]] = {
    benchmark.__name__: benchmark
    for benchmark in (
        *(runs.repro, runs.matrix, runs.probe, runs.explain, runs.thousand, profiles.server_grid),
        *(grid_simulation.rules, grids.grid),
        *(isolation.lab_network, isolation.sealing, services.database),
        *(deadlines.injections, leaks.leak),
        *(builds.cold, builds.first_verdict, searches.blame),
        *(watching.throughput, watching.attaching, watching.snapshot, searches.patch, budgets.budget),
    )
}


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    system = platform.freedesktop_os_release()["PRETTY_NAME"]
    cores = f"{len(os.sched_getaffinity(0))} cores ({model[1] if model else platform.machine()})"
    python = platform.python_version()
    return f"On {cores}, with {system} and Python {python}. A figure in bold is over its limit."


def show(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def holds(name: str) -> bool:
    """Run one benchmark and print its rows."""
    is_met = True
    try:
        for row in BENCHMARKS[name]():
            value, limit = f"{figure(row.value)}{row.unit}", f"{row.limit:g}{row.unit}"
            show(f"`{name}`", row.what, value if row.is_met else f"**{value}**", limit, row.detail)
            is_met &= row.is_met
    except Unmeasured as reason:
        print(f"{name} could not run: {reason}", file=sys.stderr)
        return False
    return is_met


def main(names: list[str]) -> int:
    if unknown := set(names) - BENCHMARKS.keys():
        sys.exit(f"unknown: {', '.join(sorted(unknown))}. The benchmarks are: {', '.join(BENCHMARKS)}")
    print(f"The load average is {os.getloadavg()[0]:.1f}.", file=sys.stderr)
    print(machine(), end="\n\n")
    show("benchmark", "what", "measured", "limit", "from")
    print("|---" * 5 + "|")
    met, took = [], []
    for name in names or BENCHMARKS:
        began = time.monotonic()
        met.append(holds(name))
        took.append(f"`{name}` {time.monotonic() - began:.0f} s")
    print(f"\nThe benchmarks took: {', '.join(took)}.", file=sys.stderr)
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
