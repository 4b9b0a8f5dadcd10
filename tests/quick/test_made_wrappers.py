"""Checks that the probe counts a construction once, whichever names its class has."""

import subprocess
import sys
from pathlib import Path

PROGRAM = """
import requests, urllib3
from tlslab_probe.watch import made
made._note = lambda role, watched, *rest: print(watched)
made.install()
urllib3.PoolManager()
"""


def test_a_class_that_requests_also_offers_is_counted_once() -> None:
    probe = Path(__file__).parents[2] / "probe"
    output = subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=probe, text=True)
    assert output.split() == ["urllib3.PoolManager"]
