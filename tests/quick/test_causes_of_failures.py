"""The causes of errors and crashes, and what tells one error from another, from made-up events."""

import random
import uuid

import pytest

from tlslab.analysis.causes import cause_of
from tlslab.analysis.error_identity import steady_text
from tlslab.analysis.failure import joined
from tlslab.analysis.faults import fails_alike
from tlslab.analysis.findings.handled_error import HandledError
from tlslab.analysis.result import result_of, with_findings
from tlslab.execution.observation import Ending, Observation
from tlslab.results.model import Rebinding
from tlslab.spec.cell import Cell, Label, Load, Recipe, Workload

PACKAGES = {"httpx": "0.28.1", "dnspython": "2.6.1", "gevent": "24.11.1"}
FOLDERS = {"kind": "distributions", "owners": {"dns": "dnspython"}}
CRASH = """free(): invalid pointer
Fatal Python error: Aborted

Thread 0x01 (most recent call first):
  File "/env/site-packages/dns/query.py", line 7 in udp

Current thread 0x02 (most recent call first):
  File "/env/site-packages/dns/query.py", line 7 in udp
  File "/env/site-packages/httpx/_client.py", line 9 in send
  File "./app.py", line 3 in <module>
"""


def at(file, line=1, code=""):
    owner = "script" if file == "app.py" else "package" if "/" in file else "stdlib"
    return {"file": file, "line": line, "function": "call", "code": code, "owner": owner}


def error(source, text, *stack, **more):
    return {"kind": "error", "source": source, "text": text, "stack": list(stack), "pid": 0} | more


def judged(*events, output="", signal=None, load=None, **fields):
    cell = Cell(Label("app"), Recipe("3.12"), Workload(), load=load or Load())
    seen = Observation(Ending(status=1, signal=signal), events=list(events), output=output)
    return with_findings(cell, result_of(cell, seen).but(packages=PACKAGES, **fields), seen, False)


def test_an_error_in_the_fatal_ones_chain_is_not_filed_apart():
    stack = [at("app.py", 5), at("httpx/_client.py")]
    chain = [{"relation": "cause", "text": "httpx.PoolTimeout"}]
    fatal = error("script", "SyncFailed", at("app.py", 7, "raise SyncFailed"), chain=chain, origin=stack)
    run = judged(
        error("request", "httpx.PoolTimeout", *stack), error("request", "httpx.ReadError", *stack), fatal
    )
    assert [found.error for found in HandledError.among(run.findings)] == ["httpx.ReadError"]
    assert cause_of(run).text.startswith("httpx 0.28.1 (httpx/_client.py:1) raised PoolTimeout")


@pytest.mark.parametrize("order", [list, reversed])
def test_of_two_threads_that_fail_alike_either_may_report_the_chain(order):
    stack, chain = [at("app.py", 5), at("httpx/_client.py")], [{"relation": "cause", "text": "dns.Refused"}]
    bare = error("thread", "httpx.ConnectError", *stack)
    full = bare | {"chain": chain, "origin": [*stack, at("dns/query.py")]}
    run = judged(FOLDERS, *order([bare, full]))
    assert cause_of(run).text.startswith("dnspython 2.6.1 (dns/query.py:1) raised")


@pytest.mark.parametrize(
    ("text", "file", "is_hidden"),
    [
        ("gevent.exceptions.LoopExit: This operation would block forever", "gevent/hub.py", False),
        ("_queue.Empty", "queue.py", False),
        ("threading.BrokenBarrierError", "threading.py", False),
        ("TimeoutError: timed out", "socket.py", True),
        ("ValueError: task_done() called too many times", "queue.py", True),
    ],
)
def test_only_a_wait_in_vain_gives_way_to_the_workers_error(text, file, is_hidden):
    first = error("greenlet", "RecursionError", at("app.py", 2), at("ssl.py"))
    run = judged(first, error("script", text, at("app.py", 9), at(file)))
    assert run.error == (text if is_hidden else "RecursionError")
    assert "RecursionError" in cause_of(run).text


def on_another_loop(text, code):
    """The request's own report lacks the user's line, as when its task was resumed by the error."""
    client = {"thing": "aiohttp.ClientSession", "state": "running"}
    request = error("request", text, at("app.py", 9), at("aiohttp/client.py"), other_loop=client)
    return judged(
        request, error("script", text, at("app.py", 9), at("app.py", 4, code), at("aiohttp/client.py"))
    )


def test_the_unlike_errors_of_one_client_on_another_loop_are_one_fault():
    run = on_another_loop("RuntimeError: not inside a task", "get()")
    assert "used on another at app.py:4" in cause_of(run).text
    assert fails_alike(run, on_another_loop("RuntimeError: attached to a different loop", "get()"))
    assert not fails_alike(run, on_another_loop("RuntimeError: attached to a different loop", "post()"))


def test_a_crash_names_the_signal_the_package_and_its_last_words():
    timed = judged(output=CRASH, signal="SIGABRT")
    run = timed.but(failure=joined(timed.failure, judged(FOLDERS).failure))
    assert cause_of(run).text == (
        "The process died of SIGABRT under `udp` of dnspython 2.6.1 (dns/query.py:7), called from httpx "
        "0.28.1 (httpx/_client.py:9). Your code was at ./app.py:3. 1 other thread stood at the same line. "
        'Its last complaint was "free(): invalid pointer".'
    )


def test_a_failure_that_left_nothing_has_no_cause():
    assert cause_of(judged(output="working\n", signal="SIGKILL")) is None
    assert cause_of(judged(output="working\n")) is None


def test_a_refusal_is_found_inside_the_chain():
    chain = [{"relation": "wrapped", "text": "ssl.SSLError: [SSL: DH_KEY_TOO_SMALL] dh key too small"}]
    run = judged(error("script", "SyncFailed", at("app.py"), chain=chain), openssl="OpenSSL 3.0.13")
    assert "refused the server's Diffie-Hellman key" in cause_of(run).text


def test_only_a_conflict_between_the_two_sides_is_mentioned():
    conflicts = [
        f"conflict: httpx 0.28.1 requires {name}<2, but {name}=={PACKAGES[name]} is installed, as pinned"
        for name in ("gevent", "dnspython")
    ]
    failed = error("script", "OSError", at("httpx/_client.py"), at("dns/query.py"))
    text = cause_of(judged(FOLDERS, failed, conflicts=conflicts)).text
    assert "requires dnspython<2" in text and "gevent" not in text


def test_a_name_that_a_patch_removed_is_not_said_to_be_lacking():
    side = {"relation": "lacks", "name": "epoll", "holder": "select", "place": at("select", 0)}
    patch = Rebinding(
        name="select.epoll", old="epoll", new=None, stack=[at("app.py"), at("gevent/monkey.py")]
    )
    run = judged(error("script", "AttributeError", at("httpx/_client.py"), other_side=side), timeline=[patch])
    assert "which gevent 24.11.1 had removed in the patch at app.py:1" in cause_of(run).text


def test_a_service_has_the_cause_of_what_it_logged():
    logged = error("service", "KeyError: 'sku'", at("app.py", 4), kind="logged-error")
    answer = {"kind": "answer", "status": 500}
    run = judged({"kind": "load-start"}, logged, answer, load=Load(url="http://localhost:8000/", count=1))
    assert cause_of(run).text == (
        "The error is in your own code. app.py:4 fails with KeyError in `call`. "
        "The service answered with status 500."
    )


def varying_errors(chance):
    address, number = hex(chance.getrandbits(47)), chance.randrange(-1, 999)
    word = "".join(chance.choices("abcdefxyz_0123456789", k=8))
    unique = uuid.UUID(int=chance.getrandbits(128))
    thread = chance.choice(["MainThread", f"Thread-{abs(number)} (fetch)", "Thread-2", "Dummy-7"])
    return [
        f"ConcurrentObjectUseError: in use: <bound method W.switch of <W object at {address}>>",
        f"LoopExit: <Greenlet at {address}: fetch('{word}')>",
        f"OSError: <ssl.SSLSocket {chance.choice(['', '[closed] '])}fd={number}, laddr=('::1', 5)>",
        f"OSError: bad descriptor {number} in {thread}",
        f"OSError: no file '/tmp/{word}/a' or 'cache/{word}.json' or tmp{word}",
        f"LookupError: no job {unique} or {unique.hex}",
        f"OSError: cannot reach {chance.choice(['2001:db8::a', 'fe80::1', '::1'])} now",
    ]


@pytest.mark.parametrize("seed", range(20))
def test_errors_that_differ_only_by_chance_are_one(seed):
    chance = random.Random(seed)
    assert [*map(steady_text, varying_errors(chance))] == [*map(steady_text, varying_errors(chance))]


@pytest.mark.parametrize(
    "pattern",
    ["URLError: <urlopen error {} host='a'>", "TypeError: <class '{}'>", "KeyError: '{}'", "E: <{} at 0x1f>"],
)
def test_errors_that_differ_in_kind_stay_apart(pattern):
    assert steady_text(pattern.format("refused")) != steady_text(pattern.format("closed"))
