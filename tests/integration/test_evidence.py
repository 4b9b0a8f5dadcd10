"""What the closely observed run reports of the user's code: the lines that ran, and the clients made."""

import subprocess
import sys

import pytest

from support import ROOT, write
from tlslab.analysis import made
from tlslab.execution.events import Error, parse_events
from tlslab.execution.observation import Observation

EVERYWHERE = """
import multiprocessing, os, threading

def in_a_thread():
    return "ran"

def in_a_worker(_):
    return "ran"

def unused():
    return "never"

if not os.getpid():
    unused("never")
thread = threading.Thread(target=in_a_thread)
thread.start()
thread.join()
with multiprocessing.get_context("fork").Pool(1) as pool:
    pool.map(in_a_worker, [1])
"""
CONNECTIONS = """
from http.client import HTTPSConnection

class Own(HTTPSConnection):
    def __init__(self, host):
        HTTPSConnection.__init__(self, host, timeout=7)

def connect(host):
    return Own(host)

for number in range(5):
    connect("secret-%d.example" % number)
"""
COMPUTING = """
import asyncio

async def main():
    for number in range(100000):
        pass

asyncio.run(main())
"""


@pytest.fixture
def observe(tmp_path):
    def observe(script, watchers="timeline"):
        write(tmp_path / "app.py", script)
        events, probe = write(tmp_path / "events", ""), ROOT / "probe"
        variables = {"PYTHONPATH": str(probe), "TLSLAB_EVENTS": str(events), "TLSLAB_WATCH": watchers}
        subprocess.run(
            [sys.executable, probe / "launch.py", "app.py"], cwd=tmp_path, env=variables, timeout=120
        )
        return Observation(events=parse_events(events.read_text().splitlines()))

    return observe


def test_lines_are_seen_in_threads_and_in_workers_that_are_killed(observe):
    lines = dict(enumerate(EVERYWHERE.lstrip().splitlines(), 1))
    ran = made.lines_run(observe(EVERYWHERE))["app.py"]
    assert ran == {number for number, line in lines.items() if line and "never" not in line}


def test_the_lines_of_a_process_that_was_killed_are_unknown(observe):
    assert made.lines_run(observe("import os\nos.kill(os.getpid(), 9)\n")) is None


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="it has sys.monitoring, and needs no tracer")
def test_the_tracer_gives_way_to_another_and_to_the_sampler(observe):
    assert made.lines_run(observe("import sys\nsys.settrace(lambda *_: None)\nprint()\n")) is None
    assert made.lines_run(observe(COMPUTING, "timeline sampler")) is None
    assert made.lines_run(observe(COMPUTING))


def test_a_recursion_error_is_the_scripts_own(observe):
    script = "class A:\n    x = property(lambda self: A.x.__get__(self))\n\nA().x\n"
    script = "for _ in range(30000):\n    len('')\n" + script  # by now the timeline follows no more calls
    watched, plain = (observe(script, one).first(Error).text for one in ("timeline sampler", ""))
    assert watched == plain


def test_a_subclass_is_known_by_what_it_builds_and_no_text_is_shown(observe):
    seen = observe(CONNECTIONS)
    (making,) = made.makings(seen)
    assert (making.callee, making.count, making.varying) == ("__main__.Own", 5, {"host"})
    assert [frame.function for frame in making.stacks[0]] == ["<module>", "connect"]
    assert making.arguments == {"host": "<str>", "timeout": "<int>"}
    assert {(built.base, built.count) for built in making.built} == {
        ("http.HTTPConnection", 5),
        ("ssl.SSLContext", 5),
    }
    assert "secret-0" not in str(seen.events)


def test_a_run_with_only_the_other_watchers_reports_neither(observe):
    seen = observe(CONNECTIONS, "sampler connections")
    assert (made.lines_run(seen), made.makings(seen)) == (None, [])
