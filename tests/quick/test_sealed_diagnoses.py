"""What a diagnosis concludes when only its first run may reach the real system. These are replays."""

import contextlib
import socket
import sys
import threading

import pytest

from recorded import recording_mode
from replay import tlslab
from support import NO_SEARCH, make_venv, write
from tlslab.backends import host
from tlslab.engine.builder import Builder

LOCAL = ("--python", "3.7.2", "--openssl", "1.1.1", "--backend", "local")
ADDRESS = ("127.0.0.1", 18224)
BLOCKS = """
    import asyncio, os, ssl, urllib.request
    context = ssl.create_default_context(cafile=os.environ["TLSLAB_CA"])

    async def fetch():
        return urllib.request.urlopen(os.environ["TLSLAB_URL"] + "/delay/0.6", context=context)

    async def main():
        await asyncio.gather(fetch(), fetch(), fetch())

    asyncio.run(main())
"""
INJECTING = """
    import grequests
    import os
    import urllib3.contrib.pyopenssl
    import settings

    urllib3.contrib.pyopenssl.inject_into_urllib3()
    url = os.environ["TLSLAB_URL"] + settings.PATH
    grequests.map(grequests.get(url, verify=os.environ["TLSLAB_CA"]) for _ in range(3))
"""
INSTALLED = {"grequests": "0.7.0", "gevent": "26.9.0", "pyopenssl": "26.5.1", "packaging": "24.2"}


@pytest.fixture
def real_service():
    """Listens on the host while runs are recorded. A replay connects to nothing."""
    with socket.create_server(ADDRESS) if recording_mode() else contextlib.nullcontext():
        yield


@pytest.mark.parametrize(("network", "unsealed", "said"), [("host", 1, "once"), ("lab", 0, "0 times")])
def test_a_fix_is_proven_in_sealed_runs_alone(tmp_path, network, unsealed, said):
    script = write(tmp_path / "app.py", BLOCKS)
    run = tlslab("repro", "app.py", "--python", "3.12", "--network", network, cwd=tmp_path)
    line = next(frame for frame in reversed(run.first["blocked_at"]["stack"]) if frame["owner"] == "script")
    assert "urlopen" in script.read_text().splitlines()[line["line"] - 1] and run.fixes, run.out
    assert run.results["sealing"]["unsealed_runs"] == unsealed and run.results["sealing"]["sealed_runs"] > 14
    assert f"ran unsealed {said}" in run.prose


def test_a_fault_that_needs_the_real_system_ends_the_search(real_service, tmp_path):
    script = f"import socket, sys\nsocket.socket().connect_ex({ADDRESS}) and sys.exit()\nraise KeyError\n"
    write(tmp_path / "app.py", script)
    write(tmp_path / "idea.diff", "--- a/app.py\n+++ b/app.py\n@@ -3 +3 @@\n-raise KeyError\n+pass\n")
    run = tlslab("repro", "app.py", *LOCAL, "--try", "idea.diff", cwd=tmp_path)
    assert (run.first["verdict"], run.fixes, run.first["search"]["ended"]) == ("error", [], "side-effects")
    assert "none of 20 sealed runs" in run.prose and "127.0.0.1:18224" in run.prose
    assert run.results["sealing"]["unsealed_runs"] == 1


def test_repeats_that_only_the_seal_fails_are_no_fault(real_service, tmp_path):
    write(tmp_path / "app.py", f"import socket\nsocket.create_connection({ADDRESS})")
    run = tlslab("repro", "app.py", *LOCAL, "--repeat", "3", cwd=tmp_path)
    assert (run.first["error"], run.results["sealing"]["unsealed_runs"]) == (None, 1)
    assert any("the seal may have caused" in warning for warning in run.first["warnings"])


def test_a_profile_applies_to_other_hosts(tmp_path):
    code = "import sys, urllib.request as u; sys.tracebacklimit = 0; u.urlopen('https://api.example/')"
    options = (*LOCAL, "--network", "lab", "--server", "hello-eof", *NO_SEARCH)
    cell = tlslab("repro", write(tmp_path / "app.py", code), *options).first
    assert cell["verdict"] == "error"
    assert cell["server"]["handshake_ends"] == {"server hung up on the hello": 1}


@pytest.fixture
def examined_python(tmp_path_factory, monkeypatch):
    """A virtual environment while runs are recorded. A replay needs only its inventory, the same anywhere."""
    fixed, real = host.Inventory("3.12.15", "OpenSSL 3.6.5", INSTALLED, (), None), Builder.inventory
    replaying = threading.current_thread()
    monkeypatch.setattr(
        Builder, "inventory", lambda *args: fixed if threading.current_thread() is replaying else real(*args)
    )
    folder = tmp_path_factory.mktemp("venv")
    if recording_mode():
        make_venv(folder, *(f"{name}=={version}" for name, version in INSTALLED.items()))
    else:
        (folder / "bin").mkdir()
        (folder / "bin/python").symlink_to(sys.executable)
    return folder / "bin/python"


def test_doctor_finds_do_poll_and_tries_packages_in_a_rebuilt_copy(examined_python, tmp_path):
    write(tmp_path / "app.py", INJECTING)
    write(tmp_path / "settings.py", "PATH = '/delay/0.3'")
    run = tlslab("doctor", *NO_SEARCH, "--interpreter", examined_python, "app.py", cwd=tmp_path)
    assert (run.first["verdict"], run.first["blocked_at"]["function"]) == ("serial", "do_poll")
    assert "patch select" in run.fixes
    assert run.by_id["doctor/rebuilt"]["verdict"] == "serial" and run.by_id["doctor/remove-pyopenssl"]["lock"]
