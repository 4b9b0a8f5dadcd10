"""Real services: their workers, their load and their end."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from sample_services import FLASK, PLAIN, PRELOADED, PYTHON, applied, own_line
from support import (
    AMPLE_BUDGET,
    NO_SEARCH,
    TLSLAB,
    descendants,
    eventually,
    freeze,
    is_alive,
    make_venv,
    tlslab,
    write,
)


def test_a_service_in_docker_gets_its_load_and_only_that_is_judged(tmp_path, port, engine):
    write(tmp_path / "plain.py", PLAIN)
    load = ("--load", f"http://127.0.0.1:{port}/", "--count", 3, "--backend", "docker", *NO_SEARCH)
    cell = tlslab("repro", *PYTHON, *load, "--", "python", "-m", "plain", port, "threads", cwd=tmp_path).first
    assert (cell["verdict"], cell["server"]["requests"], cell["findings"]) == ("concurrent", 3, [])
    assert cell["load"]["answers"] == {"200": 3} and "stopped cleanly" in cell["output"]


def test_a_worker_that_fails_on_its_call_to_another_host_is_cured_by_its_patch(tmp_path):
    write(tmp_path / "app.py", PRELOADED)
    options = [*PYTHON, "-r", freeze(tmp_path, *FLASK), "--backend", "local"]
    options += ["--load", "http://127.0.0.1:8080/", "--count", 3, "--delay", 0.2]
    command = ["--", "gunicorn", "-k", "gevent", "--preload", "-b", "0.0.0.0:8080", "app:app"]
    cell = tlslab("repro", *options, "--write-fix", "fix.diff", *AMPLE_BUDGET, *command, cwd=tmp_path).first
    assert cell["error"].startswith("RecursionError") and own_line(cell["error_stack"])["line"] == 9
    applied(tmp_path)
    cell = tlslab("repro", *options, *command, cwd=tmp_path).first
    assert (cell["verdict"], cell["server"]["hosts"]) == ("concurrent", {"api.billing.example": 3})


def test_a_service_on_another_port_is_told_apart_from_a_hang(tmp_path, port):
    load = ("--load", f"127.0.0.1:{port}", "--backend", "local")
    run = tlslab("repro", *PYTHON, *load, "--", "python", "-m", "http.server", "18999", cwd=tmp_path)
    assert (run.first["verdict"], run.first["load"]["other_ports"]) == ("error", [18999])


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
        assert lab.poll() is None, lab.communicate()
        below = descendants(lab.pid)
        return sum("bin/gunicorn" in command for command in below.values()) >= 3 and below

    processes = eventually(family, 600)
    lab.send_signal(number)
    assert lab.wait() == (130 if number == signal.SIGINT else -number)
    eventually(lambda: not any(map(is_alive, processes)))
