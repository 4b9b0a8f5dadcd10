"""What stages 1 to 12 show, on replayed runs. Counts repeat exactly, so they are what is asserted."""

import pytest

from examples import replayed
from expected import (
    WRAPPED,
)
from replay import tlslab
from support import (
    stage,
)


def by_variant(run):
    return {cell["variant"]: cell for cell in run.cells}


def test_plain_http_is_not_affected():
    assert set(tlslab("run", "2", "--proto", "http", "--delay", "0.3").verdicts.values()) == {"concurrent"}


def test_count_and_delay():
    cell = tlslab("run", "2", "--python", "3.7", "--count", "7", "--delay", "0.3").first
    assert (cell["verdict"], cell["server"]["requests"], cell["settings"]["delay"]) == ("serial", 7, 0.3)


def test_stages_5_and_6():
    cells = tlslab("run", "5", "6", "--python", "all", "--delay", "0.3").by_id
    for python in ("2.7", "3.7", "3.13"):
        five, six = cells[f"5-patch-select/py{python}"], cells[f"6-late-patch/py{python}"]
        assert (five["verdict"], five["classes"]["socket"]) == ("concurrent", WRAPPED)
        assert (
            six["verdict"] == "concurrent" if python == "2.7" else six["error"].startswith("RecursionError")
        )


@pytest.mark.parametrize("backend", ["local", "docker"])
def test_stage_7(backend):
    cells = replayed("make stage-7", backend).by_id
    assert {cell["backend"] for cell in cells.values()} == {backend}
    plain, cured = cells["7-sni/py2.6/stdlib"], cells["7-sni/py2.6/pyopenssl"]
    assert "doesn't match" in plain["error"] and plain["server"]["sni"] == [{"name": None, "count": 1}]
    assert cured["verdict"] == "ok" and cured["server"]["sni"][0]["name"]


def test_a_wrong_expectation_exits_with_1_and_points_to_the_log(tmp_path):
    run = tlslab("run", stage(tmp_path, "print('said')", 'expect = "serial"'), status=1)
    assert "NO: serial" in run.out and run.first["log"] in run.out
    with open(run.first["log"]) as log:
        assert log.read() == "said\n"


def test_shards_join_into_the_whole(tmp_path):
    paths = [tmp_path / f"{part}.json" for part in (1, 2)]
    for part, path in enumerate(paths, 1):
        tlslab("run", "1", "--delay", "0.2", "--shard", f"{part}/2", "--json", path)
    report = tlslab("report", *paths, "--format", "markdown").out
    assert report.count("| 1-plain |") == 2 and "2.7.15" in report and "3.7.2" in report


def test_sessions():
    cells = by_variant(replayed("make stage-8"))
    counts = {
        name: (cell["server"]["connections"], cell["server"]["handshakes"]) for name, cell in cells.items()
    }
    assert counts == {
        "get-http": (100, 0),
        "session-http": (1, 0),
        "httpx-http": (1, 0),
        "get-https": (100, 100),
        "session-https": (1, 1),
        "httpx-https": (1, 1),
    }
    assert cells["get-https"]["comparison"]["baseline"] == cells["session-https"]["id"]
    assert "sum of elapsed (s)" in cells["get-http"]["notes"]


def test_httpx_contexts():
    cells = by_variant(replayed("make stage-9"))
    assert len(cells) == 12
    for name, cell in cells.items():
        assert cell["ca_loads"] == (20 if name.startswith("new") else 1)
        assert cell["server"]["requests"] == (0 if "offline" in name else 20)
        assert name.endswith(cell["openssl"].split()[1])


def test_requests_verify():
    cells = by_variant(replayed("make stage-10"))
    loads = [cells[f"true-{version}"]["ca_loads"] for version in ("2.31.0", "2.32.3", "2.34.2")]
    assert loads == [30, 1, 30]
    assert (cells["gevent-true"]["verdict"], cells["gevent-true"]["ca_loads"]) == ("concurrent", 30)
    assert cells["false-2.34.2"]["unverified"] and not cells["directory-2.34.2"]["unverified"]


def test_openssl_versions():
    cells = by_variant(replayed("make stage-11"))
    assert len(cells) >= 10 and {"1.0.2u", "1.1.1w", "3.0.2", "3.0.13"} <= cells.keys()
    for name, cell in cells.items():
        assert (cell["openssl"].split()[1], cell["ca_loads"]) == (name, 20)
        assert "in threads" in cell["parts"]
