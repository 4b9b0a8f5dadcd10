"""Checks that the probe counts a construction once, whichever names its class has and whoever makes it."""

import subprocess
import sys
from pathlib import Path

import pytest

PROBE = Path(__file__).parents[2] / "probe"
PROGRAM = """
import requests, urllib3
from tlslab_probe.watch import made
made._note = lambda role, watched, *rest: print(watched)
made.install()
urllib3.PoolManager()
"""
# Each thread is held as it makes the first tally of a call, or of a part, until all have got there.
AT_ONCE = """
import sys, threading
import requests
from tlslab_probe import frames
from tlslab_probe.watch import made

events, together, mine = [], threading.Barrier(4), threading.local()
made.emit = lambda kind, **fields: events.append(dict(fields, kind=kind))
frames.owner = lambda code: "script" if code.co_name == "work" else "lib" * ("requests" in code.co_filename)
make_tally, held_in = made.Tally, {"call": "__init__", "part": "note_built"}[sys.argv[1]]

def tally(key, given, with_numbers):
    if sys._getframe(1).f_code.co_name == held_in and not vars(mine):
        mine.has_waited = True
        together.wait(30)
    return make_tally(key, given, with_numbers)

def work():
    requests.Session()

made.Tally = tally
finish = made.install()
threads = [threading.Thread(target=work) for _ in range(4)]
[thread.start() for thread in threads]
[thread.join() for thread in threads]
finish()
names = {one["key"]: one.get("base", "call") for one in events if one["kind"] in ("making", "built")}
for key, name in names.items():
    print(name, max(one.get("count", 1) for one in events if one["key"] == key))
"""


def test_a_class_that_requests_also_offers_is_counted_once() -> None:
    output = subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=PROBE, text=True)
    assert output.split() == ["urllib3.PoolManager"]


@pytest.mark.parametrize("first", ["call", "part"])
def test_threads_that_are_all_the_first_to_make_a_client_are_all_counted(first: str) -> None:
    output = subprocess.check_output([sys.executable, "-c", AT_ONCE, first], cwd=PROBE, text=True)
    assert output.splitlines() == [
        "call 4",
        "requests.Session 4",
        "requests.HTTPAdapter 8",
        "urllib3.PoolManager 8",
    ]
