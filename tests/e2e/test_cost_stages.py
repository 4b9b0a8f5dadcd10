"""Real timing of cells against each other. tests/quick/test_stage_results.py has the cost stages."""

import math

import pytest

from support import (
    stage,
    tlslab,
)


def by_variant(run):
    return {cell["variant"]: cell for cell in run.cells}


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


def test_an_impossible_pair_is_unbuilt_and_loses_no_other_cell(tmp_path):
    variants = '[[variant]]\nname = "fine"\n[[variant]]\nname = "none"\nversion = "3.12"\nopenssl = "1.0.2u"'
    fine, none = tlslab(
        "run", stage(tmp_path, "", "traffic = false", [], variants), "--backend", "local", status=125
    ).cells
    assert (fine["verdict"], none["verdict"]) == ("ok", "unbuilt")
    assert "The nearest pairs: Python 3.12" in none["error"] and "with OpenSSL 1.0.2u" in none["error"]
