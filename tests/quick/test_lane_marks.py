"""The probe's parts of the picture: a lane's marks, what a stack waits for, and who held the thread."""

import itertools
import json
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fake_system import FakeScheduler, FakeSystem, Step
from tlslab.analysis.activity import activity_in
from tlslab.execution.observation import Observation
from tlslab_probe import events, frames
from tlslab_probe.watch import background, heap, lane_states, sampler, schedulers, socket_layers
from tlslab_probe.watch.holding import Holding
from tlslab_probe.watch.lane_marks import MAX_MARKS, Lane

SPANS = st.lists(st.tuples(st.sampled_from([0.001, 0.01, 0.3]), st.sampled_from("abc")), max_size=400)


@settings(derandomize=True, deadline=None)
@given(SPANS, SPANS)
def test_a_lane_stays_small_and_in_order_and_keeps_a_long_span(before, after):
    lane, at = Lane("task"), 0.0
    for seconds, state in [*before, (100, "long"), (0.01, "a"), *after]:
        lane.mark(at, state, None)
        at += seconds
        assert len(lane.marks) <= MAX_MARKS
    pairs = list(itertools.pairwise(lane.marks))
    assert lane.marks[0][0] == 0 and all(one[0] < other[0] for one, other in pairs)
    assert [other[0] - one[0] for one, other in pairs if one[1] == "long"] == [pytest.approx(100)]


def stack(tmp_path, line, *calls):
    """Return the positions of a user's line, and of the library's functions below it."""
    (script := tmp_path / "app.py").write_text(line)
    below = [(path if "/site-packages/" in path else frames.STDLIB + path, name) for path, name in calls]
    return [
        (compile("", path, "exec").replace(co_name=name), 1) for path, name in [(str(script), "job"), *below]
    ]


POOL = ("/site-packages/urllib3/connectionpool.py", "_get_conn")
WAIT = ("threading.py", "wait")


@pytest.mark.parametrize(
    ("line", "calls", "state"),
    [
        ("get(url)", [("socket.py", "readinto"), ("ssl.py", "read")], "network"),
        ("get(url)", [POOL, ("queue.py", "get"), WAIT], "turn"),
        ("with self.guard:", [], "turn"),
        ("time.sleep(3)", [], "sleeping"),
        ("get(url)", [("/site-packages/urllib3/util/retry.py", "sleep")], "sleeping"),
        ("jobs.get()", [("queue.py", "get"), WAIT], "others"),
        ("run(command)", [("subprocess.py", "communicate"), ("selectors.py", "select")], "others"),
        ("await get(url)", [("/site-packages/client/pool.py", "connect")], "unknown"),
        ("cursor.execute(query)", [], "unknown"),
        ("sys.stdin.read()", [], "unknown"),
    ],
)
def test_a_stack_says_what_it_waits_for_or_stays_unknown(tmp_path, line, calls, state):
    assert lane_states.reason(stack(tmp_path, line, *calls)) == state


def test_a_parked_unit_waited_its_turn_only_since_the_sockets_were_last_polled():
    holding = Holding()
    holding.add("one", 1, 1.0, 2.0)
    holding.add("two", 2, 2.0, 3.0)
    assert [holding.held_from(parked) for parked in (0.5, 2.5, 3.5)] == [1.0, 2.5, None]
    holding.add("two", 3, 3.0, 4.0)
    assert holding.held_from(0.5) == 2.0
    holding.look(None)
    holding.look(None)
    assert holding.held_from(0.5) is None


def test_the_layers_of_a_socket_are_the_longest_way_in():
    def layer(name, module, **inner):
        made = type(name, (), {"recv": None, "__module__": module})()
        vars(made).update(inner)
        return made

    green = layer("socket", "gevent._socket3", native=layer("socket", "_socket"))
    outer = layer("Wrapped", "client", socket=green, tls=layer("Connection", "tls", socket=green), size=3)
    assert socket_layers.layers(outer) == ["client.Wrapped", "tls.Connection", "gevent._socket3.socket"]


@pytest.mark.parametrize(("others_ready", "state"), [(True, "blocking"), (False, "network")])
def test_a_wait_blocks_only_if_the_sampler_saw_others_ready(tmp_path, monkeypatch, others_ready, state):
    wait = Step("wait", 0.5, turn=1, others_ready=others_ready, calls=((frames.STDLIB + "ssl.py", "read"),))
    system = FakeSystem([Step("idle", 0.1), wait, Step("idle", 0.1)])
    monkeypatch.setattr(events, "PATH", str(tmp_path / "events"))
    monkeypatch.setattr(heap, "instances", system.search)
    monkeypatch.setattr(schedulers, "running", [FakeScheduler(system)])
    monkeypatch.setattr(schedulers, "install", lambda: None)
    monkeypatch.setattr(frames, "main_thread", [system.ident])
    monkeypatch.setattr(socket_layers, "classes", SimpleNamespace(on_socket=[]))
    for name, value in {"_watchers": [], "_start": lambda: None, "follow_forks": lambda _: None}.items():
        monkeypatch.setattr(background, name, value)
    finish = sampler.install(system)
    system.run(*background._watchers)
    finish()
    seen = Observation(events=list(map(json.loads, (tmp_path / "events").read_text().splitlines())))
    (lane,) = activity_in(seen, None).lanes
    assert [(span.state, span.end - span.start) for span in lane.spans] == [
        (state, pytest.approx(0.5, abs=0.03))
    ]
