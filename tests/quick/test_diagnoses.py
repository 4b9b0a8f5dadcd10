"""`tlslab explain`, on replayed runs."""

import pytest

from examples import replayed
from expected import (
    check_do_poll,
    check_stage_2,
)
from replay import tlslab
from support import (
    NO_SEARCH,
    stage,
)

BRIEF = ("--count", "4", "--delay", "0.2")
SLEEPER = """
    from time import sleep
    from gevent import monkey
    monkey.patch_all()
    import os, gevent, requests

    def job(number):
        gevent.sleep(0.01 * number)
        sleep(0.4)
        requests.get(os.environ["TLSLAB_URL"] + "/delay/0")

    gevent.joinall([gevent.spawn(job, number) for number in range(4)])
"""


def explain(*words, **options):
    return tlslab("explain", *words, *NO_SEARCH, **options)


def test_stage_2():
    check_stage_2(replayed(".venv/bin/tlslab explain 2 --python 3.7"))


@pytest.mark.parametrize("python", ["2.7", "3.13"])
def test_stage_2_on_the_other_pythons(python):
    check_do_poll(explain("2", "--python", python, *BRIEF))


def test_stage_3_is_cured_by_the_missing_method():
    run = explain("3", "--python", "3.7", *BRIEF)
    check_do_poll(run)
    assert "give gevent-openssl a recv_into" in run.fixes


@pytest.mark.parametrize("python", ["2.7", "3.7", "3.13"])
def test_a_healthy_cell_is_not_accused(python):
    cell = explain("1", "--python", python, "--delay", "0.3").first
    assert (cell["verdict"], cell["blocked_at"], cell["fixes"], cell["costs"]) == ("concurrent", None, [], [])


def test_the_early_import_is_named_and_the_reordering_proven():
    run = explain("6", "--python", "3.7", *BRIEF)
    assert "import_early.py:3 (`import requests`), before the patch at fetch.py:3" in run.prose
    assert run.fixes == ["patch_all() first", "import grequests first"]


def test_a_new_stage_that_has_no_lock_and_blocks_elsewhere(tmp_path):
    run = explain(stage(tmp_path, SLEEPER))
    assert (run.first["blocked_at"]["file"], run.first["blocked_at"]["line"]) == ("app.py", 8)
    assert "__main__.sleep" in [item["holder"] for item in run.first["stale"]]
    assert run.fixes == ["patch_all() first"]


def test_sealed_runs_give_the_line_of_a_patch_long_after_the_last_import(tmp_path):
    script = """
        import time
        for _ in range(100000): len("")
        time.sleep = lambda seconds: None
    """
    run = explain(stage(tmp_path, script, "traffic = false", []), "--backend", "docker")
    (rebinding,) = run.first["timeline"]
    assert (rebinding["name"], rebinding["stack"][-1]["line"]) == ("time.sleep", 3)


def test_a_blocked_line_is_shown_with_the_callers_that_spent_most_on_it(tmp_path):
    script = """
        import gevent, time
        def nap(seconds): time.sleep(seconds)
        def brief(): nap(0.1)
        def lengthy(): nap(1)
        gevent.joinall([gevent.spawn(job) for job in (brief, lengthy, brief)])
    """
    stack = explain(stage(tmp_path, script, "traffic = false")).first["blocked_at"]["stack"]
    assert [frame["function"] for frame in stack[-2:]] == ["lengthy", "nap"]


@pytest.mark.parametrize(
    ("ending", "verdict"),
    [
        ("os._exit(0)", "ok"),
        ("os.abort()", "crash"),
        ("sleep(600)", "hang"),
        ("os.wait() if os.fork() else 0", "ok"),
    ],
)
def test_what_was_observed_survives_any_ending(tmp_path, ending, verdict):
    script = f"""
        from time import sleep
        import os, gevent.monkey
        gevent.monkey.patch_all()
        gevent.joinall([gevent.spawn(lambda: sleep(0.4)) for _ in range(2)])
        {ending}
    """
    cell = explain(stage(tmp_path, script, "traffic = false\ntimeout = 5")).first
    assert (cell["verdict"], cell["blocked_at"]["line"]) == (verdict, 4)
    assert "socket.socket" in [step["name"] for step in cell["timeline"]]


def test_a_remedy_that_turns_off_certificate_checks_is_no_fix(tmp_path):
    script = """
        import os, requests
        requests.get(os.environ["TLSLAB_URL"] + "/get", verify=False if hasattr(os, "lax") else "absent.pem")
    """
    remedy = '[[remedy]]\nname = "lax"\nfaults = ["failure"]\ncode = "import os; os.lax = True"'
    run = explain(stage(tmp_path, script, tables=remedy))
    (lax,) = [fix for fix in run.first["fixes"] if fix["name"] == "lax"]
    assert (lax["verdict"], lax["worked"]) == ("ok", False)
    assert "No fix was proven" in run.prose


def test_repeated_loads_are_named_with_their_line():
    run = explain("9", repeats=2)
    (cost,) = [cost for cost in run.first["costs"] if cost["kind"] == "ca-loads"]
    assert (
        cost["count"] == 20
        and "AsyncClient(" in [f for f in cost["stack"] if f["owner"] == "script"][-1]["code"]
    )
    assert run.fixes == ["one SSL context for httpx"] and run.first["fixes"][0]["saving"]
    assert run.cells[-1]["ca_loads"] == 1


def test_connections_that_are_used_once_are_named():
    run = explain("8", "--count", "30")
    # The script holds each response, and so its connection, while it opens the next.
    assert {cost["kind"]: cost["count"] for cost in run.first["costs"]}["discarded-connections"] == 28
    assert run.fixes[0] == "one connection pool for every request"
