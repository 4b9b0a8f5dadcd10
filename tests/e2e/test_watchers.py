"""The watchers in the lab's own interpreters. tests/integration runs every script in the host's Python."""

import pytest

from tlslab.engine.session import Session
from tlslab.search.runner import Run, Watch
from watched import schedulers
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
