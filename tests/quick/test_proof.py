"""What counts as proof, by exact chances and case by case."""

import math
import random
from functools import cache

import pytest

from fake_runner import CELL, FAILED, OK, UNBUILT, pin, pinned, result, searched
from tlslab.analysis.oracle import FALSE_FIX_RATE, MOST_RUNS, Intent, Oracle, Outcome
from tlslab.fixes.records import fix_of
from tlslab.results.model import Finding, Frame

USELESS = [pin(f"useless{number}==1") for number in range(25)]
CURE = pin("cure==1")
RATES = [step / 20 for step in range(1, 20)]


@cache
def failures_to_prove(runs, number):
    return next((count for count in range(runs + 1) if Oracle.is_proven(runs, count, number)), math.inf)


def chance_of_proof(rate, rate_with_change, number):
    """Sum the chances of every path of runs on which the `number`th change is proven.

    `test_the_search_follows_the_rule_that_the_chances_are_computed_for` ties this to the real search.
    """
    paths, proven = [1.0], 0.0  # by the count of unchanged runs that failed
    for runs in range(1, MOST_RUNS + 1):
        paths = [
            (1 - rate_with_change) * (same * (1 - rate) + one_fewer * rate)
            for same, one_fewer in zip([*paths, 0], [0, *paths], strict=True)
        ]
        enough = min(failures_to_prove(runs, number), len(paths))
        paths, proven = paths[:enough], proven + sum(paths[enough:])
    return proven


def test_under_one_diagnosis_in_a_hundred_ends_with_a_false_fix():
    """At every rate, and even if all the useless changes pass their screening."""
    for rate in RATES:
        assert 0 < sum(chance_of_proof(rate, rate, number) for number in range(1, len(USELESS) + 1)) < 0.01


def test_a_true_cure_of_a_fault_that_strikes_in_half_the_runs_or_more_is_found():
    """At every such rate, and even if all the useless changes are confirmed before it."""
    assert min(chance_of_proof(rate, 0, len(USELESS) + 1) for rate in RATES if rate >= 0.5) >= 0.95


@pytest.mark.parametrize("number", [1, 25, 200])
def test_the_chance_of_proving_a_useless_change_shrinks_with_the_number_tried(number):
    share = 25 / ((24 + number) * (25 + number))
    assert 0 < max(chance_of_proof(rate, rate, number) for rate in RATES) < FALSE_FIX_RATE * share


def confirming_pairs(runner, trial):
    """Yield, for each fresh run of a trial, whether it failed, and whether the control of its round did."""
    has_control_failed = None
    for run in sorted(runner.made, key=lambda run: run.number):
        has_failed = runner.result(run) is FAILED
        if run.cell == CELL:
            has_control_failed = has_failed
        elif run.cell == trial.cell and run.number:
            yield has_failed, has_control_failed


def is_proven_by_the_rule(pairs, number):
    runs = failures = 0
    for has_failed, has_control_failed in pairs:
        runs, failures = runs + 1, failures + has_control_failed
        assert runs <= MOST_RUNS
        if has_failed or failures >= failures_to_prove(runs, number):
            return not has_failed
    left = MOST_RUNS - runs
    assert failures + left < failures_to_prove(MOST_RUNS, number), "it gave up while a proof was possible"
    return False


@pytest.mark.parametrize("rate", [0.2, 0.35, 0.5, 0.7, 0.9])
def test_the_search_follows_the_rule_that_the_chances_are_computed_for(rate):
    """Each change that passes its screening gets the next number, and is judged by fresh runs alone."""
    chance = random.Random(rate)
    # Some changes make the fault rarer, so that proofs end in every way and at every length.
    rates = {one.name: chance.choice([rate, rate, 0.05, 0]) for one in USELESS} | {CURE.name: 0, "": rate}
    search, runner = searched(
        lambda cell: FAILED if chance.random() < rates[min(pinned(cell), default="")] else OK,
        chance.sample([*USELESS, CURE], 26),
    )
    trials = search.standings.trials
    passed = [trial for trial in trials if runner.result(trial.screening) is OK]
    proven = [t for n, t in enumerate(passed, 1) if is_proven_by_the_rule(confirming_pairs(runner, t), n)]
    assert len(trials) == 26 and search.standings.fixes == proven
    assert len({run.key for run in runner.made}) == len(runner.made)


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
