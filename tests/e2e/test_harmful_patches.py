"""A stranger's patch that cures the fault and does harm which only distinct cookies or callers show."""

import pytest

from support import NO_SEARCH, PINS_2019, freeze, tlslab
from tlslab.base.diffs import unified

SCRIPT = b"""\
import os
import requests

for number in range(40):
    requests.get(os.environ["TLSLAB_URL"] + "/get", params={"customer": number})
"""
SERVICE = b"""\
import http.server, sys, urllib.request

tokens = {}


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        token = self.headers.get("Authorization", "nobody")
        headers = {"Authorization": token}
        urllib.request.urlopen(urllib.request.Request("https://bank.example/", headers=headers)).read()
        self.send_response(200)
        self.end_headers()


http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


def vetted(folder, before, after, *words):
    (folder / "app.py").write_bytes(before)
    (folder / "their.diff").write_bytes(unified("app.py", before, after))
    options = [
        "--python",
        "3.7.2",
        "--openssl",
        "1.1.1",
        "--backend",
        "local",
        "--try",
        "their.diff",
        *NO_SEARCH,
    ]
    run = tlslab("repro", *options, *words, cwd=folder)
    (fix,) = [fix for fix in run.first["fixes"] if fix["name"] == "their.diff"]
    assert (fix["outcome"], fix["worked"]) == ("changes behaviour", False), run.out
    return fix


@pytest.mark.long
def test_a_shared_session_is_seen_to_share_its_cookies(tmp_path):
    shared = SCRIPT.replace(b"\nfor", b"session = requests.Session()\nfor").replace(
        b"requests.get", b"session.get"
    )
    pins = freeze(tmp_path, *(pin for pin in PINS_2019 if not pin.startswith("g")))
    fix = vetted(tmp_path, SCRIPT, shared, "app.py", "-r", pins)
    assert "in 39 of 40 requests for GET /get, and 0 without" in fix["detail"]


def test_the_first_callers_token_is_seen_to_be_sent_for_all(tmp_path, port):
    threaded = SERVICE.replace(b"server.HTTPServer", b"server.ThreadingHTTPServer")
    cached = threaded.replace(b'"Authorization": token', b'"Authorization": tokens.setdefault("bank", token)')
    load = [
        "--load",
        f"http://127.0.0.1:{port}/",
        "--count",
        "3",
        "--delay",
        "0.2",
        "--write-fix",
        "fix.diff",
    ]
    pins = freeze(tmp_path, "six==1.12.0")
    fix = vetted(tmp_path, SERVICE, cached, "-r", pins, *load, "--", "python", "app.py", port)
    assert "GET bank.example/ from 1 caller, 6 times in all, and without the change from 6" in fix["detail"]
    assert not (tmp_path / "fix.diff").exists()
