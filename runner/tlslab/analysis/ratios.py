"""Ratios between cells whose samples were taken in turn."""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean, stdev

from tlslab.analysis.judgement import Judgement
from tlslab.results.model import HEALTHY, SLOW, Comparison, Ratio

NOISY_WIDTH = 2.0
"""An interval whose top is this many times its bottom."""
NOISE = (
    "The machine is too noisy for a sharp ratio. Close other programs, or raise --samples or --count, "
    "and run again."
)

_FEWEST_PAIRS = 4

# Student's t for a two-sided 95% interval, by degrees of freedom.
_T = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228)


def _t(freedom: int) -> float:
    z = NormalDist().inv_cdf(0.975)
    return _T[freedom - 1] if freedom <= len(_T) else z + (z**3 + z) / (4 * freedom - 5)


def paired(tops: Sequence[float | None], bottoms: Sequence[float | None]) -> Ratio | None:
    """Return the geometric mean of the faster half of the pairs' ratios.

    Pairing cancels the drift of a machine's speed. A disturbance only adds time, and may hit one side alone.
    """
    pairs = [(top, bottom) for top, bottom in zip(tops, bottoms, strict=False) if top and bottom]
    calm = sorted(pairs, key=math.prod)[: max(_FEWEST_PAIRS, math.ceil(len(pairs) / 2))]
    logs = [math.log(top / bottom) for top, bottom in calm]
    if not logs:
        return None
    mean = fmean(logs)
    if len(logs) == 1:
        return Ratio(value=math.exp(mean))
    margin = _t(len(logs) - 1) * stdev(logs) / math.sqrt(len(logs))
    return Ratio(value=math.exp(mean), low=math.exp(mean - margin), high=math.exp(mean + margin))


def compare(cell: Judgement, baseline: Judgement, measure: str, baseline_id: str = "") -> Comparison | None:
    """Divide a cell's times by its baseline's. Return None if either failed, since its time says nothing."""
    if any(side.verdict not in HEALTHY + SLOW for side in (cell, baseline)):
        return None

    def ratio(key: str) -> Ratio | None:
        tops, bottoms = (
            [getattr(sample, key) for sample in side.samples] or [getattr(side, key)]
            for side in (cell, baseline)
        )
        return paired(tops, bottoms)

    cpu = ratio("fastest_cpu_seconds" if measure == "fastest" else "cpu_seconds")
    return Comparison(baseline=baseline_id, measure=measure, cpu=cpu, wall=ratio("seconds"))


def is_noisy(ratio: Ratio | None) -> bool:
    return bool(ratio and ratio.low and ratio.high and ratio.high / ratio.low > NOISY_WIDTH)
