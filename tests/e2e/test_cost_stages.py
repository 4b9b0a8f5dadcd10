"""Stages 8 to 12. Counts repeat exactly, so they are what is asserted."""

import math

import pytest

from support import stage, tlslab


def by_variant(run):
    return {cell["variant"]: cell for cell in run.cells}


def test_sessions(example):
    cells = by_variant(example("make stage-8"))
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


def test_cells_are_timed_and_their_costs_counted_in_docker(tmp_path, engine):
    script = """
        import os, sys, requests
        client = requests.Session() if sys.argv[1] == "kept" else requests
        for _ in range(5):
            client.get(os.environ["TLSLAB_URL"] + "/get")
    """
    variants = '[[variant]]\nname = "fresh"\nargs = ["fresh"]\nbaseline = "kept"\n'
    variants += '[[variant]]\nname = "kept"\nargs = ["kept"]'
    folder = stage(tmp_path, script, tables=variants)
    fresh, kept = tlslab("run", folder, "--samples", "2", "--backend", "docker").cells
    assert (fresh["ca_loads"], fresh["server"]["handshakes"], len(fresh["samples"])) == (5, 5, 2)
    assert (kept["ca_loads"], kept["server"]["handshakes"]) == (1, 1)
    assert fresh["comparison"]["baseline"] == kept["id"] and fresh["backend"] == "docker"


def test_httpx_contexts(example):
    cells = by_variant(example("make stage-9"))
    assert len(cells) == 12
    for name, cell in cells.items():
        assert cell["ca_loads"] == (20 if name.startswith("new") else 1)
        assert cell["server"]["requests"] == (0 if "offline" in name else 20)
        assert name.endswith(cell["openssl"].split()[1])


def test_requests_verify(example):
    cells = by_variant(example("make stage-10"))
    loads = [cells[f"true-{version}"]["ca_loads"] for version in ("2.31.0", "2.32.3", "2.34.2")]
    assert loads == [30, 1, 30]
    assert (cells["gevent-true"]["verdict"], cells["gevent-true"]["ca_loads"]) == ("concurrent", 30)
    assert cells["false-2.34.2"]["unverified"] and not cells["directory-2.34.2"]["unverified"]


def test_openssl_versions(example):
    cells = by_variant(example("make stage-11"))
    assert len(cells) >= 10 and {"1.0.2u", "1.1.1w", "3.0.2", "3.0.13"} <= cells.keys()
    for name, cell in cells.items():
        assert (cell["openssl"].split()[1], cell["ca_loads"]) == (name, 20)
        assert "in threads" in cell["parts"]


def test_crystal(program, monkeypatch):
    program("crystal")
    monkeypatch.setenv("LOG_LEVEL", "WARNING")  # a knob of make's, which Crystal would read as its own
    cells = by_variant(tlslab("run", "12", "--count", "5", "--samples", "2"))
    assert [cell["server"]["handshakes"] for cell in cells.values()] == [5, 5, 0, 0]
    new, reused = (
        [run["cpu_seconds"] for run in cells[name]["samples"]] for name in ("get-new", "get-reused")
    )
    ratio = cells["get-new"]["comparison"]["cpu"]
    assert len(new) == len(reused) == 2 and ratio["low"] <= ratio["value"] <= ratio["high"]
    assert ratio["value"] == pytest.approx(math.sqrt(math.prod(new) / math.prod(reused)), rel=0.01)


def test_without_crystal_the_stage_is_skipped_with_the_install_command(tmp_path):
    run = tlslab("run", "12", env={"PATH": tmp_path}, status=125)
    assert set(run.verdicts.values()) == {"skipped"} and "apt-get install crystal" in run.prose


def test_an_impossible_pair_is_unbuilt_and_loses_no_other_cell(tmp_path):
    variants = '[[variant]]\nname = "fine"\n[[variant]]\nname = "none"\nversion = "3.12"\nopenssl = "1.0.2u"'
    fine, none = tlslab(
        "run", stage(tmp_path, "", "traffic = false", [], variants), "--backend", "local", status=125
    ).cells
    assert (fine["verdict"], none["verdict"]) == ("ok", "unbuilt")
    assert "The nearest pairs: Python 3.12" in none["error"] and "with OpenSSL 1.0.2u" in none["error"]
