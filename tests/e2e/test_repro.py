import os
import shutil
from pathlib import Path

import pytest

from support import NO_SEARCH, PINS_2019, PYOPENSSL_2019, freeze, sdist, stage, tlslab, wheel, write


def repro(*words, python="3.7.2", backend="local", **options):
    return tlslab("repro", *words, *NO_SEARCH, "--python", python, "--backend", backend, **options)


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


def test_a_saved_stage_runs_elsewhere_from_its_own_lock(tmp_path, backend, own_cache, mirror):
    write(tmp_path / "here/helper/__init__.py", "PATH = open('path.txt').read().strip()")
    write(tmp_path / "here/path.txt", "/delay/0.2")
    code = """
        import os, requests, helper
        with requests.Session() as session:
            session.get(os.environ["TLSLAB_URL"] + helper.PATH)
    """
    script(tmp_path / "here", code)
    pins = freeze(tmp_path, *PINS_2019, *PYOPENSSL_2019)
    words = ["app.py", "-r", pins, "--with", "helper", "--with", "path.txt", "--save", "../saved"]
    first = repro(*words, "--expect", "ok", backend=backend, cwd=tmp_path / "here").first
    assert "exists already" in repro(*words, cwd=tmp_path / "here", status=2).err
    (tmp_path / "saved").rename(tmp_path / "a report")
    shutil.rmtree(tmp_path / "here")
    # With no network and no remembered lock, only the saved one can serve.
    env = mirror.variables | {"TLSLAB_CACHE": own_cache(remembers_locks=False).parent}
    again = tlslab("run", "a report", "--backend", backend, cwd=tmp_path, env=env).first
    assert (again["verdict"], again["server"]["requests"], again["lock"]) == ("ok", 1, first["lock"])
    assert mirror.asked == []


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


def test_every_line_that_cannot_be_rebuilt_is_named_at_once(tmp_path):
    sdist(tmp_path, "tlslab_broken", {}, before="raise SystemExit('it is broken')")
    lines = ["six==1.12.0", "-e .", "tlslab-no-such-package==1.0", "idna==99", "tlslab-broken==1.0"]
    lines.append(f"--find-links {tmp_path}")
    words = [script(tmp_path, "import six"), "-r", freeze(tmp_path, *lines)]
    refused = repro(*words, status=125).err
    assert [number for number in range(1, 6) if f"line {number}:" in refused] == [2, 3, 4, 5]
    assert "it is broken" in refused
    cell = repro(*words, "--skip-unavailable").first
    assert (cell["packages"], len(cell["skipped_packages"])) == ({"six": "1.12.0"}, 4)


def test_an_sdist_that_does_not_build_is_unbuilt(tmp_path):
    sdist(tmp_path, "tlslab_broken", {}, before="raise SystemExit('it is broken')")
    words = [script(tmp_path, ""), "-r", freeze(tmp_path, f"--find-links {tmp_path}", "tlslab-broken==1.0")]
    cell = repro(*words, status=125).first
    assert cell["verdict"] == "unbuilt" and "tlslab-broken" in cell["error"]
    assert repro(*words, "--skip", "TLSLAB_broken").first["skipped_packages"] == ["tlslab-broken"]


def test_a_python_that_does_not_exist_gets_the_nearest():
    assert "The nearest are 2.6.9, 2.7.12" in repro(python="2.7.8", status=2).err


def test_a_private_index_is_used_and_its_password_kept_out_of_everything(tmp_path, mirror, own_cache):
    mirror.add(wheel(tmp_path, "tlslab_private", "1.0"))
    mirror.password = "hunter2-secret"
    index = mirror.url.replace("://", f"://me:{mirror.password}@")
    pins = freeze(tmp_path, f"--index-url {index}/simple", "tlslab-private==1.0")
    cache = own_cache(remembers_locks=False)
    app = script(tmp_path, "import tlslab_private\nprint('for the log')")
    run = repro(
        app, "-r", pins, "--refresh", "--save", tmp_path / "saved", env={"TLSLAB_CACHE": cache.parent}
    )
    assert run.first["error"] is None
    assert mirror.password not in run.out + run.err + str(run.results)
    for folder in (tmp_path / "saved", cache / "resolved", cache / "logs"):
        stored = [Path(parent, name).read_text() for parent, _, names in os.walk(folder) for name in names]
        assert stored and mirror.password not in "".join(stored)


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
    run = tlslab("run", stage(tmp_path, code, 'expect = "ok"'), "--backend", "local", status=1)
    assert run.first["verdict"] == "error" and error in run.first["error"]


def test_what_a_library_handles_in_its_normal_work_is_not_blamed(tmp_path):
    code = """
        import gevent.monkey; gevent.monkey.patch_all()
        import os, gevent, requests, urllib3
        url = os.environ["TLSLAB_URL"]
        retry = urllib3.Retry(2, status_forcelist=[503], raise_on_status=False)
        session = requests.Session()
        session.mount("https://", requests.adapters.HTTPAdapter(max_retries=retry))
        session.get(url + "/status/503")
        session.get(url + "/status/302")
        waiting = gevent.spawn(gevent.sleep, 60)
        gevent.sleep(0)
        waiting.kill()
    """
    assert repro(script(tmp_path, code), "-r", freeze(tmp_path, *PINS_2019)).first["verdict"] == "ok"


def test_a_package_with_scripts_installs_and_an_upgrade_that_changes_nothing_is_not_tried(tmp_path):
    pins = freeze(tmp_path, "jmespath==0.10.0", "urllib3==2.0.7")  # the last urllib3 for Python 3.7
    cell = repro(script(tmp_path, "import jmespath\n1 / 0"), "-r", pins, "--expect", "ok", status=1).first
    assert (cell["error"], cell["fixes"]) == ("ZeroDivisionError: division by zero", [])


def test_a_failure_that_an_unused_package_causes_is_cured_by_removing_it(tmp_path):
    code = """
        import gevent.monkey; gevent.monkey.patch_all()
        import os, httpx
        httpx.get(os.environ["TLSLAB_URL"] + "/get")
    """
    pins = freeze(tmp_path, "gevent==23.9.1", "httpx==0.25.0", "httpcore==0.18.0", "trio==0.22.2")
    words = ["-r", pins, "--as-of", "2023-10-01", "--python", "3.11", "--backend", "local"]
    run = tlslab("repro", script(tmp_path, code), *words)
    assert "epoll" in run.first["error"] and "remove trio" in run.fixes


def test_repeats_show_how_often_each_verdict_came(tmp_path):
    code = f"import os\nos.mkdir({str(tmp_path / 'only one can make this')!r})"
    run = repro(script(tmp_path, code), "--repeat", "3", "--allow-side-effects", "--budget", "0")
    assert sorted(sample["verdict"] for sample in run.first["samples"]) == ["error", "error", "inconclusive"]
    assert "3 runs" in run.out and "error 2" in run.out


def test_a_slow_script_that_still_makes_progress_is_not_a_hang(tmp_path):
    code = (
        "import os, urllib.request as u\nwhile True: u.urlopen(os.environ['TLSLAB_HTTP_URL'] + '/delay/0.1')"
    )
    run = repro(script(tmp_path, code), "--timeout", "3")
    assert run.first["verdict"] == "inconclusive" and "--timeout" in run.out
