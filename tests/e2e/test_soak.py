"""A real service whose load is repeated."""

import pytest

from sample_services import PYTHON
from support import NO_SEARCH, tlslab, write

SERVICE = """\
import http.server, sys, urllib.request
bodies = []
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = urllib.request.urlopen("http://api.example/rates").read()
        if self.path == "/leaky": bodies.append(body + bytes(5000))
        self.send_response(204)
        self.end_headers()
class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 50
Server(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""
DRIVER = """\
import sys, urllib.request, concurrent.futures
list(concurrent.futures.ThreadPoolExecutor(20).map(urllib.request.urlopen, [sys.argv[1]] * 20))
"""


@pytest.mark.long
@pytest.mark.parametrize(
    ("option", "path", "lines"), [("--load", "leaky", [6]), ("--drive", "leaky", [6]), ("--load", "fine", [])]
)
def test_a_soaked_service_is_judged_for_leaks(tmp_path, port, option, path, lines):
    write(tmp_path / "app.py", SERVICE)
    write(tmp_path / "driver.py", DRIVER)
    url = f"http://127.0.0.1:{port}/{path}"
    load = (option, url if option == "--load" else f"python driver.py {url}", "--soak", "--backend", "local")
    cell = tlslab("repro", *PYTHON, *load, *NO_SEARCH, "--", "python", "app.py", port, cwd=tmp_path).first
    assert cell["leaks_judged"] and cell["load"]["rounds"] > 1
    assert [found["stack"][-1]["line"] for found in cell["findings"] if found["kind"] == "leak"] == lines
