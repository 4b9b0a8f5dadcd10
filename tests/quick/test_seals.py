"""Which runs are sealed, and when sealed runs stand for the real one."""

import os
import sys
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from judgements import judgement
from tlslab.analysis import seal_effects
from tlslab.analysis.seal_effects import is_a_repeat_of, shows_fault_of
from tlslab.backends.docker import dns_forwarding
from tlslab.backends.host import Missing
from tlslab.base.data import SCRIPTS
from tlslab.engine.concurrency_limits import Limits
from tlslab.engine.sealing import Seals
from tlslab.execution.events import ProbeWarning
from tlslab.execution.launchers import may_drop_the_probe
from tlslab.execution.observation import Observation
from tlslab.spec.cell import Cell, Label, Recipe, ServerProfile, Workload


def seals(obstacle=None, is_isolated=False, allowed=False):
    backend = SimpleNamespace(is_isolated=is_isolated, obstacle_to_sealing=lambda: obstacle)
    made = Seals(SimpleNamespace(backend_of=lambda _: backend))
    made.record.side_effects_allowed = allowed
    return made


def cell(network=None, folder=None, script=Path("/app.py"), **label):
    workload = Workload(script, folder=folder)
    return Cell(Label("app", **label), Recipe("3.12"), workload, ServerProfile(network=network))


CELLS = st.builds(cell, st.sampled_from([None, "lab", "host"]), st.sampled_from([None, Path("/")]))


@given(st.lists(st.tuples(CELLS, st.booleans())), st.sampled_from([None, "no overlays"]), st.booleans())
def test_one_run_at_most_is_unsealed_whatever_is_asked(runs, obstacle, is_isolated):
    deciding, answers = seals(obstacle, is_isolated), []
    for each, is_first in runs:
        try:
            answers.append(deciding.admit(each, is_first))
        except Missing as refusal:
            assert obstacle in str(refusal) and "Docker" in str(refusal)
    assert answers.count(False) == deciding.record.unsealed_runs <= 1
    assert answers.count(True) == deciding.record.sealed_runs
    assert not (obstacle and deciding.record.sealed_runs)


@pytest.mark.parametrize(
    ("subject", "is_isolated", "is_sealed"),
    [
        (cell(), False, False),
        (cell("lab"), False, True),
        (cell("lab", Path("/")), False, False),
        (cell(), True, True),
        (cell("host"), True, False),
    ],
)
def test_the_first_run_is_real_on_the_hosts_network_and_in_place(subject, is_isolated, is_sealed):
    assert seals(is_isolated=is_isolated).admit(subject, is_first=True) == is_sealed


@pytest.mark.parametrize("own", [cell(is_built_in=True), cell(script=SCRIPTS / "any_client.py")])
def test_the_labs_own_code_needs_no_seal(own):
    deciding = seals("no overlays")
    assert [deciding.admit(own) for _ in range(3)] == [False] * 3
    assert not (deciding.record.unsealed_runs or deciding.takes_turns(own))


def test_allowed_side_effects_take_turns_unless_a_container_holds_them():
    assert seals(allowed=True).takes_turns(cell("lab"))
    assert seals(is_isolated=True, allowed=True).takes_turns(cell("host"))
    assert seals(is_isolated=True, allowed=True).admit(cell())


def test_an_unsealed_run_waits_for_the_other_and_a_sealed_one_does_not():
    limits, order = Limits(), []

    def second():
        with limits.turn(1, is_unsealed=True):
            order.append("second")

    with limits.turn(0, is_unsealed=True) as first:
        limits.has_started(first)
        (waiting := threading.Thread(target=second)).start()
        with limits.turn(2, is_unsealed=False):
            waiting.join(0.2)
            order.append("sealed")
    waiting.join()
    assert order == ["sealed", "second"]


def test_large_layers_lower_the_runs_at_once_to_no_less_than_one():
    limits = Limits()
    limits.run_at_most(0.4)
    limits.run_at_most(float("inf"))
    assert limits.most_running == 1


def result(verdict, error=None, line=1, **waits):
    findings = [
        {
            "kind": "blocking",
            "text": "",
            "seconds": seconds,
            "stack": [{"file": "a.py", "line": 1, "code": code}],
        }
        for code, seconds in waits.items()
    ]
    stack = [{"file": "a.py", "line": line, "owner": "script"}]
    return judgement(verdict=verdict, error=error, error_stack=stack, findings=findings)


def at_a_real_host(error):
    return result("error", error).but(reached=["api.example:443"])


def sent(verdict, requests):
    return judgement(verdict=verdict, server={"requests": requests})


def sealed_failure(error, *reached):
    seen = Observation(output=error, events=[{"kind": "reached", "what": what} for what in reached])
    warnings = [event.text for event in seal_effects.as_sealed(seen).of(ProbeWarning)]
    return judgement(verdict="error", error=error, warnings=warnings)


@pytest.mark.parametrize(
    ("real", "sealed", "counts"),
    [
        (sent("serial", 4), sent("concurrent", 4), True),
        (sent("serial", 4), sent("inconclusive", 0), False),
        (sent("ok", 1), sealed_failure("KeyError"), True),
        (sent("ok", 1), sealed_failure("sqlite3.DatabaseError: database disk image is malformed"), False),
        (result("error", "KeyError"), sealed_failure("URLError: [Errno 111] Connection refused"), False),
        (result("error", "KeyError"), sent("ok", 1), True),
    ],
)
def test_a_sealed_repeat_cannot_outvote_the_real_run_by_the_seals_doing(real, sealed, counts):
    assert is_a_repeat_of(real, sealed) == counts


def test_a_refused_connection_is_the_seals_for_certain_only_at_a_socket_of_the_hosts():
    error = "ConnectionRefusedError: [Errno 111] Connection refused"
    assert seal_effects.has_failed_by_the_seal(sealed_failure(error, "/run/db.sock"))
    assert not seal_effects.has_failed_by_the_seal(sealed_failure("KeyError", "/run/db.sock"))
    at_a_port = sealed_failure(error)
    assert not seal_effects.has_failed_by_the_seal(at_a_port) and "--network host" in at_a_port.warnings[0]


@pytest.mark.parametrize(
    ("command", "may"),
    [
        ("python app.py", False),
        ("pytest -q", False),
        ("python -uI app.py", True),
        ("sh start.sh", True),
        ("pytest python app.py", True),
    ],
)
def test_only_a_launcher_can_drop_the_probe(command, may):
    assert may_drop_the_probe(command.split(), f"{os.path.dirname(sys.executable)}:{os.defpath}") == may


@pytest.mark.parametrize(
    ("real", "sealed", "is_shown"),
    [
        (result("serial", get=5, query=1), result("serial", get=5), True),
        (result("serial", get=1, query=5), result("serial", get=1), False),
        (result("serial", get=5), result("error", "ConnectionRefusedError", get=5), False),
        (result("inconclusive", get=5), result("serial", get=5), True),
        (result("error", "Bad: localhost:1"), result("error", "Bad: localhost:2"), True),
        (result("error", "KeyError"), result("error", "ConnectionRefusedError"), False),
        (result("error", "RecursionError: too deep in comparison"), result("error", "RecursionError"), True),
        (result("error", "KeyError: 'a'"), result("error", "KeyError: 'b'", line=2), False),
        (result("error", "OSError: reset"), result("error", "OSError: [Errno 111] refused"), False),
        (result("error", "URLError: Hostname mismatch"), result("error", "URLError: no issuer"), False),
        (at_a_real_host("ssl.SSLError: no issuer"), result("error", "ssl.SSLError: no issuer"), False),
        (at_a_real_host("RecursionError"), result("error", "RecursionError"), True),
        (result("error", "KeyError"), result("unbuilt", "KeyError"), False),
    ],
)
def test_a_sealed_run_must_show_the_fault_that_the_account_leads_with(real, sealed, is_shown):
    assert shows_fault_of(real, sealed) == is_shown


@pytest.mark.parametrize(
    ("release", "drops"),
    [("20.10.24+dfsg1", True), ("24.0.9", False), ("25.0.5", True), ("26.1.2", True), ("26.1.3", False)],
)
def test_the_engines_that_drop_look_ups(release, drops):
    assert dns_forwarding.drops_look_ups(SimpleNamespace(about={"Version": release})) == drops
