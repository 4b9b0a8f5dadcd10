"""How far back a release may be taken."""

import random
from datetime import date, timedelta

import pytest
from packaging.version import Version

from tlslab.fixes.versions import going_back
from tlslab.spec.release import Listing

HISTORY = """
1.8 2021-01-01, 1.8.post1 2021-01-05, 1.9 2022-11-01, 1.9.1 2023-10-01, 1.9.2 2024-08-01,
2.0a1 2021-02-01, 2.0 2021-03-01 yanked, 2.1 2023-04-01, 2.2 2023-10-01, 2.3 2024-09-01, 2.4 2025-06-01
"""


def caution(installed, target, has_dates=True):
    history = [
        Listing(Version(version), date.fromisoformat(day) if has_dates else None, bool(yanked))
        for version, day, *yanked in map(str.split, HISTORY.split(","))
    ]
    return going_back.caution("wire", history, Version(installed), Version(target))


@pytest.mark.parametrize(
    ("installed", "target", "says"),
    [
        ("1.8", "2.4", ""),
        ("2.4", "2.3", ""),
        ("2.1", "1.8", ""),  # no pre-release, yanked release or post-release supersedes it
        ("2.2", "1.8", "11 months"),
        ("2.4", "1.8", "2 years"),
        ("2.3", "1.9.2", ""),  # its series was kept up
        ("2.3", "1.9.1", "11 months"),
        ("2.4", "1.9.2", "9 months"),
        ("2.4+own", "2.3", "no dates"),
    ],
)
def test_a_release_is_superseded_by_the_next_higher_one_that_stands(installed, target, says):
    found = caution(installed, target)
    assert says in found and bool(found) == bool(says)


def test_without_dates_only_the_release_just_before_is_safe():
    assert not caution("2.4", "2.3", has_dates=False) and not caution("2.2", "2.4", has_dates=False)
    assert "no dates" in caution("2.4", "2.2", has_dates=False)


@pytest.mark.parametrize("seed", range(10))
def test_in_one_series_the_safe_releases_are_the_nearest(seed):
    chance = random.Random(seed)
    days = sorted(date(2020, 1, 1) + timedelta(days=chance.randrange(1500)) for _ in range(12))
    history = [Listing(Version(str(number)), day) for number, day in enumerate(days)]
    safe = [not going_back.caution("wire", history, Version("11"), one.version) for one in history]
    assert safe == sorted(safe) and safe[-2] and not safe[0]
