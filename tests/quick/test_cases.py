"""One reported fault of each kind, held to its case.json on replayed runs. `make cases` runs them all."""

import re
from functools import partial

import pytest

from replay import tlslab
from score import CASES, Scoring, read_case

# The name of a fix that must be proven, as a pattern.
PROVEN = {
    "aiohttp-async-timeout-4": "async.timeout|aiohttp",  # an error, with a patch and a culprit
    "gevent-greenlet-abi-segfault": "gevent|greenlet",  # a crash
    "gevent-openssl-ignores-timeout": "gevent-openssl",  # a hang
    "requests-inside-async-def": "thread",  # requests in turn, with an edit of the source
    "pool-full-discards-connections": "a larger connection pool",  # a cost
    "py26-requests-no-sni": "add pyOpenSSL, for SNI",  # a server that needs SNI
    "pyopenssl-large-post-wantwrite": "remove pyOpenSSL",  # an old OpenSSL
    "requests-shared-context-client-cert": "requests",  # a race
}


@pytest.mark.parametrize("name", PROVEN)
def test_case(name):
    is_a_race = "also" in read_case(CASES[name])
    scoring = Scoring(CASES[name], "local", tlslab=partial(tlslab, repeats=6 if is_a_race else 1))
    if is_a_race:  # it may pass once
        scoring.case["options"] = [*scoring.case.get("options", []), "--repeat", "3"]
    if scoring.case.get("observed") == "hang":  # its stacks are in the whole account
        scoring.case["options"] = [*scoring.case.get("options", []), "--verbose"]
    assert scoring.shortfalls() == []
    run = scoring.runs["repro"]
    assert any(re.search(PROVEN[name], fix) for fix in run.fixes), run.out
    if run.first["verdict"] == "hang":
        assert "gevent_openssl/SSL.py" in run.out


def test_a_session_on_a_second_loop_is_named_with_its_line_and_starts_no_search():
    assert Scoring(CASES["aiohttp-session-in-threads"], "local", tlslab=tlslab).shortfalls() == []
