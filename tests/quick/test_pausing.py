"""The probe keeps the GIL only where it cannot then be locked out by a script that computes."""

import os
import sys

import pytest

import fake_system  # noqa: F401  (it imports the probe)
from tlslab_probe import frames, pausing


@pytest.fixture
def script_sleeps(monkeypatch):
    """The counts of the script's sleeps that are to come. The last one stays."""
    readings = [1]
    monkeypatch.setattr(pausing, "script_sleeps", lambda: readings.pop(0) if readings[1:] else readings[0])
    usual = sys.getswitchinterval()
    pausing.note_script_sleeps()
    yield readings
    sys.setswitchinterval(usual)


def is_paused():
    return sys.getswitchinterval() == pausing.LONGEST_PAUSE


def test_a_pause_leaves_the_scripts_switch_interval_as_it_was(script_sleeps):
    for microseconds in range(1, 2000):
        sys.setswitchinterval((microseconds + 0.5) / 1e6)
        before = sys.getswitchinterval()
        with pausing.script_paused():
            with pausing.script_paused():
                assert is_paused()
            assert is_paused()
        assert sys.getswitchinterval() == before


@pytest.mark.parametrize("readings", [[2], [1, 2]], ids=["computes", "wakes as the pause begins"])
def test_a_script_that_may_be_waiting_for_the_gil_is_not_paused(script_sleeps, readings):
    script_sleeps[:] = readings
    with pausing.script_paused():
        assert not is_paused()


@pytest.mark.parametrize("wakings", [0, 1])
def test_a_look_at_a_file_interrupts_the_pause_which_goes_on_if_the_script_slept(
    script_sleeps, wakings, monkeypatch, tmp_path
):
    during = []

    def exists(_):
        during.append(is_paused())
        script_sleeps[0] += wakings
        return False

    with pausing.script_paused(), monkeypatch.context() as patch:
        patch.setattr(os.path, "exists", exists)
        frames.place(str(tmp_path / "app.py"))
        assert (during, is_paused()) == ([False], not wakings)
    assert not is_paused()
