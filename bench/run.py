"""`make bench [ONLY="matrix cold"]`: each figure beside its limit. Exits with 1 if any is over."""

import sys

import builds
import first_run
import runs
import searches
from meter import Row

BENCHMARKS = {
    benchmark.__name__: benchmark
    for benchmark in (
        *(runs.matrix, runs.probe, runs.explain, runs.thousand, runs.eighty, runs.steadiness),
        *(builds.cold, builds.first_verdict, builds.big_freeze, builds.image_disk),
        *(first_run.first_run, searches.search, searches.blame),
    )
}


def show(row: Row) -> bool:
    is_met = row.value <= row.limit
    figure, limit = f"{row.value:.3g}{row.unit}", f"{row.limit:g}{row.unit}"
    print(f"{row.what:58} {figure:>8} {'<=' if is_met else 'OVER'} {limit:7} {row.detail}", flush=True)
    return is_met


if unknown := set(sys.argv[1:]) - BENCHMARKS.keys():
    sys.exit(f"unknown: {', '.join(unknown)}. The benchmarks are: {', '.join(BENCHMARKS)}")
met = [show(row) for name in sys.argv[1:] or BENCHMARKS for row in BENCHMARKS[name]()]
sys.exit(0 if all(met) else 1)
