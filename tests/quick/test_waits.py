"""The causes of hangs and timeouts, and their edits, from what the probe reports."""

import random
from types import SimpleNamespace

import pytest

from judgements import judgement
from tlslab.analysis import awaited, wait_chains
from tlslab.analysis.causes import hang, timeout
from tlslab.analysis.findings import queueing
from tlslab.analysis.findings.serial_workers import SerialWorkers
from tlslab.analysis.typed_finding import Evidence
from tlslab.execution.observation import Observation
from tlslab.fixes import rules
from tlslab.fixes.candidate import FaultContext
from tlslab.results.model import Ledger, Span
from tlslab.spec.cell import Cell, Label, Load, Recipe


def own(line, code=""):
    return {"file": "app.py", "line": line, "code": code, "owner": "script"}


def of(file, function, code=""):
    return {"file": file, "line": 1, "function": function, "code": code, "owner": "package"}


def wait(kind, line=1, **fields):
    return {"kind": kind, "who": "a thread", "stack": [own(line)], "caller": own(line), **fields}


def hung(*waits, **fields):
    return judgement(verdict="hang", awaited=waits, **fields)


def timed_out(error, first, *others, **fields):
    expiry = {"error": error, "seconds": 3, "setting": "total"}
    waits = [{**one, "moment": 1} for one in ({**first, "expiries": [expiry]}, *others)]
    return judgement(verdict="error", error=error, error_stack=first["stack"], awaited=waits, **fields)


RETRY = of("urllib3/util/retry.py", "sleep_for_retry")
SLEEP = wait("sleep", stack=[own(1, "get(url, timeout=5)"), RETRY], caller=RETRY, seconds=3600, status=503)
POOL = wait("pool", 6, count=10, who="10 tasks", thing="aiohttp.TCPConnector", setting="limit", size=5)


@pytest.mark.parametrize(("asked", "is_named"), [(3600, True), (3599.5, True), (60, False), (None, False)])
def test_retry_after_is_named_only_if_the_sleep_is_as_long(asked, is_named):
    text = hang.explain(hung(SLEEP | {"retry_after": asked})).text
    assert ("Retry-After" in text) == is_named
    assert "`timeout=` does not cover" in text


def test_a_sleep_between_polls_does_not_explain_a_hang():
    polling = wait("sleep", who="the main thread", seconds=0.1)
    text = hang.explain(hung(polling, wait("read", 9, unanswered=8), server={"idle": 8})).text
    assert "does not explain" in text and "Meanwhile a thread was waiting at app.py:9" in text


def test_an_unknown_wait_has_no_cause():
    assert hang.explain(hung(wait(""), wait("join", 2, holders=[0]))) is None


def test_a_semaphore_with_a_holder_that_goes_on_is_no_deadlock():
    run = hung(wait("semaphore", holders=[0, 1], thing="Semaphore"), wait("read", 2, unanswered=3))
    assert "deadlock" not in hang.explain(run).text


def test_a_deadlock_is_claimed_only_for_a_cycle():
    chance = random.Random(21)
    for _ in range(300):
        size = chance.randint(1, 6)
        holders = [chance.choice([None, *range(size)]) for _ in range(size)]
        waits = [wait("lock", n, holders=[] if one is None else [one]) for n, one in enumerate(holders)]
        ends = list(range(size))
        for _ in range(size):
            ends = [holders[end] for end in ends if holders[end] is not None]
        assert ("deadlock" in hang.explain(hung(*waits)).text) == bool(ends), holders


@pytest.mark.parametrize(
    ("run", "is_own"),
    [
        (hung(wait("queue"), wait("join", 2)), True),
        (hung(wait("queue"), error="KeyError"), False),
        (hung(wait("lock", holders=[1]), wait("read", 2)), False),
        (hung(wait("lock", caller=of("logging/__init__.py", "acquire"))), False),
        (hung(wait("lock"), findings=[{"kind": "blocking", "text": ""}]), False),
        (hung(SLEEP), False),
        (hung(), False),
    ],
)
def test_a_wait_is_the_users_own_only_if_nothing_else_was_seen(run, is_own):
    assert wait_chains.waits_only_on_own_code(run) == is_own


@pytest.mark.parametrize(("at_the_server", "counts"), [(1.0, True), (2.9, False)])
def test_a_queue_is_blamed_only_if_the_request_was_sent_late(at_the_server, counts):
    run = timed_out("TimeoutError", wait("read", 6, unanswered=at_the_server), POOL)
    assert ("also counts" in timeout.explain(run).text) == counts


@pytest.mark.parametrize(
    "run",
    [
        timed_out("TimeoutError", wait("read")),
        timed_out("KeyError", POOL),
        timed_out("TimeoutError", POOL, findings=[{"kind": "blocking", "text": ""}]),
        timed_out(
            "TimeoutError", wait("look-up", stack=[own(1), of("dns.py", "getaddrinfo", "raise error")])
        ),
    ],
)
def test_a_timeout_that_its_wait_does_not_explain_is_left_to_other_causes(run):
    assert timeout.explain(run) is None


@pytest.mark.parametrize(
    ("span", "unanswered", "is_answered"),
    [
        (Span(1, 8, answered=False, port=7), 7, False),
        (Span(1, 2, port=7), None, True),
        (Span(1, 2, answered=False, port=7), None, False),
        (Span(1, 8, answered=False, port=9), None, False),
    ],
)
def test_the_ledger_witnesses_a_read_by_its_port(span, unanswered, is_answered):
    event = {"kind": "waits", "at": 108.1, "waits": [wait("read", port=7)]}
    seen = Observation(ledger=Ledger(began=100, requests=1, spans=[span]), events=[event], timed_out=True)
    [found] = awaited.awaited_in(seen)
    assert (found.unanswered, found.is_answered) == (unanswered, is_answered)


def test_the_watched_run_adds_the_line_that_opened_a_response():
    look = hung(POOL | {"kept": 5, "opened": [{"count": 5, "stack": [own(3)]}]})
    run = hung(POOL).but(awaited=awaited.joined(hung(POOL).awaited, look.awaited))
    assert "All 5 of its connections" in hang.explain(run).text and "app.py:3" in hang.explain(run).text


@pytest.mark.parametrize(
    ("name", "says"), [("gevent", "gevent's hub"), ("asyncio", "an event loop"), ("", "")]
)
def test_a_worker_with_a_scheduler_gets_no_advice_for_one_thread(name, says):
    cell = Cell(Label("app"), Recipe("3.12"), load=Load(url="http://127.0.0.1:8000/"))
    seen = Observation(events=[{"kind": "scheduler", "name": name}] if name else [])
    [found] = SerialWorkers.find(Evidence(cell, judgement(verdict="serial"), seen))
    assert says in found.text
    assert ("give it threads" in found.text) == (not name)


SHOP = """\
import asyncio

import aiohttp

async def price(session, url):
    async with session.get(url) as answer:
        return await answer.json()

async def main():
    five = aiohttp.TCPConnector(limit=5)
    async with aiohttp.ClientSession(connector=five, timeout=aiohttp.ClientTimeout(total=3)) as session:
        await asyncio.gather(*(price(session, url) for url in URLS))

asyncio.run(main())
"""


def edits(run, source):
    """Return the new text of each edit, with whether it has a caution."""
    found = list(rules.propose(FaultContext(None, run, {"app.py": source.encode()}, "app.py")))
    assert all(one.observation for one in found)
    return [(one.changes[0].after.decode(), bool(one.safety.cautions)) for one in found if one.changes]


def test_a_timeout_for_each_step_keeps_the_limit_and_is_unsafe():
    queue = {"kind": "queueing", "text": "", "held": 5, "waiting_count": 20, "stack": POOL["stack"]}
    [(text, is_unsafe)] = edits(timed_out("TimeoutError", POOL, findings=[queue]), SHOP)
    assert "ClientTimeout(sock_connect=3, sock_read=3)" in text and is_unsafe


def test_no_longer_wait_for_a_pool_that_unread_responses_keep():
    assert not edits(timed_out("TimeoutError", POOL | {"kept": 5}), SHOP)


def test_not_obeying_retry_after_is_unsafe():
    source = "from urllib3.util.retry import Retry\npolicy = Retry(total=2)\n"
    [(text, is_unsafe)] = edits(hung(SLEEP | {"retry_after": 3600}), source)
    assert "Retry(total=2, respect_retry_after_header=False)" in text and is_unsafe


def test_a_back_off_names_the_subclass_that_set_it_and_the_answer_before_it():
    sleep = wait("sleep", stack=[own(1), of("wire/retry.py", "_sleep_backoff")], seconds=900_000, status=403)
    sleep["caller"] = sleep["stack"][-1]
    text = hang.explain(hung(sleep | {"thing": "forge.ForgeRetry"})).text
    assert (
        "10 days" in text and "a method of forge.ForgeRetry. The server had answered with status 403" in text
    )
    assert "a method of" not in hang.explain(hung(sleep | {"thing": "wire.retry.Retry"})).text


def test_a_pool_that_nobody_uses_has_lost_its_connections():
    failed = {"error": "ReadTimeout: no", "error_source": "request", "error_stack": [own(6)]}
    assert "not given back. Earlier, a request at app.py:6" in hang.explain(hung(POOL, **failed)).text
    assert "given back" not in hang.explain(hung(POOL, wait("read", 7))).text


@pytest.mark.parametrize(
    ("limiter", "ahead", "held"),
    [("asyncio.Lock", [1, 2], 1), ("asyncio.Lock", [1, 3], 3), ("asyncio.Semaphore", [1, 2], 3)],
)
def test_the_requests_of_tasks_that_have_left_a_lock_do_not_hold_it(limiter, ahead, held):
    keys = {"at": 1, "site": 0, "unit": "task", "waiters": 4, "settings": [], "pid": 1}
    queue = queueing.Queue(ahead=ahead, limiter=limiter, **keys)
    requests = [SimpleNamespace(start=0, end=2)] * 3
    traffic = SimpleNamespace(requests=requests, in_flight=lambda _: requests, levels=lambda: [(0, 2, 3)])
    traffic.possibly_from = lambda _: traffic
    assert queueing._behind_requests([queue], traffic, {0: []}).held == held
