"""The change in a library, confirmed by sealed runs of a service with some of its files replaced."""

import pytest

from support import AMPLE_BUDGET, tlslab, wheel, write

LIBRARY = """
def rate():
    return {rate}

def label():
    return "{label}"

def unused():
    return "{label}"
"""
SERVICE = """
import http.server, rates

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        rate, label = rates.rate(), rates.label()
        self.send_response(200 if rate else 500)
        self.end_headers()

http.server.HTTPServer(("127.0.0.1", 8000), Handler).serve_forever()
"""


@pytest.mark.long
def test_the_function_that_matters_is_found_among_those_that_ran(tmp_path, mirror, backend):
    for version, rate in (("1.0", 0), ("1.1", 1)):
        mirror.add(wheel(tmp_path, "rates", version, LIBRARY.format(rate=rate, label=version)))
    write(tmp_path / "app/app.py", SERVICE)
    write(tmp_path / "app/requirements.txt", f"--index-url {mirror.url}/simple\nrates==1.0\n")
    words = ["-r", "requirements.txt", "--python", "3.7.2", "--openssl", "1.1.1", "--backend", backend]
    words += ["--with", "app.py", "--load", "http://127.0.0.1:8000/", "--count", "1", "--network", "lab"]
    words += ["--try", "rates==1.1", *AMPLE_BUDGET]
    run = tlslab("repro", *words, "--", "python", "app.py", cwd=tmp_path / "app")
    change = run.first["cause"]["library_change"]
    assert change["confirmed"] and "+    return 1" in change["diff"]
    assert "`rate` in rates.py changed" in change["text"] and "unused" not in change["diff"]
    assert run.results["sealing"]["unsealed_runs"] == 0
