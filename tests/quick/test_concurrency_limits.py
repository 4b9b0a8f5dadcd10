"""When a run lets the next one start."""

import itertools
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from tlslab.engine import concurrency_limits
from tlslab.results.model import Ledger


@pytest.mark.parametrize(("share", "seconds"), [(1.0, 3), (0.125, 17)])
def test_a_silent_run_keeps_its_place_for_longer_on_a_busy_machine(monkeypatch, share, seconds):
    monkeypatch.setattr(concurrency_limits, "time", SimpleNamespace(monotonic=itertools.count(1).__next__))
    monkeypatch.setattr(concurrency_limits, "share_of_a_core", lambda: share)
    turn = concurrency_limits.Turn(None)
    assert next(second for second in itertools.count() if turn.is_past_its_start(Ledger())) == seconds


def test_a_run_that_waits_for_the_server_is_past_its_start():
    assert concurrency_limits.Turn(None).is_past_its_start(Ledger(requests=1, idle=1))


class WouldWait(Exception):
    pass


def test_one_more_run_than_may_start_makes_its_sandbox_and_starts_when_a_core_is_free(monkeypatch):
    monkeypatch.setattr(concurrency_limits, "cores", lambda: 1)
    limits = concurrency_limits.Limits()
    limits.most_running = 8
    monkeypatch.setattr(limits._changed, "wait", Mock(side_effect=WouldWait))
    with limits.turn(0, False) as first, limits.turn(1, False) as second:
        limits.wait_to_start(first)
        with pytest.raises(WouldWait):
            limits.wait_to_start(second)
        limits.has_started(first)
        limits.wait_to_start(second)
        with limits.turn(2, False), pytest.raises(WouldWait), limits.turn(3, False):
            pass
