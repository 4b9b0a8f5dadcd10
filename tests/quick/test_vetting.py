"""What a proven change must pass besides, and how the search goes on past one that may do harm."""

import pytest

from behaviours import request, run
from fake_runner import CELL, FAILED, OK, FakeRunner, baseline, pin, pinned, searched
from tlslab.fixes import vetting
from tlslab.fixes.candidate import Candidate, FaultContext
from tlslab.fixes.cautions import resent_requests
from tlslab.fixes.cure import Cure
from tlslab.fixes.records import fix_of
from tlslab.fixes.trial import FixTrial
from tlslab.fixes.vetting import Checks, FixProver
from tlslab.reports import conclusion
from tlslab.results.model import CellResult
from tlslab.spec.change import CodeFirst

PAYOUT = request("POST", "bank.example/payouts")
SLOW = run([PAYOUT] * 3, verdict="serial")


def fast(payouts=3):
    return run([PAYOUT] * payouts, verdict="concurrent", peak=3)


def records(search):
    return {trial.name: fix_of(trial, None) for trial in search.standings.trials}


def caution_against(*names):
    return Checks(lambda trial: ["It is old"] if set(names) & set(pinned(trial.cell)) else [])


def cured_by(*names):
    return lambda cell: OK if set(names) & pinned(cell) else FAILED


def test_a_cure_that_changes_behaviour_is_no_fix_and_the_search_goes_on():
    def behave(cell):
        return fast(10) if "a==1" in pinned(cell) else fast() if pinned(cell) else SLOW

    found = records(searched(behave, propose=lambda _: [pin("a==1"), pin("b==1")], faulty=SLOW)[0])
    harmful = found["a==1"]
    assert (harmful.outcome, harmful.worked, harmful.safety) == ("changes behaviour", False, "unsafe")
    assert harmful.detail == "POST bank.example/payouts is sent 10 times, and 3 times without the change"
    assert (found["b==1"].worked, found["b==1"].safety, found["b==1"].cautions) == (True, "safe", [])
    assert harmful.detail in conclusion.closing(CellResult(id="app", verdict="serial", fixes=[harmful]))


def test_the_search_goes_on_past_an_unsafe_fix_and_proves_only_a_safer_one():
    offers = [pin(f"{name}==1") for name in "abcd"]
    checks = caution_against("a==1", "b==1")
    search, _ = searched(cured_by("a==1", "b==1", "c==1", "d==1"), propose=lambda _: offers, checks=checks)
    assert [fix.name for fix in search.standings.fixes] == ["c==1", "a==1"]
    found = records(search)
    assert (found["a==1"].safety, found["a==1"].cautions) == ("unsafe", ["It is old."])
    assert (found["b==1"].outcome, found["b==1"].control_runs) == ("not proven", 0) and "d==1" not in found


def test_an_unsafe_cure_is_reduced_in_case_a_lesser_move_is_safe():
    offers = [pin("a==1"), pin("b==1", smaller=lambda: [pin("b==2")])]
    checks = caution_against("a==1", "b==1")
    search, _ = searched(cured_by("a==1", "b==1", "b==2"), propose=lambda _: offers, checks=checks)
    assert search.standings.fixes[0].name == "b==2" and search.standings.is_settled


def test_the_search_for_a_safe_fix_ends_and_the_unsafe_one_is_never_under_a_bare_fix():
    offers = [pin(f"p{number}==1") for number in range(100)]
    search, _ = searched(cured_by("p0==1"), propose=lambda _: offers, checks=caution_against("p0==1"))
    assert search.summary.tried == 16
    cell = CellResult(id="app", verdict="error", fixes=[records(search)["p0==1"]], search=search.summary)
    said = conclusion.opening(cell)
    assert "Unsafe fix: p0==1." in said and said.endswith("It is old.") and "Fix:" not in said


def test_a_fix_that_breaks_a_test_is_no_fix():
    checks = Checks(tests=lambda _: vetting.TestsOutcome(broken="it breaks test_refund"))
    search, _ = searched(cured_by("a==1"), [pin("a==1")], checks=checks)
    assert not search.standings.fixes and records(search)["a==1"].detail == "it breaks test_refund"


def test_tests_that_cannot_run_make_the_first_fix_unsafe_and_end_the_search():
    checks = Checks(tests=lambda _: vetting.TestsOutcome(caution="No test ran"))
    search, _ = searched(
        cured_by("a==1", "b==1"), propose=lambda _: [pin("a==1"), pin("b==1")], checks=checks
    )
    assert [(name, fix.cautions) for name, fix in records(search).items()] == [("a==1", ["No test ran."])]


def test_a_change_whose_checks_were_interrupted_is_not_proven():
    def interrupted(_):
        raise KeyboardInterrupt

    prover = FixProver(FakeRunner(cured_by("a==1")), Checks(tests=interrupted))
    trial = prover.screen(FixTrial.of(baseline(), [pin("a==1")]))
    with pytest.raises(KeyboardInterrupt):
        prover.confirm([trial])
    assert not trial.is_fix and "cut short" in trial.doubt


@pytest.mark.parametrize(
    ("flags", "outcome"), [([False] * 3, "proven"), ([False, True, True], "changes behaviour")]
)
def test_two_further_runs_provoke_the_harm_of_sharing(flags, outcome):
    def behave(cell):
        if cell.server.sets_cookies:
            return run([PAYOUT] * 3, had_cookie={"POST": flags if cell.workload.setup else [False] * 3})
        return fast() if cell.workload.setup else SLOW

    idea = Candidate("idea", (CodeFirst("share()"),), is_users_own=True)
    search, runner = searched(behave, [idea], faulty=SLOW)
    assert records(search)["idea"].outcome == outcome
    assert sum(one.cell.server.sets_cookies for one in runner.made) == 2


@pytest.mark.parametrize(
    ("sent", "is_unsafe"),
    [(PAYOUT, True), (request(), False), (request("POST", headers={"idempotency-key": "1"}), False)],
)
def test_a_request_that_the_server_got_twice_is_a_caution_unless_it_is_idempotent(sent, is_unsafe):
    dropped = [sent, sent._replace(status=None)]
    cure = Cure(FaultContext(CELL, run(dropped), {}), (), CELL, run([*dropped, sent]))
    assert bool(list(resent_requests.find(cure))) == is_unsafe
