"""A count within the limit takes turns, or is refused at once."""

import threading

import pytest

from support import eventually
from tlslab.base.errors import UsageError
from tlslab.engine.concurrency_limits import Limits
from tlslab.execution import open_files
from tlslab.spec.cell import Load

SERVICE = "http://127.0.0.1:8000/"


@pytest.mark.parametrize(("url", "most"), [(None, 3968), (SERVICE, 1984)])
def test_a_count_past_the_open_files_is_refused_with_one_that_fits(url, most):
    with pytest.raises(UsageError, match=f"allows 4096. Give --count {most} or less"):
        open_files.check(Load(count=most + 1, overlap=True, url=url), 4096)
    open_files.check(Load(count=most, overlap=True, url=url), 4096)


def test_a_count_that_is_not_in_flight_at_once_needs_no_files():
    assert open_files.is_modest(Load(count=10_000))
    assert not open_files.is_modest(Load(count=10_000, overlap=True))


def test_large_loads_take_turns():
    limits, order = Limits(), []

    def second():
        with limits.turn(limits.ticket(), False, 10_000):
            order.append("second")

    with limits.turn(limits.ticket(), False, 10_000) as first:
        limits.has_started(first)
        (waiter := threading.Thread(target=second)).start()
        eventually(lambda: limits._waiting or order)
        order.append("first")
    waiter.join()
    assert order == ["first", "second"]
