"""A patch that only runs under an injection can prove."""

import pytest

from support import tlslab, write

pytestmark = pytest.mark.long

POLLING = """
import os
import time

import requests

session = requests.Session()
for pause in (0, 1.5):
    time.sleep(pause)
    print(session.get(os.environ["TLSLAB_URL"] + "/get").status_code)
"""


def test_a_session_that_a_nat_forgets_gets_a_safe_patch_with_keepalive(tmp_path):
    write(tmp_path / "app.py", POLLING)
    write(tmp_path / "pins.txt", "requests==2.34.2\nurllib3==2.8.1\n")
    words = ["-r", "pins.txt", "--python", "3.11", "--backend", "local", "--inject", "idle-drop"]
    run = tlslab("repro", "app.py", *words, "--write-fix", "fix.diff", cwd=tmp_path)
    assert run.fixes == ["TCP keepalive for the client of app.py:6"]
    assert "TCP_KEEPIDLE, 60" in (tmp_path / "fix.diff").read_text()
