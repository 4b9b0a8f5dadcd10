"""Services as they are: commands, their workers, and the load."""

import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from support import (
    NO_SEARCH,
    ROOT,
    TLSLAB,
    descendants,
    eventually,
    freeze,
    is_alive,
    make_venv,
    tlslab,
    write,
)

EXAMPLE = ROOT / "docs" / "example" / "service"
FASTAPI = (EXAMPLE / "requirements.txt").read_text().split()
FLASK = ["flask==3.0.3", "gunicorn==23.0.0", "gevent==24.11.1", "requests==2.32.3"]
PYTHON = ("--python", "3.11")

API = (EXAMPLE / "api.py").read_text()

PRELOADED = """
    import requests
    from flask import Flask

    app = Flask(__name__)


    @app.route("/")
    def index():
        return requests.get("https://api.billing.example/v1/plans").text
"""

PLAIN = """
    import os, signal, ssl, sys
    from http.server import BaseHTTPRequestHandler, HTTPServer
    from socketserver import ThreadingMixIn
    from urllib.request import urlopen

    CONTEXT = ssl.create_default_context(cafile=os.environ["TLSLAB_CA"])

    def call():
        return urlopen(os.environ["TLSLAB_URL"] + "/delay/0.2", context=CONTEXT).read()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            if self.path == "/broken":
                {}["absent"]
            if self.path == "/":
                call()
            self.send_response(404 if self.path == "/absent" else 200)
            self.end_headers()

    class Threaded(ThreadingMixIn, HTTPServer):
        pass

    def stop(*_):
        print("stopped cleanly")
        sys.exit()

    signal.signal(signal.SIGTERM, stop)
    call()  # a warm-up, which is not part of the load
    kind = Threaded if "threads" in sys.argv else HTTPServer
    kind(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


def applied(folder):
    subprocess.run(["git", "apply", "fix.diff"], cwd=folder, check=True)


def own_line(stack):
    return [frame for frame in stack if frame["owner"] == "script"][-1]


def plain(folder, port, path, *words, options=(), **keys):
    write(folder / "plain.py", PLAIN)
    load = ("--load", f"http://127.0.0.1:{port}{path}", "--count", 3, "--backend", "local", *NO_SEARCH)
    command = ("python", "-m", "plain", port, *words)
    return tlslab("repro", *PYTHON, *load, *options, "--", *command, cwd=folder, **keys)


@pytest.mark.parametrize("backend", [pytest.param("local", marks=pytest.mark.long), "docker"], indirect=True)
def test_a_blocking_handler_is_named_and_its_patch_makes_the_service_concurrent(tmp_path, backend):
    write(tmp_path / "api.py", API)
    options = [
        *PYTHON,
        "-r",
        freeze(tmp_path, *FASTAPI),
        "--backend",
        backend,
        "--env",
        "BILLING_KEY=sk-d41d8cd9",
    ]
    options += ["--load", "http://127.0.0.1:18123/invoice", "--count", 5, "--delay", 0.2]
    command = ["--", "uvicorn", "api:app", "--port", 18123]

    run = tlslab("repro", *options, "--write-fix", "fix.diff", *command, cwd=tmp_path)
    cell = run.first
    assert (cell["verdict"], cell["load"]["answers"]) == ("serial", {"200": 5})
    assert cell["server"]["hosts"] == {"api.billing.example": 5}
    assert cell["findings"][0]["kind"] == "blocking"
    line = own_line(cell["findings"][0]["stack"])
    assert (line["file"], line["line"]) == ("api.py", 12)

    applied(tmp_path)
    assert tlslab("repro", *options, *command, cwd=tmp_path).first["verdict"] == "concurrent"


@pytest.mark.parametrize("backend", ["local", pytest.param("docker", marks=pytest.mark.long)], indirect=True)
def test_a_preloaded_service_gets_its_recursion_error_and_a_patch(tmp_path, backend):
    write(tmp_path / "app.py", PRELOADED)
    options = [*PYTHON, "-r", freeze(tmp_path, *FLASK), "--backend", backend]
    options += ["--load", "http://127.0.0.1:8080/", "--count", 3, "--delay", 0.2]
    command = ["--", "gunicorn", "-k", "gevent", "--preload", "-b", "0.0.0.0:8080", "app:app"]

    cell = tlslab("repro", *options, "--write-fix", "fix.diff", *command, cwd=tmp_path).first
    assert (cell["verdict"], cell["load"]["answers"]) == ("error", {"500": 3})
    assert cell["error"].startswith("RecursionError")
    assert own_line(cell["error_stack"])["line"] == 9

    applied(tmp_path)
    assert tlslab("repro", *options, *command, cwd=tmp_path).first["verdict"] == "concurrent"


@pytest.mark.parametrize(("words", "verdict"), [((), "serial"), (("threads",), "concurrent")])
def test_the_verdict_covers_the_load_alone_and_the_service_is_stopped_cleanly(tmp_path, port, words, verdict):
    cell = plain(tmp_path, port, "/", *words).first
    assert (cell["verdict"], cell["server"]["requests"]) == (verdict, 3)
    assert "stopped cleanly" in cell["output"]
    named = [(found["kind"], own_line(found["stack"])["function"]) for found in cell["findings"]]
    assert named == ([] if words else [("serial-workers", "call")])


@pytest.mark.long
def test_a_service_that_waits_for_itself_hangs_and_is_cured_with_no_other_host(tmp_path):
    source = API.replace('"https://api.billing.example/v1/invoices"', '"http://127.0.0.1:8000/openapi.json"')
    write(tmp_path / "api.py", source)
    options = [*PYTHON, "-r", freeze(tmp_path, *FASTAPI), "--backend", "local", "--env", "BILLING_KEY=dummy"]
    options += ["--load", "localhost:8000/invoice", "--count", 2, "--timeout", 10]
    run = tlslab("repro", *options, "--", "uvicorn", "api:app", cwd=tmp_path)
    assert (run.first["verdict"], run.first["load"]["answers"]) == ("hang", {"no answer": 2})
    assert run.fixes == ["make invoice() a plain def"]


def test_a_failing_handler_is_reported_with_its_own_traceback(tmp_path, port):
    run = plain(tmp_path, port, "/broken", options=("--fail-on", "blocking"), status=1)
    assert (run.first["verdict"], run.first["error"]) == ("error", "KeyError: 'absent'")
    assert own_line(run.first["error_stack"])["code"] == '{}["absent"]'
    assert "fails under load: it gave no answer" in run.prose


def test_a_wrong_path_is_reported_and_no_fix_is_sought(tmp_path, port):
    run = plain(tmp_path, port, "/absent")
    assert (run.first["verdict"], run.first["fixes"]) == ("error", [])
    assert "status 404 to 3 requests" in run.prose


def test_a_load_that_calls_no_other_host_is_inconclusive(tmp_path, port):
    run = plain(tmp_path, port, "/health")
    assert (run.first["verdict"], run.first["load"]["answers"]) == ("inconclusive", {"200": 3})


def test_a_service_that_never_listens_is_reported_with_its_own_traceback(tmp_path, port):
    write(tmp_path / "app.py", "import os\nKEY = os.environ['KEY']\n")
    load = ("--load", f"localhost:{port}", "--backend", "local", *NO_SEARCH)
    run = tlslab("repro", *PYTHON, *load, "--", "python", "app.py", cwd=tmp_path)
    assert (run.first["verdict"], run.first["load"]["listened"]) == ("error", False)
    assert f"never listened on localhost:{port}. It fails at app.py:2 with KeyError: 'KEY'" in run.prose


def test_a_service_on_another_port_is_told_apart_from_a_hang(tmp_path, port):
    load = ("--load", f"127.0.0.1:{port}", "--backend", "local")
    run = tlslab("repro", *PYTHON, *load, "--", "python", "-m", "http.server", "18999", cwd=tmp_path)
    assert (run.first["verdict"], run.first["load"]["other_ports"]) == ("error", [18999])


def test_a_port_that_already_answers_is_refused_and_gets_no_request(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as other:
        run = plain(tmp_path, other.getsockname()[1], "/", status=2)
        assert "already answers" in run.err
        assert other.accept()[0].recv(1) == b""


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--"], "the command after `--` is missing"),
        (["--load", "127.0.0.1:9"], "--load needs the service's command"),
        (["--load", "http://shop.example/", "--", "python"], "not on loopback"),
        (["--", "uvicorn", "api:app"], "the environment has no command 'uvicorn'"),
        (["--", "./start.sh"], "no such file"),
    ],
)
def test_a_command_that_cannot_run_gets_one_message(tmp_path, words, message):
    run = tlslab("repro", *PYTHON, "--backend", "local", *words, cwd=tmp_path, status=2)
    assert message in " ".join(run.err.split())


def test_a_script_gets_its_own_arguments(tmp_path):
    script = write(tmp_path / "app.py", "import sys\nprint(sys.argv[1:])\n")
    run = tlslab("repro", *PYTHON, "--backend", "local", script, "--", "--count", "a b")
    assert run.first["output"].strip() == "['--count', 'a b']"


def test_doctor_loads_a_command_in_place_one_run_at_a_time(tmp_path, port):
    write(tmp_path / "plain.py", PLAIN)
    options = ["--interpreter", make_venv(tmp_path / "venv"), "--load", f"127.0.0.1:{port}", "--count", 3]
    run = tlslab("doctor", *options, *NO_SEARCH, "--", "python", "plain.py", port, cwd=tmp_path)
    assert (run.first["verdict"], run.first["load"]["answers"]) == ("serial", {"200": 3})
    assert not run.first["warnings"]


def test_doctor_loads_a_running_service_and_leaves_it_running(tmp_path, port):
    script = write(
        tmp_path / "slow.py",
        f"""
        import asyncio, time
        from aiohttp import web

        async def index(request):
            time.sleep(1)
            return web.Response()

        app = web.Application()
        app.add_routes([web.get("/", index)])
        web.run_app(app, host="127.0.0.1", port={port}, print=lambda _: open("ready", "w").close())
        """,
    )
    with subprocess.Popen([sys.executable, script], cwd=tmp_path) as service:
        try:
            eventually(Path(tmp_path, "ready").exists)
            cell = tlslab("doctor", "--pid", service.pid, "--load", f"127.0.0.1:{port}", "--count", 4).first
            assert is_alive(service.pid)
        finally:
            service.kill()
    assert cell["load"]["answers"] == {"200": 4}
    assert cell["blocked_at"]["code"] == "time.sleep(1)"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_stopping_the_lab_leaves_no_worker_behind(tmp_path, started, number):
    write(tmp_path / "app.py", PRELOADED)
    options = [*PYTHON, "-r", freeze(tmp_path, *FLASK), "--backend", "local", *NO_SEARCH]
    options += ["--load", "localhost:8000", "--delay", 60]
    lab = started([TLSLAB, "repro", *options, "--", "gunicorn", "-w", 2, "app:app"], cwd=tmp_path)

    def family():
        below = descendants(lab.pid)
        return sum("bin/gunicorn" in command for command in below.values()) >= 3 and below

    processes = eventually(family)
    lab.send_signal(number)
    assert lab.wait() == (130 if number == signal.SIGINT else -number)
    eventually(lambda: not any(map(is_alive, processes)))
