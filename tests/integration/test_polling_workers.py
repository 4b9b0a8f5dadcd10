"""The waits before and after a driver, beside a worker that sleeps between its looks for a job."""

import contextlib
import json
import subprocess
import sys

import pytest

from support import ROOT, environment
from tlslab.execution.service import _POLLS

PLAN = json.dumps({"ports": [], "postgres": []}).encode()
POLLER = """
import pathlib, sys, threading, time
print(flush=True)
while True:
    threading.Event().wait(float(sys.argv[2]))
    time.sleep(2)
    pathlib.Path(sys.argv[1]).touch()
    began = time.monotonic()
    while time.monotonic() < began + 0.1:
        pass
"""


@contextlib.contextmanager
def polling(mark, seconds_at_a_lock=0):
    command = [sys.executable, "-c", POLLER, mark, str(seconds_at_a_lock)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as worker:
        try:
            worker.stdout.readline()
            yield worker
        finally:
            worker.kill()


def step(name, worker, folder):
    command = [sys.executable, "-BS", ROOT / "probe/drive.py", name, str(worker.pid)]
    variables = environment(TLSLAB_EVENTS=folder / "events")
    return subprocess.run(command, input=PLAN, env=variables, timeout=60, check=False).returncode


@pytest.mark.parametrize("seconds_at_a_lock", [0, pytest.param(1.2, marks=pytest.mark.long)])
def test_a_rest_lasts_until_the_worker_has_looked_for_its_next_job(tmp_path, seconds_at_a_lock):
    with polling(tmp_path / "looked", seconds_at_a_lock) as worker:
        assert step("rest", worker, tmp_path) == _POLLS
        assert (tmp_path / "looked").exists()


def test_a_worker_that_wakes_only_to_sleep_again_is_up(tmp_path):
    (tmp_path / "events").touch()
    with polling(tmp_path / "looked") as worker:
        assert step("wait", worker, tmp_path) == 0
    assert "listens" in (tmp_path / "events").read_text()
