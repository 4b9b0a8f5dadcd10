import json
import signal
import socket

import pytest

from support import (
    NO_SEARCH,
    TLSLAB,
    descendants,
    environment,
    eventually,
    is_alive,
    listing,
    make_venv,
    tlslab,
    write,
)

INJECTING = """
    import grequests
    import os
    import urllib3.contrib.pyopenssl
    import settings

    urllib3.contrib.pyopenssl.inject_into_urllib3()
    url = os.environ["TLSLAB_URL"] + settings.PATH
    grequests.map(grequests.get(url, verify=os.environ["TLSLAB_CA"]) for _ in range(3))
"""
SERVICE = """
    import sqlite3

    def app(environ, start_response):
        holder = sqlite3.connect("locked.db", isolation_level="EXCLUSIVE")
        holder.execute("begin exclusive")
        try:
            sqlite3.connect("locked.db", timeout=0.5).execute("begin exclusive")
        except sqlite3.OperationalError:
            holder.close()
        start_response("200 OK", [])
        return [b"done"]
"""


@pytest.fixture
def venv(once):
    def make(folder):
        make_venv(folder, "grequests==0.7.0", "gevent==26.9.0", "pyOpenSSL==26.5.1", "gunicorn", "packaging")
        (compiled,) = folder.glob("lib/*/site-packages/__pycache__/grequests.*")
        compiled.unlink()  # so a run that wrote bytecode would show
        return folder

    return once("the doctor's venv", make)


def test_the_active_environment_is_the_default(venv):
    cell = tlslab("doctor", "--delay", "0.2", env={"VIRTUAL_ENV": venv}).first
    assert (cell["verdict"], cell["blocked_at"], cell["packages"]["grequests"]) == (
        "concurrent",
        None,
        "0.7.0",
    )


def test_do_poll_is_found_and_fixed_with_nothing_changed(venv, tmp_path):
    write(tmp_path / "app.py", INJECTING)
    write(tmp_path / "settings.py", "PATH = '/delay/0.3'")
    before = listing(venv, tmp_path)
    env = {"PYTHONDONTWRITEBYTECODE": None}
    words = [*NO_SEARCH, "--backend", "local", "--interpreter", venv / "bin/python", "app.py"]
    run = tlslab("doctor", *words, cwd=tmp_path, env=env)
    assert (run.first["verdict"], run.first["blocked_at"]["function"]) == ("serial", "do_poll")
    assert "patch select" in run.fixes
    assert "doctor/rebuilt" in run.by_id, run.out
    assert run.by_id["doctor/rebuilt"]["verdict"] == "serial" and run.by_id["doctor/remove-pyopenssl"]["lock"]
    assert listing(venv, tmp_path) == before


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_blocking_call_in_a_gunicorn_worker(venv, tmp_path, started, stop):
    write(tmp_path / "app.py", SERVICE)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = free.getsockname()
    command = ["gunicorn", "-k", "gevent", "-w", "2", "-b", f"127.0.0.1:{address[1]}", "app:app"]
    doctor = started(
        [TLSLAB, "doctor", "--json", "out.json", "--", *command],
        cwd=tmp_path,
        env=environment(VIRTUAL_ENV=venv, HOME=tmp_path),
    )

    def answer():
        with socket.socket() as client:
            if client.connect_ex(address) == 0:
                client.sendall(b"GET / HTTP/1.0\r\n\r\n")
                return client.makefile().read()
        return None

    assert "done" in eventually(answer) and "done" in answer()
    family = descendants(doctor.pid)
    doctor.send_signal(stop)
    out, err = doctor.communicate(timeout=60)
    cell = json.loads((tmp_path / "out.json").read_text())["cells"][0]
    assert (doctor.returncode, cell["verdict"]) == (0, "ok"), out + err
    assert (cell["blocked_at"]["file"], cell["blocked_at"]["line"]) == ("app.py", 7) and "app.py:7" in out
    assert "socket.socket" in [step["name"] for step in cell["timeline"]]
    assert not any(map(is_alive, family))


def test_an_idle_service_is_not_accused(venv, tmp_path):
    write(tmp_path / "app.py", SERVICE)
    command = ["gunicorn", "-k", "gevent", "-b", "127.0.0.1:0", "app:app"]
    env = {"HOME": tmp_path}
    cell = tlslab(
        "doctor", "--interpreter", venv, "--timeout", "6", "--", *command, cwd=tmp_path, env=env
    ).first
    assert (cell["verdict"], cell["blocked_at"]) == ("ok", None)


def test_ca_loads_need_no_traffic(venv):
    code = "import ssl\nfor _ in range(25): ssl.create_default_context()"
    assert tlslab("doctor", "--interpreter", venv, "--", "python", "-c", code).first["ca_loads"] == 25
