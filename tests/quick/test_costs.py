"""Which costs are faults, in which order, and with which figures."""

import pytest

from tlslab.analysis import findings
from tlslab.analysis.result import result_of, with_findings
from tlslab.execution.observation import Ending, Observation
from tlslab.results.model import Ledger
from tlslab.spec.cell import Cell, Label, Recipe

CELL = Cell(Label("app.py"), Recipe("3.12"))
MB = 1_000_000


def loads(count, each, after=0):
    return [{"kind": "ca-load", "cpu_seconds": each, "cpu_before": after + n * each} for n in range(count)]


def handshakes(count, each):
    return [{"kind": "handshake", "site": 0, "cpu_seconds": each, "replaces": n > 0} for n in range(count)]


def costs(events, cpu, connections=0, **keys):
    ledger = Ledger(connections=connections, requests=connections, peak_in_flight=1)
    seen = Observation(Ending(cpu_seconds=cpu), ledger, events, **keys)
    found = with_findings(CELL, result_of(CELL, seen), seen, is_watched=True).findings
    return [one for one in findings.typed(found) if one.kind in ("ca-loads", "connections")]


def test_a_heavy_start_up_does_not_hide_many_loads():
    first, second = costs(handshakes(150, 0.001) + loads(150, 0.008, after=13), cpu=15, connections=150)
    assert (first.kind, first.remark, second.kind) == ("ca-loads", False, "connections")
    assert "150 times" in first.text and "8% of the CPU (60% after start-up)" in first.text


@pytest.mark.parametrize(("load", "first"), [(0.02, "ca-loads"), (0.005, "connections")])
def test_the_dearer_cost_comes_first(load, first):
    assert costs(loads(50, load) + handshakes(50, 0.01), cpu=2, connections=50)[0].kind == first


def test_slight_costs_are_remarks():
    found = costs(loads(40, 0.005) + handshakes(40, 0.002), cpu=20, connections=40)
    assert [(one.kind, one.remark) for one in found] == [("ca-loads", True), ("connections", True)]


def test_many_loads_of_one_certificate_are_no_finding():
    assert costs(loads(100, 0.0002, after=0.9), cpu=1) == []


def test_the_connections_are_as_many_as_the_server_saw():
    (found,) = costs(handshakes(316, 0.002), cpu=5, connections=600)
    assert "of 600 opened" in found.text and "cut short" not in found.text
    assert "cut short" in costs(handshakes(316, 0.002), cpu=5, connections=316, timed_out=True)[0].text


@pytest.mark.parametrize(
    ("sizes", "said"),
    [
        ([(n, n + 1) for n in range(40)], "grew by 40 MB"),
        ([(n, n + 4) for n in range(40)], "grew by 43 MB"),  # four threads at a time
        ([(50, 51)] * 40, None),  # each context is freed
    ],
)
def test_the_memory_that_loads_keep_is_counted_once(sizes, said):
    events = [
        load | {"resident": [a * MB, b * MB]} for load, (a, b) in zip(loads(40, 0.02), sizes, strict=True)
    ]
    (found,) = costs(events, cpu=1)
    assert said in found.text if said else "MB" not in found.text
