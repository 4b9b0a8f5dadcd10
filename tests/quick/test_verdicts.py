from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tlslab.analysis.judgement import Judgement
from tlslab.analysis.result import combined, result_of
from tlslab.analysis.status import status_of
from tlslab.analysis.verdict import Held, alone_gate, judge, peak_gates
from tlslab.execution.events import parse_events
from tlslab.execution.observation import Ending, Observation
from tlslab.results.model import HEALTHY, CellResult, Finding, Ledger, Results
from tlslab.spec.cell import Cell, Label, Load, Recipe, Remarks, Workload

CELL = Cell(Label("test"), Recipe("3.7"), load=Load(count=10, overlap=True, timeout=8))
UNDECLARED = CELL.but(load=Load(timeout=8))


def seen(peak=0, requests=10, events=(), **changes):
    ledger = Ledger(requests=requests, delayed=requests, answered=requests, peak_in_flight=peak)
    return replace(Observation(Ending(pid=1), ledger, list(events)), **changes)


def error(text, source="request", pid=1):
    return {"kind": "error", "source": source, "text": text, "stack": [], "pid": pid}


@pytest.mark.parametrize(
    ("cell", "observation", "verdict"),
    [
        (CELL, seen(10), "concurrent"),
        (CELL, seen(9), "partial"),
        (CELL, seen(1), "serial"),
        (UNDECLARED, seen(2), "concurrent"),
        (CELL, seen(1, requests=1), "ok"),
        (CELL, seen(0, requests=0), "inconclusive"),
        (CELL.but(load=Load(traffic=False)), seen(0, requests=0), "ok"),
        (CELL, seen(10, events=[error("Swallowed")]), "error"),
        (CELL, seen(10, ending=Ending(status=3)), "error"),
        (CELL, seen(10, ending=Ending(status=None, signal="SIGSEGV")), "crash"),
        (CELL, seen(10, ending=Ending(status=None, signal="SIGTERM"), stopped=True), "concurrent"),
        (CELL, seen(ledger=Ledger(requests=1, idle=7), timed_out=True), "hang"),
        (CELL, seen(ledger=Ledger(answered=3, longest_request=0.1, idle=5), timed_out=True), "hang"),
        (CELL, seen(ledger=Ledger(answered=7, longest_request=1, idle=0.9), timed_out=True), "inconclusive"),
        (CELL, seen(ledger=Ledger(answered=1, longest_request=4, idle=3), timed_out=True), "inconclusive"),
    ],
)
def test_each_verdict(cell, observation, verdict):
    assert judge(cell, observation).verdict == verdict


def test_the_exception_that_ended_the_script_outranks_a_swallowed_one():
    events = [error("First"), error("Child's", "script", pid=2), error("Fatal", "script")]
    assert judge(CELL, seen(events=events)).error == "Fatal"
    assert judge(CELL, seen(events=events[:2])).error == "Child's"


def test_a_command_in_the_users_own_folder_is_never_gated():
    assert peak_gates(CELL, seen(1))
    assert not peak_gates(CELL.but(workload=Workload(command=("gunicorn",), folder=Path())), seen(1))


def test_a_peak_that_most_requests_had_no_part_in_is_tested_by_a_gate():
    ledger = Ledger(requests=50, delayed=50, answered=50, peak_in_flight=2, alone=48, middle_alone=[25])
    warm_up = seen(ledger=ledger)
    assert alone_gate(UNDECLARED, warm_up, Held()).holds == (25,)
    assert judge(UNDECLARED, warm_up, Held(stayed_alone=True)).verdict == "partial"
    assert judge(UNDECLARED, warm_up, Held(stayed_alone=False)).verdict == "concurrent"
    assert alone_gate(UNDECLARED, seen(ledger=ledger.model_copy(update={"alone": 3})), Held()) is None


observations = st.builds(
    seen,
    peak=st.integers(1, 12),
    requests=st.integers(0, 12),
    events=st.lists(st.just(error("Boom")), max_size=1),
    ending=st.sampled_from([Ending(pid=1), Ending(status=1), Ending(status=None, signal="SIGABRT")]),
    timed_out=st.booleans(),
)


@given(observations, st.floats(0, 1e4), st.sampled_from(["serial", "concurrent", None]))
def test_neither_time_nor_expectation_changes_a_verdict(observation, seconds, expect):
    slow = replace(observation, ending=replace(observation.ending, seconds=seconds, cpu_seconds=seconds))
    assert judge(CELL.but(remarks=Remarks(expect=expect)), slow) == judge(CELL, observation)


@given(observations, st.integers(0, 12))
def test_a_failure_is_never_healthy(observation, gate):
    has_failed = observation.events or observation.timed_out or observation.ending.status != 0
    assert not (has_failed and judge(CELL, observation, Held(gate)).verdict in HEALTHY)


@given(observations, st.integers(0, 12))
def test_the_gate_only_ever_raises_overlap(observation, gate):
    order = ["serial", "partial", "concurrent"]
    before, after = judge(CELL, observation).verdict, judge(CELL, observation, Held(gate)).verdict
    assert order.index(after) >= order.index(before) if before in order else after == before


def test_marked_work_is_timed_and_named_parts_count_no_loads():
    lines = [
        '{"kind": "start", "python": "3.7.2"}',
        '{"kind": "ca-load"}',
        '{"kind": "work", "seconds": 1, "cpu_seconds": 0.5}',
        '{"kind": "work-start", "name": "threads"}',
        '{"kind": "ca-load"}',
        '{"kind": "work", "name": "threads", "seconds": 9, "cpu_seconds": 9}',
        '{"kind": "work", "seconds": 2, "cpu_seconds": 0.25}',
        '{"kind": "work", "seconds": "soon"}',
        '{"kind": "note", "name": "cut sh',
    ]
    result = result_of(CELL, seen(10, events=parse_events(lines)))
    assert (result.seconds, result.cpu_seconds, result.ca_loads) == (3, 0.75, 1)
    assert result.parts["threads"].seconds == 9


def test_a_race_that_shows_once_decides_the_repeats():
    runs = [Judgement(verdict=v, seconds=s) for v, s in (("ok", 1), ("crash", 9), ("ok", 2))]
    result = combined(runs)
    assert (result.verdict, result.seconds) == ("crash", 2)
    assert [sample.verdict for sample in result.samples] == ["ok", "crash", "ok"]


@pytest.mark.parametrize(
    ("pairs", "status"),
    [
        ([("serial", "serial"), ("error", None), ("skipped", None)], 0),
        ([("serial", "concurrent")], 1),
        ([("serial", "concurrent"), ("unbuilt", None)], 125),
        ([("skipped", "ok")], 125),
    ],
)
def test_exit_status(pairs, status):
    cells = [CellResult(id="a", verdict=got, expected=wanted) for got, wanted in pairs]
    assert status_of(Results(format=1, cells=cells)) == status


@pytest.mark.parametrize(
    ("fields", "fail_on", "status"),
    [
        ({"findings": [Finding(kind="blocking", text="")]}, [], 0),
        ({"findings": [Finding(kind="blocking", text="")]}, ["blocking"], 1),
        ({"findings": [Finding(kind="blocking", text="")]}, ["any"], 1),
        ({"findings": [Finding(kind="blocking", text="")]}, ["queueing"], 0),
        ({"findings": [Finding(kind="queueing", text="", remark=True)]}, ["queueing", "any"], 0),
        ({"findings": [Finding(kind="untested", text="", remark=True)]}, ["any"], 0),
        ({"findings": [Finding(kind="untested", text="", remark=True)]}, ["untested"], 1),
        ({"verdict": "error", "exit_status": 1}, ["blocking"], 1),
        ({"verdict": "crash"}, ["blocking"], 1),
        ({"verdict": "error", "exit_status": 0, "error_source": "request"}, ["blocking"], 0),
    ],
)
def test_fail_on(fields, fail_on, status):
    cell = CellResult(id="a", **{"verdict": "ok"} | fields)
    assert status_of(Results(format=1, cells=[cell]), fail_on) == status
