"""`tlslab repro` with a script, on replayed runs."""

import pytest

from replay import tlslab
from support import (
    NO_SEARCH,
    PINS_2019,
    freeze,
    sdist,
    stage,
    write,
)


def repro(*words, python="3.7.2", **options):
    return tlslab("repro", *words, *NO_SEARCH, "--python", python, **options)


def script(folder, text):
    return write(folder / "app.py", text)


@pytest.mark.parametrize(
    ("pins", "python", "note"),
    [
        ([], "2.7.15", "threads and urllib"),
        (PINS_2019[:2] + PINS_2019[3:], "3.7.2", "gevent and requests"),
        (["httpx"], "3.13", "asyncio and httpx"),
        (["aiohttp"], "3.13", "asyncio and aiohttp"),
        (["eventlet", "urllib3"], "3.13", "eventlet and urllib3"),
    ],
)
def test_with_no_script_the_fetch_suits_the_freeze(tmp_path, pins, python, note):
    cell = repro("-r", freeze(tmp_path, *pins), "--delay", "0.2", python=python).first
    assert (cell["verdict"], cell["server"]["requests"]) == ("concurrent", 10) and note in cell["note"]


def test_a_messy_freeze_builds_the_same_environment(tmp_path):
    app = script(tmp_path, "")
    clean = repro(app, "-r", freeze(tmp_path, "six==1.12.0", "idna==2.8")).first
    messy = '# mine\r\nIDNA[all] == 2.8\r\n\r\nsix==1.12.0 ; python_version > "3"\r\n'
    messy += 'pywin32==1 ; os_name == "nt"\r\n'
    (tmp_path / "messy.txt").write_bytes(messy.encode("utf-16"))
    assert repro(app, "-r", tmp_path / "messy.txt").first["lock"] == clean["lock"]
    assert clean["verdict"] == "inconclusive" and "TLSLAB_URL" in clean["warnings"][0]


def test_conflicting_pins_install_as_written_and_loose_ones_resolve_as_of_a_date(tmp_path):
    pins = freeze(tmp_path, "requests==2.21.0", "urllib3==1.25.3", "six")
    run = repro(script(tmp_path, "import requests"), "-r", pins, "--as-of", "2019-06-01")
    assert (
        run.first["packages"].items() >= {"urllib3": "1.25.3", "six": "1.12.0", "certifi": "2019.3.9"}.items()
    )
    assert "conflict: requests 2.21.0 requires urllib3" in run.prose and "not pinned" in run.prose


def test_an_sdist_that_does_not_build_is_unbuilt(tmp_path):
    sdist(tmp_path, "tlslab_broken", {}, before="raise SystemExit('it is broken')")
    words = [script(tmp_path, ""), "-r", freeze(tmp_path, f"--find-links {tmp_path}", "tlslab-broken==1.0")]
    cell = repro(*words, status=125).first
    assert cell["verdict"] == "unbuilt" and "tlslab-broken" in cell["error"]
    assert repro(*words, "--skip", "TLSLAB_broken").first["skipped_packages"] == ["tlslab-broken"]


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("import gevent\ngevent.spawn(lambda: 1 / 0).join()", "ZeroDivisionError"),
        ("import threading\nthreading.Thread(target=lambda: {}['key']).start()", "KeyError"),
        (
            "import grequests as g, os\ng.map([g.get(os.environ['TLSLAB_URL'] + '/delay/9', timeout=1)])",
            "ReadTimeout",
        ),
    ],
)
def test_a_swallowed_exception_is_found(tmp_path, code, error):
    run = tlslab("run", stage(tmp_path, code, 'expect = "ok"'), status=1)
    assert run.first["verdict"] == "error" and error in run.first["error"]


def test_a_package_with_scripts_installs_and_an_upgrade_that_changes_nothing_is_not_tried(tmp_path):
    pins = freeze(tmp_path, "jmespath==0.10.0", "urllib3==2.0.7")  # the last urllib3 for Python 3.7
    cell = repro(script(tmp_path, "import jmespath\n1 / 0"), "-r", pins, "--expect", "ok", status=1).first
    assert (cell["error"], cell["fixes"]) == ("ZeroDivisionError: division by zero", [])


def test_a_failure_that_an_unused_package_causes_is_cured_by_a_move_before_a_removal(tmp_path):
    code = """
        import gevent.monkey; gevent.monkey.patch_all()
        import os, httpx
        httpx.get(os.environ["TLSLAB_URL"] + "/get")
    """
    pins = freeze(tmp_path, "gevent==23.9.1", "httpx==0.25.0", "httpcore==0.18.0", "trio==0.22.2")
    words = ["-r", pins, "--as-of", "2023-10-01", "--python", "3.11"]
    run = tlslab("repro", script(tmp_path, code), *words)
    assert "epoll" in run.first["error"] and run.fixes == ["trio==0.26.2"]


def test_repeats_show_how_often_each_verdict_came(tmp_path):
    code = "import os\nos.mkdir(os.environ['PLACE'])"
    words = ["--env", f"PLACE={tmp_path}/only-one-can-make-this", "--repeat", "3", "--allow-side-effects"]
    run = repro(script(tmp_path, code), *words, repeats=3)
    assert sorted(sample["verdict"] for sample in run.first["samples"]) == ["error", "error", "inconclusive"]
    assert "3 runs" in run.out and "error 2" in run.out


def test_a_slow_script_that_still_makes_progress_is_not_a_hang(tmp_path):
    code = (
        "import os, urllib.request as u\nwhile True: u.urlopen(os.environ['TLSLAB_HTTP_URL'] + '/delay/0.1')"
    )
    run = repro(script(tmp_path, code), "--timeout", "3")
    assert run.first["verdict"] == "inconclusive" and "--timeout" in run.out
