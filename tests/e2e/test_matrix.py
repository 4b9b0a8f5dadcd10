"""`tlslab matrix` with real releases, against grids whose every verdict is known."""

import csv
import json

import pytest

from support import ROOT, tlslab, write

pytestmark = pytest.mark.long  # the lesson of stage 16 is the grid that `make test` runs for real

GRIDS = ROOT / "tests" / "grids"
SERVICE = """
from wsgiref.simple_server import make_server

import urllib3

def app(environ, start):
    urllib3.request("GET", "https://api.example/items")
    start("200 OK", [])
    return [b"ok"]

make_server("127.0.0.1", 8000, app).serve_forever()
"""


def axes(vary):
    return [f"--vary={name}={','.join(values)}" for name, values in vary.items()]


def wrong_cells(folder, run):
    with (folder / "truth.csv").open() as file:
        truth = {json.dumps(row): verdict for row in csv.DictReader(file) if (verdict := row.pop("verdict"))}
    return [cell for cell in run.results["grid"] if truth[json.dumps(cell["values"])] != cell["verdict"]]


def test_companions_spoil_no_cell_of_a_corner_of_the_blogs_grid(backend):
    vary = {"python": ["3.7"], "gevent": ["1.4.0"], "pyopenssl": ["none", "19.0.0"], "requests": ["2.21.0"]}
    words = axes(vary | {"urllib3": ["1.24.3", "1.25.11"]})
    words += ["--backend", backend, "--refresh"]
    run = tlslab("matrix", "app.py", "-r", "requirements.txt", *words, cwd=GRIDS / "blog")
    assert not wrong_cells(GRIDS / "blog", run)
    assert [rule["text"] for rule in run.results["rules"]] == ["serial exactly when pyOpenSSL is installed"]
    assert "blocked gevent's hub" in run.prose and run.results["sealing"]["unsealed_runs"] == 0


@pytest.mark.parametrize("name", ["blog", "pyopenssl-unless-gevent-openssl"])
def test_every_cell_of_a_known_grid_has_its_true_verdict(name):
    words = [*axes(json.loads((GRIDS / name / "case.json").read_text())["vary"]), "--backend", "local"]
    run = tlslab("matrix", "app.py", "-r", "requirements.txt", *words, "--refresh", cwd=GRIDS / name)
    assert not wrong_cells(GRIDS / name, run) and len(run.results["rules"]) == 1
    ran = sum(cell["ran"] for cell in run.results["grid"])
    assert ran < 60 if name == "blog" else ran == 60


def test_a_service_is_varied_under_its_load(tmp_path, port):
    write(tmp_path / "service.py", SERVICE.replace("8000", str(port)))
    words = [
        "--vary",
        "urllib3=1.26.20,2.2.3",
        "--python",
        "3.12",
        "--load",
        f"localhost:{port}/",
        "--count",
        "2",
    ]
    run = tlslab("matrix", *words, "--backend", "local", "--", "python", "service.py", cwd=tmp_path)
    assert [(cell["verdict"], cell["cause"]) for cell in run.results["grid"]] == [
        ("error", "TypeError"),
        ("serial", None),
    ]
