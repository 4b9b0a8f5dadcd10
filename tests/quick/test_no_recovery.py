"""Which reports of a pool make the finding `no-recovery`, and the cases of outages on replayed runs."""

import pytest

from replay import tlslab
from score import CASES, Scoring
from tlslab.analysis import ends
from tlslab.analysis.findings.no_recovery import NoRecovery
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.outage import has_recovered
from tlslab.analysis.typed_finding import Evidence
from tlslab.engine.runs import Runs
from tlslab.execution.observation import Observation
from tlslab.results.model import Ledger
from tlslab.spec.cell import Cell, Label, Recipe

HEALS = 100.0
LINE = {"file": "app.py", "line": 7, "owner": "script"}
OF_HTTPLIB = [{"file": "http/client.py", "line": 1, "owner": "stdlib"}]


def ledger(**given):
    return Ledger(injected={"struck": 2, "heals_at": HEALS, "healed_for": 9, "status": 503} | given)


def slot(**given):
    return {"began": HEALS - 1, "holder": "nobody", "status": 503, "stack": [LINE]} | given


def pool(*slots, **given):
    event = {"kind": "pool-slots", "at": HEALS + 9, "thing": "a.Pool", "setting": "limit", "size": 2}
    return event | {"taken": len(slots), "slots": slots, "last_began": HEALS + 1} | given


def tries(**given):
    event = {"kind": "failed-tries", "stack": [LINE], "first_error": "TimeoutError", "first_at": HEALS - 1}
    times = [HEALS + 1, HEALS + 2, HEALS + 3]
    return event | {"times": times, "error": "CannotSendRequest", "raised": OF_HTTPLIB} | given


def found(event, timed_out=False, **outage):
    seen = Observation(ledger=ledger(**outage), events=[event], timed_out=timed_out)
    return NoRecovery.find(Evidence(Cell(Label("app"), Recipe("3.12")), Judgement(verdict="ok"), seen))


KEPT, RUNNING = slot(holder="response"), slot(holder="request", status=None)
STALLED = [{"seconds": 3660, "gave_up": False}]
FAULTY = {
    "a slot is lost": (pool(slot()), {}),
    "open responses starve a later request": (pool(KEPT, KEPT, refusals=[HEALS + 2]), {}),
    "stalled requests starve a waiter": (pool(RUNNING, RUNNING, waiting=1), {"waits": STALLED}),
    "a timeout after the healing loses a slot": (
        pool(slot(status=None, error="Timeout", began=HEALS + 3)),
        {"status": None, "waits": [{"seconds": 5, "gave_up": True}]},
    ),
    "every try fails in the client": (tries(), {"silent": 9}),
}
HEALTHY = {
    "the run ends first": (pool(slot(), slot(), waiting=1), {"healed_for": None}),
    "the pool is not used again": (pool(slot(), last_began=HEALS - 1), {}),
    "the pool is replaced": (pool(slot(), slot(), refusals=[HEALS + 1], is_replaced=True), {}),
    "a response is still held": (pool(KEPT), {}),
    "good answers hold the slots": (pool(slot(status=200), slot(status=200), refusals=[HEALS + 1]), {}),
    "requests were refused only in the outage": (pool(KEPT, KEPT, refusals=[HEALS - 0.5]), {}),
    "the stalled requests may have a deadline": (pool(RUNNING, RUNNING, refusals=[HEALS + 1]), {}),
    "a slot is lost long afterwards": (pool(slot(status=None, began=HEALS + 5)), {}),
    "tries time out on a busy machine": (tries(error="TimeoutError"), {"silent": 9}),
    "the server heard of the tries": (tries(), {"silent": 1}),
    "a circuit breaker is open": (tries(raised=[LINE]), {"silent": 9}),
}


@pytest.mark.parametrize("name", FAULTY)
def test_a_fault_is_found_at_its_line(name):
    event, outage = FAULTY[name]
    assert [str(one.stack[-1]) for one in found(event, **outage)] == ["app.py:7"]


@pytest.mark.parametrize("name", HEALTHY)
def test_nothing_else_is(name):
    event, outage = HEALTHY[name]
    assert found(event, **outage) == []


def test_each_line_that_holds_slots_gets_a_finding():
    other = slot(stack=[LINE | {"line": 9}])
    first, second = found(pool(slot(), other, slot(), size=3, refusals=[HEALS + 1]))
    assert (first.count, second.count, second.stack[-1].line) == (2, 1, 9)
    assert (
        "2 by 503 responses from app.py:7" in first.text and "1 by a 503 response from app.py:9" in first.text
    )


def test_a_change_must_recover_in_the_same_round_and_lose_no_slot():
    def after(**last_round):
        return ledger(status=None, arrived_after=9, last_round={"heals_at": 1, "status": 503} | last_round)

    before = ledger(lost_slots=2)
    assert has_recovered(before, after(struck=2, arrived_after=5))
    assert has_recovered(before, after(struck=20))
    assert not has_recovered(before, after(struck=20, lost_slots=20))  # a larger pool
    assert not has_recovered(before, after(struck=2))  # it ends sooner


def test_a_bisection_goes_by_the_finding_and_not_by_a_count():
    good = Judgement(verdict="ok", ca_loads=12)
    bad = Judgement(verdict="ok", ca_loads=4, findings=found(pool(slot())))
    criterion = ends.criterion_of(good, bad)
    assert [criterion.side(run) for run in (good.but(ca_loads=4), bad.but(ca_loads=12))] == ["good", "bad"]


@pytest.mark.parametrize("name", [name for name in CASES if name.startswith("outage-")])
def test_case(name):
    scoring = Scoring(CASES[name], "local", tlslab=tlslab)
    if "proven" not in scoring.case:
        scoring.case["options"] += ["--budget", "0"]
    assert scoring.shortfalls() == []


def test_the_lines_that_ran_are_those_of_the_round_with_the_fault(tmp_path, monkeypatch):
    """With a delay, the lines come from a run of their own. Only the second round enters the branch."""
    (tmp_path / "app.py").write_text(
        "import time, requests\n"
        "session = requests.Session()\n"
        "session.mount('https://', requests.adapters.HTTPAdapter(pool_maxsize=3, pool_block=True))\n"
        "def fetch():\n"
        "    response = session.get('https://api.example/', stream=True, timeout=1)\n"
        "    if response.status_code >= 500:\n"
        "        return None\n"
        "    return response\n"
        "for _ in range(12):\n"
        "    try:\n"
        "        got = fetch()\n"
        "        print(got and len(got.content) > 0)\n"
        "    except requests.RequestException:\n"
        "        print('failed')\n"
        "    time.sleep(0.4)\n"
    )
    needs = CASES["outage-requests-stream-unclosed"] / "requirements.txt"
    words = ["-r", needs, "--python", "3.11", "--inject", "outage", "--delay", "0.02"]
    judged, looks = Runs.judged, []
    monkeypatch.setattr(Runs, "judged", lambda *given: looks.append(judged(*given)) or looks[-1])
    tlslab("repro", "app.py", *words, "--budget", "0", cwd=tmp_path, check=False)
    (look,) = (one for one in looks if one.lines_run)
    assert (look.server.injected.rounds, look.findings[0].kind) == (2, "no-recovery")
    assert 7 in look.lines_run["app.py"]
