"""Which of a run's troubles a fix has to cure."""

import pytest

from judgements import judgement
from tlslab.analysis import sites
from tlslab.analysis.faults import faults_of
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
