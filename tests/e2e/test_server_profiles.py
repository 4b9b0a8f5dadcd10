"""Real Python clients against the server profiles, through the commands."""

import re
import socket
from pathlib import Path

import pytest

from support import NO_SEARCH, PINS_2019, ROOT, TLSLAB, freeze, make_venv, stage, tlslab, write
from tlslab.spec.servers import PROFILES, matching

LOCAL = ("--backend", "local")
OLD = ("--python", "3.7.2", "--openssl", "1.1.1")
FAIL_EVERYWHERE = ("no-intermediate", "hello-eof", "idle-race")
# For each profile: stage 15's Python that fails, and the error that reports quote.
FAILURES = {
    "no-reneg-info": ("3.13", "UNSAFE_LEGACY_RENEGOTIATION_DISABLED"),
    "sha1-sig": ("3.13", "WRONG_SIGNATURE_TYPE"),
    "dh1024": ("3.13", "DH_KEY_TOO_SMALL"),
    "dh1024-first": ("3.13", "DH_KEY_TOO_SMALL"),
    "tls10": ("3.13", "TLSV1_ALERT_PROTOCOL_VERSION"),
    "rsa-kx": ("3.13", "SSLV3_ALERT_HANDSHAKE_FAILURE"),
    "pha": ("3.12", "[403, 403]"),
    "rsa1024": ("3.13", "EE certificate key too weak"),
    "sha1-cert": ("3.13", "CA signature digest algorithm too weak"),
    "no-aki": ("3.13", "Missing Authority Key Identifier"),
    "cn-only": ("3.13", "Hostname mismatch"),
    "expired-cross": ("2.6", "certificate verify failed"),
    "no-intermediate": ("3.13", "unable to get local issuer certificate"),
    "ragged-eof": ("3.7", "unexpected eof while reading"),
    "hello-eof": ("3.13", "UNEXPECTED_EOF_WHILE_READING"),
    "early-413": ("2.6", "Broken pipe"),
    "idle-race": ("3.13", "RemoteDisconnected"),
}
GET = """
    import os, requests
    url, certificate = os.environ["TLSLAB_URL"], os.environ.get("TLSLAB_CLIENT_CERT")
    requests.get(url + "/get", verify=os.environ["TLSLAB_CA"], cert=certificate).raise_for_status()
"""


def by_server(run):
    return {cell["settings"]["server"]: cell for cell in run.cells}


@pytest.fixture
def bare(once):
    return once("an empty environment", make_venv)


@pytest.fixture
def stage_15(once):
    def cell(python, profile):
        words = (
            "15",
            "--python",
            python,
            *LOCAL,
            *(() if python in ("2.7", "3.13") else ("--server", profile)),
        )
        return by_server(once(str(words), lambda _: tlslab("run", *words)))[profile]

    return cell


@pytest.mark.parametrize("profile", [name for name in PROFILES if name not in FAIL_EVERYWHERE])
def test_an_old_client_passes(stage_15, profile):
    cell = stage_15("2.7", profile)
    assert (cell["verdict"], list(cell["server"]["handshake_ends"])) == ("ok", ["completed"])


@pytest.mark.parametrize("profile", [name for name in PROFILES if name != "big-hello"])
def test_another_fails_with_the_reported_error(stage_15, profile):
    python, error = FAILURES[profile]
    cell = stage_15(python, profile)
    assert cell["verdict"] == "error" and error in cell["error"]
    assert cell["server"]["requests"] or set(cell["server"]["handshake_ends"]) - {"completed"}
    if profile != "pha":  # the script words that error itself
        assert PROFILES[profile] in matching(cell["error"])


def test_a_client_that_would_wait_for_ever_is_a_hang_with_its_stack():
    run = tlslab("run", "15", "--python", "3.12", "--server", "big-hello", "--timeout", 20, *LOCAL)
    assert (run.first["verdict"], run.first["hang_stacks"][0][-1]["function"]) == ("hang", "do_handshake")
    assert "server ignored a hello of" in run.prose


@pytest.mark.long
def test_every_generation_is_as_expected_and_as_the_lesson_shows(backend):
    tlslab("run", "15", "--python", "2.6,3.7,3.12", "--backend", backend)
    lesson = (ROOT / "stages" / "15-old-servers" / "README.md").read_text()
    (shown,) = re.findall(r"```text\n(.*?)```", lesson, re.DOTALL)
    assert shown in tlslab("run", "15", "--backend", backend, env={"COLUMNS": 80}).out


@pytest.mark.parametrize("backend", ["local", pytest.param("docker", marks=pytest.mark.long)], indirect=True)
def test_a_users_script_runs_against_every_profile(tmp_path, backend):
    script, pins = write(tmp_path / "app.py", GET), freeze(tmp_path, *PINS_2019)
    run = tlslab("repro", script, *OLD, "-r", pins, "--server", "all", "--backend", backend)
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


def test_a_concurrent_client_whose_requests_are_refused_is_not_called_serial(tmp_path):
    script = """
        import os, threading, time, requests
        url = os.environ["TLSLAB_URL"] + "/delay/1"
        for _ in range(2):
            threading.Thread(target=requests.get, args=(url,)).start()
            time.sleep(0.2)
    """
    cell = tlslab("run", stage(tmp_path, script), "--server", "pha", *LOCAL).first
    assert (cell["verdict"], cell["server"]["errors"]) == ("concurrent", {"403 for GET /delay/1": 2})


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
