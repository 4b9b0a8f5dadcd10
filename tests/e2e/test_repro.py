"""`tlslab repro`, where the real builder, probe or fetch is the subject."""

import os
import shutil
from pathlib import Path

from support import (
    NO_SEARCH,
    PINS_2019,
    PYOPENSSL_2019,
    freeze,
    sdist,
    stage,
    tlslab,
    wheel,
    write,
)
from tlslab.spec.user_script import ANY_CLIENT


def repro(*words, python="3.7.2", backend="local", **options):
    return tlslab("repro", *words, *NO_SEARCH, "--python", python, "--backend", backend, **options)


def script(folder, text):
    return write(folder / "app.py", text)


def test_the_labs_fetch_is_concurrent_with_each_client(tmp_path):
    pins = ["httpx==0.28.1", "aiohttp==3.14.5", "eventlet==0.41.4", "urllib3==2.8.1"]
    modern = f'version = "3.13"\nopenssl = "3.6"\npackages = {pins}'
    clients = {
        ("threads", "urllib"): 'version = "2.7.15"',
        ("gevent", "requests"): f"packages = {PINS_2019}",
        ("asyncio", "httpx"): modern,
        ("asyncio", "aiohttp"): modern,
        ("eventlet", "urllib3"): modern,
    }
    variants = "".join(
        f'[[variant]]\nname = "{args[1]}"\nargs = {list(args)}\n{keys}\n' for args, keys in clients.items()
    )
    folder = stage(tmp_path, ANY_CLIENT.read_text(), "count = 10\ndelay = 0.2\noverlap = true", [], variants)
    cells = tlslab("run", folder, "--backend", "local").cells
    assert [(cell["verdict"], cell["server"]["requests"]) for cell in cells] == [("concurrent", 10)] * 5


def test_a_saved_stage_runs_elsewhere_from_its_own_lock(tmp_path, own_cache, mirror):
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
    first = repro(*words, "--expect", "ok", cwd=tmp_path / "here").first
    assert "exists already" in repro(*words, cwd=tmp_path / "here", status=2).err
    (tmp_path / "saved").rename(tmp_path / "a report")
    shutil.rmtree(tmp_path / "here")
    # With no network and no remembered lock, only the saved one can serve.
    env = mirror.variables | {"TLSLAB_CACHE": own_cache(remembers_locks=False).parent}
    again = tlslab("run", "a report", "--backend", "local", cwd=tmp_path, env=env).first
    assert (again["verdict"], again["server"]["requests"], again["lock"]) == ("ok", 1, first["lock"])
    assert mirror.asked == []


def test_every_line_that_cannot_be_rebuilt_is_named_before_any_build(tmp_path):
    sdist(tmp_path, "tlslab_broken", {}, before="raise SystemExit('it is broken')")
    lines = ["six==1.12.0", "-e .", "tlslab-no-such-package==1.0", "idna==99", "tlslab-broken==1.0"]
    lines.append(f"--find-links {tmp_path}")
    words = [script(tmp_path, "import six"), "-r", freeze(tmp_path, *lines)]
    refused = repro(*words, status=125).err
    assert [number for number in range(1, 6) if f"line {number}:" in refused] == [2, 3, 4]
    skips = ("--skip", ".", "--skip", "tlslab-no-such-package", "--skip", "idna")
    assert "it is broken" in repro(*words, *skips, status=125).err  # which only a build can show
    cell = repro(*words, "--skip-unavailable").first
    assert (cell["packages"], len(cell["skipped_packages"])) == ({"six": "1.12.0"}, 4)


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


def test_the_probe_reports_the_exceptions_that_a_library_swallows(tmp_path):
    code = """
        import grequests, gevent, os, sys, threading
        if sys.argv[1] == "ZeroDivisionError":
            gevent.spawn(lambda: 1 / 0).join()
        elif sys.argv[1] == "KeyError":
            threading.Thread(target=lambda: {}["key"]).start()
        else:
            grequests.map([grequests.get(os.environ["TLSLAB_URL"] + "/delay/9", timeout=1)])
    """
    errors = ("ZeroDivisionError", "KeyError", "ReadTimeout")
    variants = "".join(f'[[variant]]\nname = "{error}"\nargs = ["{error}"]\n' for error in errors)
    run = tlslab("run", stage(tmp_path, code, tables=variants), "--backend", "local")
    for error, cell in zip(errors, run.cells, strict=True):
        assert cell["verdict"] == "error" and error in cell["error"]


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
