"""The sampler on a fake clock: what it counts for each line, on an idle machine and on a starved one."""

import json
from types import SimpleNamespace

import pytest
from pytest import approx

from fake_system import FakeScheduler, FakeSystem, Step
from tlslab.analysis.findings.blocking import WAITING_SECONDS
from tlslab_probe import costs, events, frames
from tlslab_probe.watch import background, heap, kernel, queues, sampler, schedulers

IDLE = Step("idle", 0.1)
STARVED = {"slowdown": 20, "search_cpu": 0.04}
"""As measured beside busy processes: a search of the heap takes 0.8 s."""


@pytest.fixture
def sampled(tmp_path, monkeypatch):
    """Runs steps under the sampler and the queue watcher. Returns the last event of each line and state."""

    def run(*steps, **machine):
        system = run.system = FakeSystem([IDLE, *steps, IDLE], **machine)
        scheduler, path, run.snapshots = FakeScheduler(system), tmp_path / "events", []
        path.write_text("")

        def snapshot(_):
            run.snapshots.append(system.step)
            with system.script_paused():
                system.search()

        monkeypatch.setattr(events, "PATH", str(path))
        monkeypatch.setattr(costs, "_sites", {})
        monkeypatch.setattr(heap, "instances", system.search)
        monkeypatch.setattr(schedulers, "running", [scheduler])
        monkeypatch.setattr(kernel, "another_thread_is_ready", lambda: system.state() == "R")
        monkeypatch.setattr(queues, "_report", snapshot)
        monkeypatch.setattr(schedulers, "install", lambda: None)
        monkeypatch.setattr(background, "_watchers", [])
        monkeypatch.setattr(background, "_start", lambda: None)
        monkeypatch.setattr(background, "follow_forks", lambda _: None)
        monkeypatch.setattr(queues.responses, "install", lambda: None)
        monkeypatch.setattr(queues.stalls, "install", lambda _: None)
        queues.install(system)
        finish = sampler.install(system)
        system.run(*background._watchers)
        finish()
        seen = [SimpleNamespace(**json.loads(line)) for line in path.read_text().splitlines()]
        lines = {each.site: each.stack[0]["line"] for each in seen if each.kind == "site"}
        return {(lines[each.site], each.state): each for each in seen if each.kind == "blocked"}

    return run


def turns(count, doing, seconds, **keys):
    return [Step(doing, seconds, turn=number + 1, **keys) for number in range(count)]


def held(lines):
    """Return the lines that held others up for long enough to be a finding."""
    return sorted(
        line for (line, state), each in lines.items() if state == "waiting" and each.held >= WAITING_SECONDS
    )


@pytest.mark.parametrize(("doing", "state"), [("wait", "waiting"), ("disk", "disk")])
def test_a_wait_is_timed_to_within_an_interval(sampled, doing, state):
    (found,) = sampled(*turns(3, doing, 0.2, line=7)).items()
    assert found[0] == (7, state)
    assert (found[1].count, found[1].is_ongoing) == (3, False)
    assert found[1].held == found[1].seconds == approx(0.6, abs=3 * background.INTERVAL)
    assert found[1].longest == approx(0.2, abs=background.INTERVAL)


def test_a_wait_with_nobody_ready_holds_nobody_until_somebody_is(sampled):
    alone = Step("wait", 0.3, turn=9, others_ready=False)
    assert sampled(alone)[1, "waiting"].held == 0
    assert sampled(alone, Step("wait", 0.2, turn=1))[1, "waiting"].held == approx(0.2, abs=0.005)


def test_waits_that_are_shorter_than_a_search_add_up(sampled):
    line = sampled(*turns(30, "wait", 0.01), search_cpu=0.03)[1, "waiting"]
    assert line.held == line.seconds == approx(0.3, abs=0.02)


def test_computing_counts_only_in_a_long_turn(sampled):
    assert sampled(*turns(10, "compute", 0.06)) == {}
    line = sampled(*turns(3, "compute", 0.2))[1, "computing"]
    assert line.held == approx(0.6, abs=0.02)


@pytest.mark.parametrize("starved_turn", [1, 2])
def test_computing_holds_others_for_its_cpu_seconds_whichever_turn_is_starved(sampled, starved_turn):
    steps = []
    for turn in (1, 2):
        keys = {"turn": turn, "others_ready": turn == 1}
        starving = [Step("starve", 0.002, **keys)] if turn == starved_turn else []
        steps += [Step("compute", 0.001, **keys), *starving] * 400
    line = sampled(*steps)[1, "computing"]
    assert (line.seconds, line.held) == approx((1.6, 0.4), abs=0.02)


@pytest.mark.parametrize("machine", [{}, STARVED])
def test_a_wait_that_keeps_the_gil_is_found_from_the_gap_in_the_samples(sampled, machine):
    assert sampled(*turns(3, "wait with the GIL", 0.3), **machine)[1, "waiting"].held == approx(0.9, abs=0.05)


@pytest.mark.parametrize(
    "call",
    [
        ("asyncio/base_events.py", "_run_once"),
        ("threading.py", "start"),
        ("<frozen importlib._bootstrap>", "_load"),
    ],
)
def test_the_schedulers_own_wait_a_threads_start_and_an_import_are_excused(sampled, call):
    path = call[0] if call[0].startswith("<") else frames.STDLIB + call[0]
    assert sampled(*turns(3, "wait", 0.2, calls=((path, call[1]),))) == {}


def test_a_long_wait_gets_few_searches(sampled):
    sampled(Step("wait", 5, turn=1, others_ready=False), search_cpu=0.02)
    assert sampled.system.searches - len(sampled.snapshots) == 5  # one a second: 2% of a core


@pytest.mark.parametrize("search_cpu", [0.005, 0.02, 0.04])
@pytest.mark.parametrize("slowdown", [5, 10, 20])
def test_a_starved_sampler_finds_each_wait_of_a_fifth_of_a_second(sampled, slowdown, search_cpu):
    """A search of the heap, or a snapshot of the queues, outlasts the wait in which it begins."""
    steps = [Step("wait", 0.2, line=number, turn=number) for number in (1, 2, 3)]
    lines = sampled(*steps, slowdown=slowdown, search_cpu=search_cpu)
    assert held(lines) == [1, 2, 3]
    assert max(line.seconds for line in lines.values()) <= 0.2 + background.INTERVAL


def test_a_starved_sampler_finds_the_wait_after_one_that_held_nobody(sampled):
    alone = Step("wait", 0.15, line=1, turn=1, others_ready=False)
    assert held(sampled(alone, Step("wait", 0.2, line=2, turn=2), **STARVED)) == [2]


def test_no_snapshot_begins_just_as_the_thread_moves_on_to_another_wait(sampled):
    steps = [Step("wait", 3, line=1, turn=1), Step("wait", 0.2, line=2, turn=1)]
    assert held(sampled(*steps, **STARVED)) == [1, 2]


@pytest.mark.parametrize("doing", ["starve", "compute"])
def test_a_starved_thread_is_not_said_to_wait(sampled, doing):
    assert sampled(*turns(5, doing, 0.5 if doing == "starve" else 0.05), **STARVED) == {}


def test_the_probes_own_pause_is_not_the_scripts_wait(sampled):
    """The snapshot begins in the second wait, and the third is at the same place in the same turn."""
    steps = [Step("wait", seconds, turn=1) for seconds in (0.1, 0.15, 0.1)]
    assert sampled(*steps, **STARVED)[1, "waiting"].seconds <= 0.35
    assert sampled.system.paused_seconds() > 0.35


def test_endless_short_waits_do_not_put_off_every_snapshot(sampled):
    sampled(*turns(50, "wait", 0.02))
    assert [step for step in sampled.snapshots if step.doing == "wait"]
