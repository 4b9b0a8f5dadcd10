"""The watchers in the lab's own interpreters. tests/integration runs every script in the host's Python."""

import pytest

from tlslab.analysis import findings
from tlslab.engine.session import Session
from tlslab.execution.launch import RunOptions
from tlslab.search.runner import Run, Watch
from watched import Script, schedulers
from watched.every_script import FAULTY, HEALTHY, on

HEALTHY_GEVENT, *OTHERS = on("2.7", HEALTHY)
LONG = [*OTHERS, *on("3.12", schedulers.HEALTHY), *on("2.6 with gevent", FAULTY)]
SCRIPTS = [
    *on("3.12", schedulers.BLOCKING),
    *on("2.7", FAULTY),
    HEALTHY_GEVENT,
    *on("2.6", FAULTY),
    *(pytest.param(script, marks=pytest.mark.long) for script in LONG),
]


@pytest.fixture(scope="module")
def session():
    with Session("local") as opened:
        yield opened


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.name)
def test_the_marked_lines_and_no_others_are_named_in_a_sandbox(session, script, tmp_path):
    watch = Watch.CLOSELY if script.lines("stale-reference") else Watch.FINDINGS
    script.check(session.result(Run(script.cell(tmp_path), 0, watch)))


PATCHING = """
import select, socket, time
class Socket(socket.socket): pass
socket.socket = Socket  # rebinding
import csv
for name in ["poll"]:
    setattr(select, name, None)  # rebinding
def patch():
    select.select = (  # rebinding
        len
    )
    yield
next(patch())
def idle(): return time.sleep
for _ in range(30000): idle()
import wave
for _ in range(30000):
    time.sleep
time.sleep = len  # rebinding
"""


@pytest.mark.parametrize("python", ["2.7", "3.12"])
@pytest.mark.parametrize("beside", [(), findings.watchers()], ids=["alone", "beside the sampler"])
def test_the_timeline_has_the_line_of_each_patch(session, python, beside, tmp_path):
    """Python 3.12 is followed by lines, and 2.7 by calls. The loop outlasts both beside the sampler."""
    script = Script("patching", PATCHING, python)
    result = session.runs.judged(script.cell(tmp_path), RunOptions((findings.TIMELINE, *beside)))
    assert [each.stack and each.stack[-1].line for each in result.timeline] == script.lines("rebinding")


def test_a_script_may_take_the_id_under_which_the_timeline_monitors_it(session, tmp_path):
    body = """
        import sys, time
        def mention(): return time.sleep
        mention()
        seen, events = [], sys.monitoring.events
        sys.monitoring.use_tool_id(4, "mine")
        for event in (events.PY_START, events.LINE):
            sys.monitoring.register_callback(4, event, lambda code, _: seen.append(code.co_name))
        sys.monitoring.set_events(4, events.PY_START)
        mention()
        assert seen == ["mention"], seen
        time.sleep = len
    """
    result = session.runs.judged(Script("monitoring", body).cell(tmp_path), RunOptions((findings.TIMELINE,)))
    assert (result.exit_status, [each.name for each in result.timeline]) == (0, ["time.sleep"]), result.output
