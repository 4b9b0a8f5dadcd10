import random

import pytest

from tlslab.analysis.judgement import Judgement
from tlslab.analysis.ratios import compare, is_noisy, paired
from tlslab.reports import format


def test_pairing_cancels_a_drifting_machine():
    speeds = [1, 2, 1.5, 1, 2]
    ratio = paired([10 * speed for speed in speeds], speeds)
    assert (ratio.low, ratio.value, ratio.high) == pytest.approx((10, 10, 10))


@pytest.mark.parametrize("samples", [3, 5, 30])
def test_the_interval_holds_the_true_ratio_95_times_in_100(samples):
    dice = random.Random(samples)

    def side(cost):
        return [cost * dice.lognormvariate(0, 0.2) for _ in range(samples)]

    ratios = [paired(side(3), side(1)) for _ in range(2000)]
    assert 0.93 < sum(ratio.low <= 3 <= ratio.high for ratio in ratios) / len(ratios) < 0.97


def test_a_disturbance_of_one_side_is_left_out():
    assert paired([10, 10, 18, 10, 10, 10, 10, 10], [1, 2, 1, 1, 2, 2, 1, 1]).value == pytest.approx(10)


def test_an_interval_around_1_is_no_clear_difference():
    assert format.ratio(paired([0.9, 1.2, 1.1], [1, 1, 1])).startswith("no clear difference")
    assert format.ratio(paired([3, 3.1, 2.9], [1, 1, 1])).startswith("3.0x (")
    assert "no interval" in format.ratio(paired([3], [1]))


def test_noise_is_noticed():
    assert is_noisy(paired([1, 9, 3], [1, 1, 1]))
    assert not is_noisy(paired([3, 3.1, 2.9], [1, 1, 1]))


def test_a_failed_side_has_no_ratio():
    fine, failed = (Judgement(verdict=verdict, cpu_seconds=1) for verdict in ("ok", "error"))
    assert compare(failed, fine, "cpu") is None
    assert compare(fine, fine, "cpu").cpu.value == 1
