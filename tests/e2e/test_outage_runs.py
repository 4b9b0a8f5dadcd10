"""Outages on the moved clock. `tests/quick/test_no_recovery.py` replays the cases."""

import pytest

from score import CASES
from support import NO_SEARCH, tlslab

pytestmark = pytest.mark.long


def test_a_pool_that_responses_exhaust_hangs_after_an_outage_of_a_minute():
    folder = CASES["outage-requests-stream-unclosed"]
    words = ["-r", "requirements.txt", "--python", "3.11", "--inject", "outage=60s", *NO_SEARCH]
    run = tlslab("repro", "app.py", *words, "--fail-on", "no-recovery", cwd=folder, status=1)
    found = run.first["findings"][0]
    assert (run.first["verdict"], found["kind"], found["count"]) == ("hang", "no-recovery", 4)


def test_a_service_starts_in_peace_and_gets_its_load_again(tmp_path):
    (tmp_path / "app.py").write_text(
        "import urllib.request\n"
        "from wsgiref.simple_server import make_server\n"
        "urllib.request.urlopen('https://api.example/config')\n"
        "def app(environ, start):\n"
        "    body = urllib.request.urlopen('https://api.example/price', timeout=30).read()\n"
        "    start('200 OK', [])\n"
        "    return [body]\n"
        "make_server('127.0.0.1', 8000, app).serve_forever()\n"
    )
    words = ["--python", "3.11", "--inject", "outage", "--load", "http://127.0.0.1:8000/", "--count", "1"]
    run = tlslab("repro", *words, "--delay", "0.05", *NO_SEARCH, "--", "python", "app.py", cwd=tmp_path)
    assert run.first["load"]["answers"] == {"500": 1, "200": 1}
    assert "It recovered from silence and from status 503." in " ".join(run.out.split())
