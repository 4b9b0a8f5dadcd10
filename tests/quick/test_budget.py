"""No wait outlasts the budget and its overtime, and what is cut short is neither proven nor safe."""

import math
import threading
from concurrent.futures import Future, wait
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fake_runner import CELL, FAILED, OK, baseline, pin, pinned
from tlslab.fixes import vetting
from tlslab.fixes.candidate import CandidateSource, FaultContext
from tlslab.fixes.fix_search import FixSearch
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.problem import Problem
from tlslab.fixes.records import fix_of
from tlslab.search.budget import OVERTIME
from tlslab.search.runner import Runner


class SlowRunner(Runner):
    """Each run takes some seconds of a clock that moves only while the search waits. Runs overlap."""

    def __init__(self, seconds=lambda _: 1, cures=("a==1",)):
        self.now, self._seconds, self._cures = 0, seconds, cures
        self._pending, self._stalled = {}, Future()
        super().__init__(clock=lambda: self.now)

    def _begin(self, run, unwanted):
        future = Future()
        result = OK if pinned(run.cell) & set(self._cures) else FAILED
        self._pending[future] = self.now + self._seconds(run), result, unwanted
        return future

    def timed(self, cells):
        raise NotImplementedError

    def stall(self, *_):
        """Stand for a look-up that is never answered."""
        self._stalled.set_result(None)
        threading.Event().wait()

    def result(self, run):
        self._wait([self.start(run)], math.inf)
        return super().result(run)

    def _wait(self, futures, seconds):
        if any(future.done() for future in futures):
            return
        if not (ends := [self._pending[future][0] for future in futures if future in self._pending]):
            if self._stalled not in wait([*futures, self._stalled], return_when="FIRST_COMPLETED").done:
                return
            self._stalled = Future()
        self.now = min([*ends, self.now + seconds])
        for future in [future for future, (end, *_) in self._pending.items() if end <= self.now]:
            future.set_result(self._pending.pop(future)[1])

    @property
    def is_idle(self):
        return all(unwanted.is_set() for *_, unwanted in self._pending.values())


def searched(runner, budget, propose=lambda _: [pin("a==1")], spent=0, **more):
    """Run a search, and return it with the entry of each change by its name."""

    def observed(context):
        return (replace(one, observation="seen") for one in propose(context))

    source = CandidateSource(observed, Priority(Tier.TLS_SETTING))
    problem = Problem(
        baseline(), lambda cell, seen: FaultContext(cell, seen, {}), budget=budget, sources=[source], **more
    )
    search = FixSearch(runner, problem)
    search.run(spent=spent)
    return search, {trial.name: fix_of(trial, None) for trial in search.standings.trials}


def assert_cut_short(search, fix, undone):
    assert (fix.outcome, fix.worked, fix.safety) == ("not proven", False, "unsafe")
    assert fix.detail == f"the budget ended before {undone}" and search.summary.ended == "budget"


@given(st.integers(1, 60), st.randoms(use_true_random=False))
def test_a_search_ends_within_its_overtime_and_leaves_no_run_going(budget, chance):
    runner = SlowRunner(lambda _: chance.choice([1, 1, 1, 1, 3, 8, 500]))
    offers = [pin("b==1"), pin("b==2", "a==1", "c==1"), pin("a==1")]
    search, found = searched(runner, budget, lambda _: offers)
    assert runner.now <= budget + OVERTIME and runner.is_idle
    assert search.summary.ended == ("fix" if search.standings.fixes else "budget")
    assert all(fix.control_runs >= 5 for fix in found.values() if fix.worked)


def test_a_proof_that_ends_in_the_overtime_counts():
    runner = SlowRunner(lambda _: 4)
    assert searched(runner, 9)[1]["a==1"].worked and runner.now > 9


def test_a_proof_that_would_end_later_does_not():
    search, found = searched(SlowRunner(lambda _: 10), 21)
    assert_cut_short(search, found["a==1"], "chance was ruled out")


@pytest.mark.parametrize(
    ("check", "undone"), [("tests", "your tests had checked it"), ("cautions", "it was checked for harm")]
)
def test_a_cure_whose_checks_are_cut_short_is_not_proven(check, undone):
    runner = SlowRunner()
    search, found = searched(runner, 30, checks=vetting.Checks(**{check: runner.stall}))
    assert_cut_short(search, found["a==1"], undone)
    assert runner.now == 30 + OVERTIME


def test_an_index_that_stalls_ends_the_search_at_its_budget():
    runner = SlowRunner()
    search, _ = searched(runner, 30, lambda _: map(runner.stall, "a"))
    assert (search.summary.ended, runner.now) == ("budget", 30)


def test_a_reduction_leaves_time_for_the_proof():
    runner = SlowRunner()
    _, found = searched(runner, 30, lambda _: [pin("a==1", smaller=runner.stall)])
    assert found["a==1"].worked and runner.now < 30


def test_listed_changes_run_in_full_and_take_none_of_the_budget():
    runner = SlowRunner(lambda _: 100)
    search, found = searched(runner, 30, listed=[pin("a==1")], spent=10)
    assert found["a==1"].worked and search.budget.left == 20 and not runner.budget.is_spent


def test_the_unchanged_runs_that_nothing_listed_needs_are_within_the_budget():
    runner = SlowRunner(lambda run: 100 if run.cell == CELL else 1)
    searched(runner, 30)
    assert runner.now == 30 and runner.is_idle


@pytest.mark.parametrize(
    ("first", "second", "budget", "chosen"),
    [(30, 20, 1000, "a==1"), (3, 1.5, 1000, "a==1"), (50, 20, 1000, "b==1"), (30, 20, 60, "b==1")],
)
def test_the_likelier_cure_is_waited_for_as_long_again_as_the_other_took(first, second, budget, chosen):
    def seconds(run):
        return 0.1 if run.number or not pinned(run.cell) else first if "a==1" in pinned(run.cell) else second

    runner = SlowRunner(seconds, cures={"a==1", "b==1"})
    runner.width = 2
    search, _ = searched(runner, budget, lambda _: [pin("a==1"), pin("b==1")])
    assert [fix.name for fix in search.standings.fixes] == [chosen]
