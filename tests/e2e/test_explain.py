import xml.etree.ElementTree as ElementTree

import pytest

from support import NO_SEARCH, stage, tlslab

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


def explain(*words, backend="local", **options):
    return tlslab("explain", *words, *NO_SEARCH, "--backend", backend, **options)


def drawn(folder, *words, **options):
    run = explain(*words, "--flame", folder / "f.svg", **options)
    return run, "".join(ElementTree.parse(folder / "f.svg").getroot().itertext())


def check_do_poll(run):
    at = run.first["blocked_at"]
    assert (at["file"], at["function"]) == ("urllib3/util/wait.py", "do_poll")
    assert at["stack"][0]["file"] == "fetch.py"
    (poll,) = [item for item in run.first["unpatched"] if item["name"] == "select.poll"]
    assert (poll["option"], poll["stack"][-1]["file"]) == ("select=False", "grequests.py")
    assert len(run.fixes) >= 3 and run.fixes[0] == "patch select"
    assert "do_poll" in run.out.split("\n\n")[0] and "monkey.patch_select()" in run.out


def check_stage_2(run):
    check_do_poll(run)
    assert "extract_from_urllib3()" in run.fixes
    tried = {fix["name"]: fix["verdict"] for fix in run.first["fixes"]}
    assert (tried["gevent-openssl"], tried["upgrade requests"]) == ("serial", "concurrent")
    assert list(run.first["import_order"].values()) == [
        *("ssl.SSLContext", "gevent._ssl3.SSLContext", "urllib3.contrib.pyopenssl.PyOpenSSLContext")
    ]
    last = run.first["timeline"][-1]
    assert (last["name"], last["stack"][-1]["file"]) == (
        "urllib3.util.ssl_.SSLContext",
        "urllib3/contrib/pyopenssl.py",
    )


def test_stage_2(example):
    check_stage_2(example(".venv/bin/tlslab explain 2 --python 3.7"))


def test_stage_2_in_docker_with_a_flame_graph_that_includes_the_waiting(tmp_path, engine):
    run, picture = drawn(tmp_path, "2", "--python", "3.7", *BRIEF, backend="docker")
    check_stage_2(run)
    assert "do_poll" in picture


@pytest.mark.parametrize("python", ["2.7", "3.13"])
def test_stage_2_on_the_other_pythons_with_a_flame_graph_that_includes_the_waiting(tmp_path, python):
    run, picture = drawn(tmp_path, "2", "--python", python, *BRIEF)
    check_do_poll(run)
    assert "do_poll" in picture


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


def test_repeated_loads_are_named_with_their_line_and_drawn_before_and_after(tmp_path):
    run = explain("9", "--flame", cwd=tmp_path)
    (cost,) = [cost for cost in run.first["costs"] if cost["kind"] == "ca-loads"]
    assert (
        cost["count"] == 20
        and "AsyncClient(" in [f for f in cost["stack"] if f["owner"] == "script"][-1]["code"]
    )
    assert run.fixes == ["one SSL context for httpx"] and run.first["fixes"][0]["saving"]
    assert run.cells[-1]["ca_loads"] == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["flame-after.svg", "flame.svg"]


def test_connections_that_are_used_once_are_named():
    run = explain("8", "--count", "30")
    # The script holds each response, and so its connection, while it opens the next.
    assert {cost["kind"]: cost["count"] for cost in run.first["costs"]}["discarded-connections"] == 28
    assert run.fixes[0] == "one Session for every request"


@pytest.mark.alone
def test_a_flame_graph_has_native_frames(tmp_path):
    run, picture = drawn(tmp_path, stage(tmp_path, "import time; time.sleep(1)", "traffic = false"))
    assert "with native frames" in run.prose and "libc.so" in picture


def test_a_script_that_native_sampling_would_starve_is_drawn_without(tmp_path):
    script = """
        import threading, time
        def deep(levels): return deep(levels - 1) if levels else time.sleep(600)
        def compute():
            while time.process_time() < 2: pass
        for _ in range(40): threading.Thread(target=deep, args=(40,), daemon=True).start()
        compute()
    """
    run, picture = drawn(tmp_path, stage(tmp_path, script, "traffic = false\ntimeout = 30"))
    assert "without native frames" in run.prose and "compute" in picture


@pytest.mark.parametrize(("backend", "python"), [("local", "all"), ("docker", "3.7")], indirect=["backend"])
def test_profiles(backend, python):
    knobs = ["--profile", "--profile-stats-count", "4", "--trace", "--socket-class", "--log-level", "DEBUG"]
    run = tlslab(
        "run", "2", "--python", python, "--count", "3", "--delay", "0.2", *knobs, "--backend", backend
    )
    for cell in run.cells:
        found = cell["profiles"]
        assert len(found["profile"]) == 5 and "poll" in found["profile"][1]
        assert found["trace"][0].startswith("fetch.py") and "SSL_read" in found["trace"][-1]
        assert [line.split()[-1] for line in found["socket classes"]] == [cell["classes"]["socket"]] * 3
        assert "Starting new HTTPS connection" in found["urllib3 log"][0]
    assert "Starting new HTTPS connection" in run.out


def test_the_shell_takes_piped_input(backend):
    code = (
        "import os, sys, requests\nprint(sys.version[:6], requests.get(os.environ['TLSLAB_URL'] + '/get').ok)"
    )
    assert (
        tlslab("shell", "2", "--python", "2.7", "--backend", backend, stdin=code).out == "('2.7.15', True)\n"
    )
