"""Python clients against the server profiles, on replayed runs."""

import pytest

from expected import (
    FAIL_EVERYWHERE,
    FAILURES,
    by_server,
    check_old_client,
    check_reported_error,
    lessons_grid,
)
from replay import tlslab
from support import (
    PINS_2019,
    freeze,
    stage,
    write,
)
from tlslab.spec.servers import PROFILES

OLD = ("--python", "3.7.2", "--openssl", "1.1.1")
GET = """
    import os, requests
    url, certificate = os.environ["TLSLAB_URL"], os.environ.get("TLSLAB_CLIENT_CERT")
    requests.get(url + "/get", verify=os.environ["TLSLAB_CA"], cert=certificate).raise_for_status()
"""


def stage_15(python, profile):
    return tlslab("run", "15", "--python", python, "--server", profile).first


@pytest.mark.parametrize("profile", [name for name in PROFILES if name not in FAIL_EVERYWHERE])
def test_an_old_client_passes(profile):
    check_old_client(stage_15("2.7", profile))


@pytest.mark.parametrize("profile", [name for name in PROFILES if name != "big-hello"])
def test_another_fails_with_the_reported_error(profile):
    check_reported_error(stage_15(FAILURES[profile][0], profile), profile)


def test_a_client_that_would_wait_for_ever_is_a_hang_with_its_stack():
    run = tlslab("run", "15", "--python", "3.12", "--server", "big-hello", "--timeout", 10)
    assert (run.first["verdict"], run.first["hang_stacks"][0][-1]["function"]) == ("hang", "do_handshake")
    assert "server ignored a hello of" in run.prose


def test_a_users_script_runs_against_every_profile(tmp_path):
    script, pins = write(tmp_path / "app.py", GET), freeze(tmp_path, *PINS_2019)
    run = tlslab("repro", script, *OLD, "-r", pins, "--server", "all")
    cells = by_server(run)
    assert list(cells) == [None, *PROFILES]
    # This urllib3 does not offer post-handshake authentication.
    assert [name for name in cells if cells[name]["verdict"] != "ok"] == [
        "pha",
        "no-intermediate",
        "hello-eof",
    ]
    assert cells["tls10"]["server"]["tls_versions"] == {"TLSv1": 1}
    assert "no-intermediate error" in run.prose and "Untested: no request had a body" in run.prose


def test_a_concurrent_client_whose_requests_are_refused_is_not_called_serial(tmp_path):
    script = """
        import os, threading, time, requests
        url = os.environ["TLSLAB_URL"] + "/delay/1"
        for _ in range(2):
            threading.Thread(target=requests.get, args=(url,)).start()
            time.sleep(0.2)
    """
    cell = tlslab("run", stage(tmp_path, script), "--server", "pha").first
    assert (cell["verdict"], cell["server"]["errors"]) == ("concurrent", {"403 for GET /delay/1": 2})


def test_the_lesson_shows_the_grid_of_generations():
    assert lessons_grid() in tlslab("run", "15", env={"COLUMNS": 80}).out
