from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tlslab.analysis.result import combined, result_of
from tlslab.analysis.verdict import judge, needs_gate
from tlslab.cli.session import status_of
from tlslab.execution.observation import Ending, Observation, parse_events
from tlslab.results.model import HEALTHY, CellResult, Ledger
from tlslab.spec.cell import Cell, Program, Recipe

CELL = Cell("test", "test", Recipe("3.7"), count=10, overlap=True, timeout=8)
UNDECLARED = CELL.but(count=None, overlap=False)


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
        (CELL.but(traffic=False), seen(0, requests=0), "ok"),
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
    assert judge(CELL, seen(events=events[:2])).error == "First"


def test_a_command_is_never_gated():
    assert needs_gate(CELL, seen(1))
    assert not needs_gate(CELL.but(in_place=True, program=Program(("gunicorn",))), seen(1))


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
    assert judge(CELL.but(expect=expect), slow) == judge(CELL, observation)


@given(observations, st.integers(0, 12))
def test_a_failure_is_never_healthy(observation, gate):
    has_failed = observation.events or observation.timed_out or observation.ending.status != 0
    assert not (has_failed and judge(CELL, observation, gate).verdict in HEALTHY)


@given(observations, st.integers(0, 12))
def test_the_gate_only_ever_raises_overlap(observation, gate):
    order = ["serial", "partial", "concurrent"]
    before, after = judge(CELL, observation).verdict, judge(CELL, observation, gate).verdict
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
    runs = [CellResult(id="a", verdict=v, seconds=s) for v, s in (("ok", 1), ("crash", 9), ("ok", 2))]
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
    assert status_of([CellResult(id="a", verdict=got, expected=wanted) for got, wanted in pairs]) == status
