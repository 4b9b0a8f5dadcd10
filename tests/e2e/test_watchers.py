"""Runs each script under the watchers. Every marked line must be named, and no other."""

import pytest

from tlslab.engine.session import Session
from tlslab.results.model import own_frame
from tlslab.search.runner import Run, Watch
from watched import blocking, connections, healthy, queues, schedulers

KINDS = ("blocking", "queueing", "connections", "ca-loads", "shared-connection", "stale-reference")
FAULTY = [*schedulers.BLOCKING, *blocking.SCRIPTS, *queues.SCRIPTS, *connections.SCRIPTS]
HEALTHY = [*schedulers.HEALTHY, *healthy.SCRIPTS]


@pytest.fixture(scope="module")
def session():
    with Session("local") as opened:
        yield opened


def watched(session, script, folder, number=0):
    """Return the result of one watched run, and its faults of the watchers' kinds."""
    watch = Watch.CLOSELY if script.lines("stale-reference") else Watch.FINDINGS
    result = session.result(Run(script.cell(folder), -number, watch))
    assert result.python and not any("watch" in warning for warning in result.warnings), result
    return result, [found for found in result.findings if found.kind in KINDS and not found.remark]


@pytest.mark.parametrize("script", FAULTY, ids=lambda script: script.name)
def test_the_marked_lines_are_named(session, script, tmp_path):
    """Other tests can starve the sampler, so a miss gets another run. A false finding gets none."""
    marked = sorted((kind, line) for kind in KINDS for line in script.lines(kind))
    for number in range(3):
        result, faults = watched(session, script, tmp_path, number)
        named = sorted((found.kind, own_frame(found.stack).line) for found in faults)
        if not set(named) < set(marked):
            break
    assert named == marked, result.output
    assert script.says in faults[0].text
    if script.held is not None:
        assert (faults[0].held, getattr(faults[0], "setting", None)) == (script.held, script.setting)
    blocked = [found for found in faults if found.kind == "blocking"]
    assert [found.seconds for found in blocked] == sorted((found.seconds for found in blocked), reverse=True)
    assert (result.blocked_at and result.blocked_at.stack) == (blocked[0].stack if blocked else None)


@pytest.mark.parametrize("script", HEALTHY, ids=lambda script: script.name)
def test_a_healthy_script_is_not_accused(session, script, tmp_path):
    result, faults = watched(session, script, tmp_path)
    assert (result.exit_status, [found.text for found in faults]) == (0, []), result.output
