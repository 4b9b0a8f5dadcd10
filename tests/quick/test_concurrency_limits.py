"""When a run that has sent nothing lets the next one start."""

import itertools
from types import SimpleNamespace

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
