"""What counts as proof, by simulation and case by case."""

import math
import random

import pytest

from fake_runner import FAILED, OK, UNBUILT, pin, pinned, result, searched
from tlslab.analysis.oracle import FALSE_FIX_RATE, MOST_RUNS, Intent, Oracle, Outcome
from tlslab.fixes.records import fix_of
from tlslab.results.model import Finding, Frame

DIAGNOSES = 2000
USELESS = [pin(f"useless{number}==1") for number in range(25)]
CURE = pin("cure==1")


def flaky(chance, rate):
    return lambda cell: OK if "cure==1" in cell.environment.install or chance.random() >= rate else FAILED


def test_under_one_diagnosis_in_a_hundred_ends_with_a_false_fix():
    chance = random.Random(1)
    searches = (searched(flaky(chance, chance.uniform(0.2, 0.9)), USELESS)[0] for _ in range(DIAGNOSES))
    assert sum(bool(search.standings.fixes) for search in searches) < 0.01 * DIAGNOSES


def test_a_true_cure_of_a_fault_that_strikes_in_half_the_runs_or_more_is_found():
    chance = random.Random(2)
    found = 0
    for _ in range(DIAGNOSES):
        changes = chance.sample([*USELESS, CURE], 26)
        search, _ = searched(flaky(chance, chance.uniform(0.5, 0.9)), changes)
        found += "cure==1" in [fix.name for fix in search.standings.fixes]
        assert max(trial.control_runs for trial in search.standings.trials) <= MOST_RUNS
    assert found >= 0.95 * DIAGNOSES


@pytest.mark.parametrize("number", [1, 25, 200])
def test_the_chance_of_proving_a_useless_change_shrinks_with_the_number_tried(number):
    """Exactly, over every path of runs, at the rate that favours luck most."""

    def chance_of_proof(rate):
        paths, proven = {0: 1.0}, 0.0
        for runs in range(1, MOST_RUNS + 1):
            paths = {
                failures: (1 - rate)
                * (paths.get(failures, 0) * (1 - rate) + paths.get(failures - 1, 0) * rate)
                for failures in range(runs + 1)
            }
            proven += sum(paths.pop(f) for f in list(paths) if Oracle.is_proven(runs, f, number))
        return proven

    share = 25 / ((24 + number) * (25 + number))
    assert 0 < max(chance_of_proof(rate / 20) for rate in range(1, 20)) < FALSE_FIX_RATE * share


def test_a_steady_fault_is_proven_by_fresh_runs_of_both_sides_in_turn():
    search, runner = searched(lambda cell: OK if pinned(cell) else FAILED, [CURE])
    fix = fix_of(search.standings.fixes[0], None)
    assert (fix.worked, fix.runs, fix.failures, fix.control_runs, fix.control_failures) == (True, 8, 0, 7, 7)
    sides = [bool(pinned(run.cell)) for run in runner.made[-14:]]
    assert all(sides[at] != sides[at + 1] for at in range(0, 14, 2))
    assert len({run.key for run in runner.made}) == len(runner.made)


def test_a_fault_that_never_comes_back_proves_nothing_and_the_counts_say_so():
    search, _ = searched(lambda cell: OK, [CURE])
    fix = fix_of(search.standings.trials[0], None)
    assert (fix.worked, fix.outcome, fix.control_failures) == (False, "not proven", 0)
    assert 7 < fix.control_runs <= MOST_RUNS and "too rare" in fix.detail


def test_unchanged_runs_that_the_lab_could_not_make_are_no_evidence():
    assert searched(lambda cell: OK if pinned(cell) else UNBUILT, [CURE])[0].standings.fixes == []


def test_more_runs_are_never_needed_for_more_failures():
    needs = [Oracle.runs_needed(10, failures, 1) for failures in range(11)]
    assert needs == sorted(needs, reverse=True) and needs[-1] == 0
    assert math.comb(14, 7) > 1 / FALSE_FIX_RATE * 26 > math.comb(12, 6)


def blocked(*lines):
    stacks = [[Frame(file="app.py", line=n, code=f"call_{n}()", owner="script")] for n in lines]
    return result("concurrent", findings=[Finding(kind="blocking", text="", stack=stack) for stack in stacks])


HANG = result("hang", requests=1)


@pytest.mark.parametrize(
    ("before", "after", "outcome"),
    [
        (FAILED, OK, Outcome.CURED),
        (FAILED, UNBUILT, Outcome.UNBUILT),
        (result("error", "OSError: port 4001"), result("error", "OSError: port 4002"), Outcome.SAME),
        (FAILED, result("error", "ImportError: gone"), Outcome.OTHER),
        (FAILED, result("hang"), Outcome.OTHER),
        (FAILED, result(requests=1), Outcome.NO_FIX),
        (result("error", "SSLError", requests=0, attempts=6), result(requests=1), Outcome.NO_FIX),
        (result("error", "SSLError", requests=9, attempts=3), OK, Outcome.CURED),
        (
            result("error", "ImportError", requests=0),
            result("inconclusive", requests=0, exit_status=0),
            Outcome.CURED,
        ),
        (FAILED, result(unverified=True), Outcome.NO_FIX),
        (HANG, result("error", "socket.timeout: timed out", requests=1), Outcome.CURED),
        (
            HANG,
            result("error", "TypeError: unexpected keyword argument 'timeout'", requests=1),
            Outcome.OTHER,
        ),
        (result("serial"), result("partial"), Outcome.SAME),
        (result("serial"), result("concurrent"), Outcome.CURED),
        (blocked(17, 18), blocked(18), Outcome.HELPED),
        (blocked(17, 18), blocked(), Outcome.CURED),
        (blocked(17), blocked(30), Outcome.OTHER),
    ],
)
def test_each_ruling(before, after, outcome):
    assert Oracle.of(before, Intent()).judge(after).outcome == outcome


def test_a_script_that_has_requests_to_send_is_not_cured_by_sending_none():
    oracle = Oracle.of(result("error", "ImportError", requests=0), Intent(sends_requests=True))
    assert oracle.judge(result("inconclusive", requests=0, exit_status=0)).outcome == Outcome.NO_FIX


def test_a_change_that_removes_one_of_two_faults_has_helped_and_has_not_worked():
    search, _ = searched(
        lambda cell: blocked(18) if pinned(cell) else blocked(17, 18), [CURE], faulty=blocked(17, 18)
    )
    fix = fix_of(search.standings.trials[0], None)
    assert (fix.helped, fix.worked, fix.outcome) == (True, False, "helped")


def test_a_cure_that_does_far_less_than_another_is_no_fix():
    early = result("error", "ImportError", requests=0)
    results = {"cure==1": result(requests=6), "lazy==1": result(requests=1)}
    search, _ = searched(
        lambda c: results.get(min(pinned(c), default=""), early), [pin("lazy==1"), CURE], faulty=early
    )
    assert [fix.name for fix in search.standings.fixes] == ["cure==1"]


def waiting(verdict, function, seconds):
    stack = [
        Frame(file="app.py", line=3, code="run()", owner="script"),
        Frame(file="a.py", line=1, function=function),
    ]
    return result(verdict, findings=[Finding(kind="blocking", text="", stack=stack, seconds=seconds)])


@pytest.mark.parametrize(
    ("function", "seconds", "outcome"),
    [("read", 0.3, Outcome.CURED), ("read", 1.5, Outcome.HELPED), ("poll", 0.3, Outcome.HELPED)],
)
def test_a_short_wait_in_another_call_does_not_keep_a_fault_alive(function, seconds, outcome):
    oracle = Oracle.of(waiting("serial", "poll", 2), Intent())
    assert oracle.judge(waiting("concurrent", function, seconds)).outcome == outcome


@pytest.mark.parametrize(("share", "outcome"), [(0.03, Outcome.CURED), (0.4, Outcome.HELPED)])
def test_a_cost_that_is_slight_beside_another_need_not_be_cured(share, outcome):
    costs = [Finding(kind="ca-loads", text="", share=0.6), Finding(kind="connections", text="", share=share)]
    before, after = result(findings=costs, ca_loads=20), result(ca_loads=1)
    before.server.connections = after.server.connections = 20
    assert Oracle.of(before, Intent()).judge(after).outcome == outcome
