"""`--inject`: its words, how far the server skips for a made-up client, and replayed runs."""

import asyncio
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from replay import tlslab
from score import CASES, Scoring
from support import freeze, write
from tlslab.base.errors import UsageError
from tlslab.engine import rounds
from tlslab.spec.injections import KINDS, Injection, read_injection
from tlslab_server import injections
from tlslab_server.injections.clocked import HORIZON, Client
from tlslab_server.ledger import Ledger


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("latency=80ms", 0.08), (" Latency = 1.5 s", 1.5), ("rate_limit=2m", 120), ("outage=5", 5), ("drip", 2)],
)
def test_a_value_is_read_as_people_type_it(text, seconds):
    assert read_injection(text).value == seconds


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("stal", "The nearest are: stall"),
        ("dns", "slow-dns"),
        ("xyzzy", "The choices are: latency, slow-dns"),
        ("stall=3", "takes no value"),
        ("latency=80", "A bare number is seconds"),
        ("latency=nan", "from 1 ms to 5 s"),
        ("latency=", "latency=80ms"),
        ("stall,drip", "one kind"),
        ("all", "Name one kind"),
        ("all=3", "takes no value"),
    ],
)
def test_a_wrong_injection_is_refused_with_the_reason(text, said):
    with pytest.raises(UsageError, match=said):
        read_injection(text)


@given(st.sampled_from([kind for kind in KINDS.values() if kind.default]), st.data())
def test_an_injection_is_read_back_as_it_is_spelled(kind, data):
    milliseconds = data.draw(st.integers(round(kind.least * 1000), round(kind.most * 1000)))
    injection = Injection(kind.name, milliseconds / 1000)
    assert read_injection(str(injection)) == injection


@pytest.mark.parametrize(
    "words",
    [
        ("--inject", "stall", "--network", "host"),
        ("--inject", "all", "--server", "all"),
        ("--inject", "all", "--write-fix", "fix.diff"),
        ("--soak",),
        ("--fail-on", "no-deadline"),
    ],
)
def test_options_that_do_not_go_together_are_refused(tmp_path, words):
    tlslab("repro", write(tmp_path / "app.py", ""), "--python", "3.11", *words, cwd=tmp_path, status=2)


def waited(kind, deadline=None, heartbeat=None, per_read=None):
    """Play a client with one spoiled request. Return when it gave up, or None, and the number of steps."""

    async def play():
        server = injections.made({"kind": kind, "value": KINDS[kind].default}, Ledger())
        server.struck, wait, last_byte = 1, server.begin_wait(1), 0
        for steps in range(10_000):
            now = server.moved
            ends = [end for end in (deadline, per_read and last_byte + per_read) if end]
            if any(end <= now for end in ends):
                return now, steps
            timers = [end - now for end in ends] + ([heartbeat] if heartbeat else [])
            byte = getattr(server, "_next_byte", None)
            if server.advance(Client(min(timers, default=None)))[1]:
                assert server.now() - wait.began >= HORIZON
                return None, steps
            last_byte = server.moved if byte and byte.done() else last_byte
        raise AssertionError("it never ended")

    return asyncio.run(play())


@given(
    st.sampled_from(["stall", "drip"]),
    st.integers(1, 3600),
    st.sampled_from([None, 0.001, 0.1, 1, 60]),
)
def test_a_deadline_is_never_taken_for_none_and_is_measured_closely(kind, deadline, heartbeat):
    seconds, _ = waited(kind, deadline, heartbeat)
    assert deadline <= seconds <= 1.06 * deadline + 2


@pytest.mark.parametrize("heartbeat", [None, 0.001, 1, 60])
def test_no_deadline_takes_few_steps(heartbeat):
    seconds, steps = waited("stall", heartbeat=heartbeat)
    assert seconds is None and steps < 600


def test_a_far_deadline_is_waited_for():
    assert waited("stall", 7200)[0] == pytest.approx(7200, abs=1)
    assert waited("stall", 5400, heartbeat=1)[0] == pytest.approx(5400, rel=0.06)


@pytest.mark.parametrize(("timeout", "ends"), [(1, True), (3, False), (5, False), (300, False)])
def test_a_drip_outlasts_any_read_timeout_that_is_longer_than_its_gap(timeout, ends):
    assert (waited("drip", per_read=timeout)[0] is not None) == ends


def test_the_clock_stands_still_while_the_server_owes_an_answer_or_has_just_acted():
    ledger = Ledger()
    server = injections.made({"kind": "stall", "value": None}, ledger)
    server.struck = 1
    server.begin_wait(1)
    request = ledger.arrived(delayed=True)
    assert [server.advance(Client(30)) for _ in range(3)] == [(0, "")] * 3
    ledger.left(request, answered=True)
    assert [server.advance(Client(30)) for _ in range(2)] == [(0, ""), (30, "")]


def test_a_dropped_connection_is_named_and_its_fix_proven():
    assert Scoring(CASES["idle-drop-requests-session"], "local", tlslab=tlslab).shortfalls() == []


@pytest.fixture
def repro(tmp_path):
    def run(code, *words, **options):
        write(tmp_path / "app.py", f'import os, requests\nURL = os.environ["TLSLAB_URL"] + "/get"\n{code}')
        pins = freeze(tmp_path, "requests==2.34.2", "urllib3==2.8.1")
        command = partial(tlslab, "repro", "app.py", "-r", pins, "--python", "3.11", cwd=tmp_path)
        return command(*words, **options)

    return run


def test_a_call_with_a_deadline_has_no_finding_though_its_timeout_ends_the_script(repro):
    run = repro("requests.get(URL, timeout=600)\n", "--inject", "stall", "--fail-on", "any")
    assert (run.first["verdict"], run.first["findings"], run.first["fixes"]) == ("ok", [], [])
    assert "a deadline of 600 s" in run.prose


def test_a_call_behind_one_that_times_out_is_tested_in_a_later_round(repro):
    code = "requests.get(URL, timeout=5)\nrequests.get(URL)\n"
    run = repro(code, "--inject", "stall", "--budget", "0", "--fail-on", "no-deadline", status=1)
    assert [found["kind"] for found in run.first["findings"]] == ["no-deadline"]
    assert "app.py:4" in run.first["cause"]["text"]


def test_a_script_with_more_calls_than_rounds_is_told_so(repro, monkeypatch):
    monkeypatch.setattr(rounds, "MOST_ROUNDS", 2)
    code = "for page in 'abc':\n    requests.get('https://api.example/' + page, timeout=5)\n"
    assert "Later calls went untested" in repro(code, "--inject", "stall").prose


def test_a_bug_in_the_handling_of_a_timeout_stays_an_error(repro):
    code = "try:\n    reply = requests.get(URL, timeout=5)\nexcept requests.Timeout:\n    print(reply)\n"
    run = repro(code, "--inject", "stall", "--budget", "0")
    assert (run.first["verdict"], run.first["error"].partition(":")[0]) == ("error", "NameError")


def test_a_lone_thread_that_hangs_shares_its_session_with_nobody(repro):
    code = "import time\nsession = requests.Session()\nsession.get(URL)\ntime.sleep(2)\nsession.get(URL)\n"
    run = repro(code, "--inject", "idle-drop", "--budget", "0")
    assert [found["kind"] for found in run.first["findings"]] == ["no-deadline"]


def test_the_grid_says_what_a_script_survives(repro):
    run = repro("requests.get(URL, timeout=5)\n", "--inject", "all")
    assert [cell["settings"]["inject"] for cell in run.cells] == list(KINDS)
    for row in (
        "stall gives up",
        "drip no no-deadline at app.py:3",
        "idle-drop untested",
        "dead-ipv6 slowly",
    ):
        assert row in run.prose
