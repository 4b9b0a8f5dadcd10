"""Which of a run's troubles a fix has to cure."""

import pytest

from judgements import judgement
from tlslab.analysis import sites
from tlslab.analysis.faults import faults_of
from tlslab.analysis.oracle import Intent, Oracle, Outcome
from tlslab.execution.observation import Ending, Observation

LOADS = {"kind": "ca-loads", "text": "", "count": 40}
WAIT = {"kind": "blocking", "text": ""}


@pytest.mark.parametrize(
    ("run", "first"),
    [
        ({"findings": [LOADS]}, "ca-loads"),
        ({"findings": []}, "slow"),
        ({"findings": [WAIT, LOADS]}, "slow"),
        ({"findings": [LOADS], "settings": {"overlap": True}}, "slow"),
        ({"findings": [LOADS], "modules": ["gevent"]}, "slow"),
    ],
)
def test_a_serial_runs_costs_are_its_fault_only_if_nothing_was_meant_to_overlap(run, first):
    assert faults_of(judgement(verdict="serial", **run))[0].kind == first


def test_a_costs_share_leaves_out_the_cpu_of_the_tracer():
    seen = Observation(Ending(cpu_seconds=4), events=[{"kind": "traced", "cpu_seconds": 2}])
    assert sites.cpu_share(seen, 1) == 0.5


SERVER = {"requests": 6, "peak_in_flight": 1, "alone": 6, "connections": 6, "seconds": 3}


@pytest.mark.parametrize(
    ("verdict", "server", "after", "outcome"),
    [
        ("serial", {}, {}, Outcome.NO_FIX),
        ("serial", {}, {"packages": {"gevent": "1"}}, Outcome.NO_FIX),
        ("serial", {"seconds": 2.6, "alone": 5}, {"seconds": 1}, Outcome.NO_FIX),
        ("serial", {"peak_in_flight": 2}, {}, Outcome.HELPED),
        ("serial", {"alone": 2}, {}, Outcome.HELPED),
        ("serial", {"seconds": 1.5}, {}, Outcome.HELPED),
        ("concurrent", {}, {}, Outcome.CURED),
        ("concurrent", {}, {"packages": {"gevent": "1"}}, Outcome.NO_FIX),
        ("concurrent", {}, {"packages": {"gevent": "1"}, "seconds": 2}, Outcome.CURED),
    ],
)
def test_a_finding_that_went_needs_a_witness(verdict, server, after, outcome):
    run = {"verdict": verdict, "packages": {"gevent": "2"}, "seconds": 4}
    before = judgement(**run, server=SERVER, findings=[WAIT | {"seconds": 2}])
    assert (
        Oracle.of(before, Intent()).judge(judgement(**run | after, server=SERVER | server)).outcome == outcome
    )


@pytest.mark.parametrize(
    ("loads", "cpu", "outcome"), [(0, 2, Outcome.NO_FIX), (0, 1, Outcome.CURED), (1, 2, Outcome.CURED)]
)
def test_loads_that_the_probe_no_longer_sees_are_cured_only_if_their_time_went(loads, cpu, outcome):
    before = judgement(verdict="ok", findings=[LOADS | {"seconds": 1}], ca_loads=40, cpu_seconds=2)
    after = judgement(verdict="ok", packages={"client": "1"}, ca_loads=loads, cpu_seconds=cpu)
    assert Oracle.of(before, Intent()).judge(after).outcome == outcome
