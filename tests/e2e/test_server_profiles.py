"""Real Python clients against the server profiles, through the commands."""

import re
import socket
from pathlib import Path

import pytest

from expected import (
    FAIL_EVERYWHERE,
    FAILURES,
    by_server,
    check_old_client,
    check_reported_error,
    lessons_grid,
)
from support import (
    NO_SEARCH,
    TLSLAB,
    make_venv,
    stage,
    tlslab,
    write,
)
from tlslab.spec.servers import PROFILES


@pytest.fixture
def bare(once):
    return once("an empty environment", make_venv)


def test_an_old_and_a_new_client_meet_every_profile():
    run = tlslab("run", "15", "--python", "2.7,3.13", "--backend", "local")
    assert len(run.cells) == 2 * len(PROFILES)
    for cell in run.cells:
        profile = cell["settings"]["server"]
        if cell["python"].startswith("2.7") and profile not in FAIL_EVERYWHERE:
            check_old_client(cell)
        elif cell["python"].startswith("3.13") and profile in FAILURES and FAILURES[profile][0] == "3.13":
            check_reported_error(cell, profile)


@pytest.mark.long
def test_every_generation_is_as_expected_and_as_the_lesson_shows(engine):
    tlslab("run", "15", "--python", "2.6,3.7,3.12", "--backend", "docker")
    assert lessons_grid() in tlslab("run", "15", "--backend", "docker", env={"COLUMNS": 80}).out


def test_a_reused_container_has_the_files_of_its_own_profile(tmp_path, engine):
    script = """
        import os
        print(open(os.environ["TLSLAB_CA"]).read().count("BEGIN"))
        for name in ("TLSLAB_CLIENT_CERT", "TLSLAB_INTERMEDIATE"):
            if name in os.environ:
                print(name, open(os.environ[name]).read().count("BEGIN"))
    """
    run = tlslab(
        "run", stage(tmp_path, script, "traffic = false", []), "--server", "all", "--backend", "docker"
    )
    assert {name: cell["output"] for name, cell in by_server(run).items() if cell["output"] != "1\n"} == {
        "pha": "1\nTLSLAB_CLIENT_CERT 2\n",
        "expired-cross": "2\n",
        "no-intermediate": "1\nTLSLAB_INTERMEDIATE 1\n",
    }


def test_a_refused_handshake_is_evidence_though_the_script_hides_it(bare, tmp_path):
    script = """
        import os, socket, ssl
        port = int(os.environ["TLSLAB_URL"].rpartition(":")[2])
        context = ssl.create_default_context(cafile=os.environ["TLSLAB_CA"])
        try:
            context.wrap_socket(socket.create_connection(("localhost", port)), server_hostname="localhost")
        except OSError:
            pass
    """
    words = (write(tmp_path / "app.py", script), "--interpreter", bare, *NO_SEARCH)
    run = tlslab("doctor", *words, "--server", "hello-eof", cwd=tmp_path)
    assert run.first["verdict"] == "error"
    assert "fails: no TLS handshake was completed (server hung up on the hello)" in run.prose
    assert "no request reached" not in run.prose.lower()


def test_an_error_against_another_server_names_the_profile(bare, started, tmp_path):
    server = started([TLSLAB, "serve", "--port", "0", "--http-port", "0", "--server", "no-intermediate"])
    url, _, ca = (server.stdout.readline().strip().partition("=")[2].strip("'") for _ in range(3))
    listening = re.findall(
        rf"(\w+):{int(url.rpartition(':')[2]):04X} \S+ 0A", Path("/proc/net/tcp").read_text()
    )
    assert listening == ["0100007F"]
    script = f"""
        import ssl, urllib.request
        urllib.request.urlopen({url!r}, context=ssl.create_default_context(cafile={ca!r}))
    """
    words = (write(tmp_path / "app.py", script), "--interpreter", bare, *NO_SEARCH)
    assert "`--server no-intermediate` is a server that" in tlslab("doctor", *words, cwd=tmp_path).prose


def test_a_script_that_fails_when_sealed_gets_no_grid(bare, tmp_path):
    with socket.create_server(("127.0.0.1", 0), backlog=64) as other:
        script = write(tmp_path / "app.py", f"import socket\nsocket.create_connection({other.getsockname()})")
        run = tlslab(
            "doctor",
            script,
            "--interpreter",
            bare,
            "--server",
            "all",
            "--fail-on",
            "any",
            cwd=tmp_path,
            status=1,
        )
    assert len(run.cells) == 1 and "No profile was tried" in run.prose
