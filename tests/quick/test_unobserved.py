"""A Python process that sends requests with no probe in it gets a finding, and fails --fail-on."""

import pytest

from tlslab.analysis import service_load
from tlslab.analysis.entries import entry_of
from tlslab.analysis.result import result_of, with_findings
from tlslab.analysis.status import reason_to_fail
from tlslab.execution.observation import Ending, Observation
from tlslab.reports import conclusion
from tlslab.results.model import Ledger
from tlslab.spec.cell import Cell, Label, Recipe

START = {"kind": "start", "python": "3.12.1", "address_space": 1}
QUIET = {"kind": "unprobed", "address_space": 2, "command": ["python", "-S", "a.py"], "has_connected": False}
SENDER = QUIET | {"has_connected": True}
ATTEMPTS = {"kind": "attempts", "count": 2}


def judged(events, status=0, **ledger):
    cell = Cell(Label("test"), Recipe("3.12"))
    seen = Observation(Ending(status=status), Ledger(requests=2, answered=2, **ledger), events)
    return entry_of(cell, with_findings(cell, result_of(cell, seen), seen, is_watched=False))


@pytest.mark.parametrize(
    ("events", "from_python", "fails"),
    [
        ([START, ATTEMPTS, SENDER], 0, True),
        ([], 2, True),
        ([START, QUIET], 2, True),
        ([START, ATTEMPTS, QUIET], 2, False),
        ([START], 2, False),
        ([QUIET], 0, False),
        ([START, SENDER | {"address_space": 1}], 0, False),
    ],
)
@pytest.mark.parametrize("kind", ["blocking", "any"])
def test_fail_on_does_not_pass_unobserved_requests(events, from_python, fails, kind):
    result = judged(events, from_python=from_python)
    assert ("unobserved" in (reason_to_fail(result, [kind]) or "")) == fails
    assert reason_to_fail(result, []) is None


def test_a_failed_run_has_the_finding_too():
    (finding,) = judged([SENDER], status=1).findings
    assert finding.kind == "untested"
    assert "(`python -S a.py`)" in finding.text and "without -S" in finding.text


def test_a_refusal_is_said_to_be_the_labs_limit():
    (finding,) = judged([START], status=1, refused={"more than 1000 headers": 2}).findings
    assert finding.kind == "untested"
    assert "more than 1000 headers. That is a limit of the lab" in finding.text


@pytest.mark.parametrize(
    ("error", "is_the_labs"), [("HTTP Error 431: Too Large", True), ("KeyError: 1", False)]
)
def test_no_fix_is_sought_for_an_error_that_a_refusal_caused(error, is_the_labs):
    event = {"kind": "error", "source": "script", "text": error, "stack": []}
    result = judged([START, event], status=1, refused={"more than 1000 headers": 1})
    assert service_load.is_misdirected(result) == is_the_labs
    assert "a limit of the lab" in conclusion.opening(result)


def test_the_account_opens_with_the_unobserved_process():
    assert "sent requests unobserved" in conclusion.opening(judged([START, SENDER]))
