"""Both ways to stop `doctor` ask for its report."""

import signal

import pytest

from tlslab.cli.printing import stop_signal

STOPS = (signal.SIGINT, signal.SIGTERM)


@pytest.mark.parametrize("number", STOPS)
def test_a_stop_signal_sets_the_event_and_interrupts_nothing(number):
    handlers = {each: signal.getsignal(each) for each in STOPS}
    try:
        stop = stop_signal()
        assert not stop.is_set() and signal.getsignal(number) != handlers[number]
        signal.raise_signal(number)
        assert stop.is_set()
    finally:
        for each, handler in handlers.items():
            signal.signal(each, handler)
