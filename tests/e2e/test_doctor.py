"""`tlslab doctor`, on a virtual environment of the host's Python."""

import json
import signal
import socket

import pytest

from support import (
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
        make_venv(
            folder,
            "grequests==0.7.0",
            "gevent==26.9.0",
            "requests==2.34.2",
            "gunicorn==27.0.1",
            "packaging==26.4",
        )
        (compiled,) = folder.glob("lib/*/site-packages/__pycache__/grequests.*")
        compiled.unlink()  # so a run that wrote bytecode would show
        return folder

    return once("the doctor's venv", make)


def test_the_active_environment_is_the_default_and_nothing_in_it_changes(venv):
    before = listing(venv)
    env = {"VIRTUAL_ENV": venv, "PYTHONDONTWRITEBYTECODE": None}
    cell = tlslab("doctor", "--delay", "0.2", env=env).first
    assert (cell["verdict"], cell["blocked_at"]) == ("concurrent", None)
    assert cell["packages"]["grequests"] == "0.7.0" and listing(venv) == before


@pytest.mark.parametrize("stop", [signal.SIGTERM, pytest.param(signal.SIGINT, marks=pytest.mark.long)])
def test_a_blocking_call_in_a_gunicorn_worker(venv, tmp_path, started, port, stop):
    write(tmp_path / "app.py", SERVICE)
    command = ["gunicorn", "-k", "gevent", "-w", "2", "-b", f"127.0.0.1:{port}", "app:app"]
    doctor = started(
        [TLSLAB, "doctor", "--json", "out.json", "--", *command],
        cwd=tmp_path,
        env=environment(VIRTUAL_ENV=venv, HOME=tmp_path),
    )

    def answer():
        with socket.socket() as client:
            if client.connect_ex(("127.0.0.1", port)) == 0:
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
        "doctor", "--interpreter", venv, "--timeout", "5", "--", *command, cwd=tmp_path, env=env
    ).first
    assert (cell["verdict"], cell["blocked_at"]) == ("ok", None)
