"""The proof of a fix under an injection, and the check of a kept connection under idle-drop."""

import pytest

from behaviours import request, run
from edit_examples import context_of
from fake_runner import CELL, FakeRunner, baseline, pin, pinned
from judgements import judgement
from tlslab.analysis.oracle import Intent, Oracle, Outcome
from tlslab.fixes import triage
from tlslab.fixes.candidate import Candidate, CandidateSource, FaultContext
from tlslab.fixes.cautions import new_deadlines
from tlslab.fixes.cure import Cure
from tlslab.fixes.fix_search import FixSearch
from tlslab.fixes.priority import Priority, Tier
from tlslab.fixes.problem import Problem
from tlslab.fixes.records import fix_of
from tlslab.fixes.trial import FixTrial
from tlslab.fixes.vetting import Checks, FixProver
from tlslab.results.model import Ledger
from tlslab.spec.change import SourceEdit
from tlslab.spec.injections import Injection

STALLED = CELL.but(server=CELL.server.but(inject=Injection("stall")))


def ledger(gave_up=0, waiting=0, answered=0):
    waits = [{"seconds": 30, "gave_up": True}] * gave_up + [{"seconds": 3660, "gave_up": False}] * waiting
    return Ledger(requests=len(waits) + answered, answered=answered, injected={"waits": waits})


def endless(*lines, gave_up=0, code="get(url)"):
    frames = (
        {"file": "app.py", "line": n, "function": "main", "code": code, "owner": "script"} for n in lines
    )
    found = [{"kind": "no-deadline", "text": "It waits.", "how": "stall", "stack": [one]} for one in frames]
    return judgement(verdict="hang", findings=found, server=ledger(gave_up, len(lines)))


GAVE_UP = judgement(verdict="ok", exit_status=1, server=ledger(gave_up=1))
OF_NONE = "AttributeError: 'NoneType' object has no attribute 'status_code'"


@pytest.mark.parametrize(
    ("before", "after", "outcome"),
    [
        (endless(5), GAVE_UP, Outcome.CURED),
        (endless(5, 9), GAVE_UP, Outcome.CURED),
        (endless(5), endless(5), Outcome.SAME),
        (endless(5), endless(7, code="get(url, timeout=None)"), Outcome.SAME),
        (endless(5), endless(6, gave_up=1), Outcome.OTHER),
        (endless(5, 9), endless(9, gave_up=1), Outcome.HELPED),
        (endless(5), judgement(verdict="ok", exit_status=0, server=ledger()), Outcome.NO_FIX),
        (endless(5), judgement(verdict="error", error="TypeError: timeout", server=ledger(1)), Outcome.OTHER),
        (endless(5), judgement(verdict="hang", server=ledger(1)), Outcome.OTHER),
        (endless(5), GAVE_UP.but(verdict="error", error=OF_NONE), Outcome.CURED),
        (endless(5), judgement(verdict="error", error=OF_NONE, server=ledger(answered=1)), Outcome.OTHER),
        (endless(5), GAVE_UP.but(unverified=True), Outcome.NO_FIX),
    ],
)
def test_the_finding_at_its_call_is_the_fault(before, after, outcome):
    assert Oracle.of(before, Intent()).judge(after).outcome == outcome


def search_under_a_stall(behave, propose):
    sources = [CandidateSource(propose, Priority(Tier.TLS_SETTING))]
    problem = Problem(baseline(endless(5), STALLED), lambda *seen: FaultContext(*seen, {}), sources=sources)
    search = FixSearch(FakeRunner(behave), problem)
    search.run()
    return {trial.name: fix_of(trial, None) for trial in search.standings.trials}


def test_a_second_call_that_reads_alike_is_a_further_step():
    def behave(cell):
        if not cell.server.inject:
            return run([request()] * 2)
        return {0: endless(5), 1: endless(6, gave_up=1), 2: GAVE_UP}[len(pinned(cell))]

    def propose(context):
        return [pin(f"line{context.result.findings[0].stack[0].line}==1", observation="seen")]

    fix = search_under_a_stall(behave, propose)["line5==1 and line6==1"]
    assert (fix.outcome, fix.detail) == ("proven", "the call at app.py:5 gave up after 30 s")


@pytest.mark.parametrize(
    ("changed", "detail"),
    [
        (run([request()]), "is sent 1 time"),
        (
            run([request()] * 2, verdict="error", error="ReadTimeout"),
            "with no injection, it ends in ReadTimeout",
        ),
    ],
)
def test_behaviour_is_compared_with_no_injection(changed, detail):
    def behave(cell):
        if cell.server.inject:
            return GAVE_UP if pinned(cell) else endless(5)
        return changed if pinned(cell) else run([request()] * 2)

    fix = search_under_a_stall(behave, lambda _: [pin("a==1", observation="seen")])["a==1"]
    assert fix.outcome == "changes behaviour" and detail in fix.detail


@pytest.mark.parametrize(
    ("how", "below", "is_own"),
    [
        ("stall", ["requests/api.py:get", "urllib3/connection.py:getresponse"], True),
        ("stall", ["music/client.py:search", "requests/api.py:get"], False),
        ("retry-after", ["requests/api.py:get", "urllib3/util/retry.py:sleep"], False),
        ("retry-after", [], True),
    ],
)
def test_packages_are_suspected_only_where_a_library_could_set_the_deadline(how, below, is_own):
    found = {"kind": "no-deadline", "how": how, "at": ["call"], "below": below}
    context = context_of({"result": {"verdict": "hang"}, "findings": [found]}, {"app.py": "call()\n"})
    assert ("no package is suspected" in triage.reason_of(context)) == is_own


@pytest.mark.parametrize(
    ("found", "edited", "after", "cautions"),
    [
        ({}, "get(url, timeout=9)", GAVE_UP, [new_deadlines.DEADLINE]),
        ({}, "alarm(9); get(url)", GAVE_UP, [new_deadlines.DEADLINE]),
        ({"unfired": 60}, "patch_select(); get(url)", GAVE_UP, []),
        ({"unfired": 60}, "get(url, timeout=9)", GAVE_UP, [new_deadlines.DEADLINE]),
        ({"how": "idle-drop"}, "close(); get(url)", run([request()]), []),
        ({"how": "retry-after"}, "get(url, most=9)", run([request()]), [new_deadlines.CAP]),
        ({"how": "retry-after"}, "get(respect_retry_after_header=False)", GAVE_UP, [new_deadlines.DISOBEYS]),
    ],
)
def test_a_number_that_the_user_must_choose_is_a_caution_whoever_wrote_it(found, edited, after, cautions):
    findings = [{"kind": "no-deadline", "how": "stall", "at": ["get"], **found}]
    fault = context_of({"result": {"verdict": "hang"}, "findings": findings}, {"app.py": "get(url)\n"})
    cell = CELL.but(workload=CELL.workload.but(edits=(("app.py", edited.encode()),)))
    assert list(new_deadlines.find(Cure(fault, (), cell, after))) == cautions


def polls(ports, pause, verdict):
    spans = [{"start": n * pause, "end": n * pause + 0.01, "port": port} for n, port in enumerate(ports)]
    return run([request()] * 2, verdict=verdict).but(server=Ledger(requests=2, answered=2, spans=spans))


@pytest.mark.parametrize(
    ("pause", "without", "with_it", "harm"),
    [
        (2, run([request()] * 2), endless(5), "then hangs"),
        (2, run([request()] * 2), GAVE_UP, "then loses a request"),
        (2, run([request()] * 2), run([request()] * 2), None),
        (2, endless(5), endless(5), None),
        (2, run([request()] * 2), judgement(verdict="unbuilt", error="no compiler"), "could not be checked"),
        (0.2, None, None, None),
    ],
)
def test_a_connection_that_is_kept_through_a_pause_is_checked_under_idle_drop(pause, without, with_it, harm):
    def behave(cell):
        if cell.server.inject:
            return with_it if pinned(cell) else without
        return polls([1, 1], pause, "concurrent")

    runner = FakeRunner(behave)
    trial = FixTrial.of(baseline(polls([1, 2], pause, "serial")), [pin("pooling==1")])
    assert FixProver(runner, Checks()).screen(trial).is_cure
    assert [harm in text for text in trial.safety.cautions] == ([True] if harm else [])
    assert any(one.cell.server.inject for one in runner.made) == (pause > 1)


@pytest.mark.parametrize(("does_help", "safety"), [(True, "safe"), (False, "unsafe")])
def test_an_edit_that_idle_drop_harms_is_tried_with_keepalive(does_help, safety):
    shared = "import requests\n\nsession = requests.Session()\nsession.get(URL)\n"

    def code_of(cell):
        return dict(cell.workload.edits).get("app.py", b"")

    def behave(cell):
        code = code_of(cell)
        if not cell.server.inject:
            return polls([1, 1], 2, "concurrent") if code else polls([1, 2], 2, "serial")
        if not code or (does_help and b"TCP_KEEPIDLE" in code):
            return run([request()] * 2)
        found = {"kind": "no-deadline", "how": "idle-drop", "at": ["session.get"]}
        hung = context_of({"result": {"verdict": "hang"}, "findings": [found]}, {"app.py": code.decode()})
        return hung.result.but(server=ledger(waiting=1))

    share = Candidate("share", (SourceEdit("app.py", b"", shared.encode()),), observation="seen")
    problem = Problem(
        baseline(polls([1, 2], 2, "serial")),
        lambda cell, seen: FaultContext(cell, seen, {"app.py": code_of(cell)}),
        sources=[CandidateSource(lambda _: [share], Priority(Tier.LIKELY))],
    )
    search = FixSearch(FakeRunner(behave), problem)
    search.run()
    (fix,) = (fix_of(trial, None) for trial in search.standings.fixes)
    assert (fix.safety, "TCP keepalive" in fix.name) == (safety, does_help)
