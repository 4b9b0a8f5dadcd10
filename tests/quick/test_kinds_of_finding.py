"""Typed findings: what they write, what survives reading, and that a new kind is one module."""

import json
import sys

import pytest

from tlslab.analysis import findings, status
from tlslab.analysis.entries import entry_of
from tlslab.analysis.faults import faults_of
from tlslab.analysis.findings.blocking import Blocking
from tlslab.analysis.findings.queueing import Queueing
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.result import result_of, with_findings
from tlslab.execution.observation import Observation
from tlslab.reports.explanation import account
from tlslab.reports.html import html
from tlslab.reports.markdown import markdown
from tlslab.reports.merge import shared
from tlslab.results import file
from tlslab.results.model import CellResult, Finding, Results
from tlslab.spec.cell import Cell, Label, Recipe

CELL = Cell(Label("app.py"), Recipe("3.12"))
NEW_KIND = """
from pydantic import Field

from tlslab.analysis.typed_finding import CostFinding
from tlslab.execution.events import Event


class Lookup(Event):
    KIND = "lookup"
    host: str


class Lookups(CostFinding):
    KIND = "lookups"
    RANK = 65
    WATCHERS = ("resolver",)
    NOUN = "name look-ups"
    COST_NAME = KIND

    host: str = Field("", title="the name asked for")

    @classmethod
    def find(cls, evidence):
        lookups = evidence.seen.of(Lookup)
        return [cls(text="A name was resolved again and again.", count=len(lookups), host=lookups[0].host)]
"""


@pytest.fixture
def new_kind(tmp_path, monkeypatch):
    (tmp_path / "lookups.py").write_text(NEW_KIND)
    monkeypatch.setattr(findings, "__path__", [*findings.__path__, str(tmp_path)])
    findings.kinds.cache_clear()
    yield
    findings.kinds.cache_clear()
    del sys.modules[f"{findings.__name__}.lookups"], findings.lookups


def run_with(lookups):
    seen = Observation(events=[{"kind": "lookup", "host": "api.example"}] * lookups)
    return with_findings(CELL, result_of(CELL, seen), seen, is_watched=True)


def written(tmp_path, *cells):
    file.write(tmp_path / "out.json", Results(format=1, cells=list(cells)))
    return json.loads((tmp_path / "out.json").read_text())["cells"]


def reports_of(results):
    report = shared([results], "/srv/me")
    return [account(results.cells[0], 80), markdown(report), html(report)]


def test_a_new_kind_is_one_module(new_kind, tmp_path):
    run = run_with(lookups=40)
    assert "resolver" in findings.watchers()
    (fault,) = faults_of(run)
    assert not fault.is_in(run_with(lookups=1))
    assert fault.gone(run_with(lookups=1)) == "name look-ups fell from 40 to 1"

    (cell,) = written(tmp_path, entry_of(CELL, run))
    assert cell["findings"][0].items() >= {"kind": "lookups", "count": 40, "host": "api.example"}.items()
    assert [cost["kind"] for cost in cell["costs"]] == ["lookups"]
    stored = file.read(tmp_path / "out.json")
    for report in reports_of(stored):
        assert "A name was resolved again and again." in " ".join(report.split())
        assert "the name asked for: api.example" in report
    assert status.reason_to_fail(stored.cells[0], status.checked_kinds("lookups")) == "found lookups"


def test_only_the_figures_that_were_given_are_written(tmp_path):
    found = Queueing(text="They queued.", held=1, limiter=None)
    (cell,) = written(tmp_path, CellResult(id="a", verdict="serial", findings=[found]))
    common = {"stack": [], "seconds": None, "share": None, "count": None, "remark": False}
    assert cell["findings"] == [
        {"kind": "queueing", "text": found.text, **common, "held": 1, "limiter": None}
    ]


def test_only_a_judgements_working_state_stays_out_of_the_file():
    kept_out = {"awaited", "failure", "modules", "opened", "behaviour", "lines_run", "makings"}
    assert vars(Judgement(verdict="ok")).keys() - CellResult.model_fields.keys() == kept_out


def test_findings_are_asked_for_by_their_class():
    stored = [
        Finding(kind="queueing", text="a", held=3, remark=True),
        Finding(kind="blocking", text="b"),
        Finding(kind="queueing", text="c", held=5),
    ]
    assert [found.held for found in Queueing.among(stored)] == [3, 5]
    assert [found.held for found in Queueing.faults_among(stored)] == [5]
    assert [found.waiting for found in Blocking.among(stored)] == [True]


@pytest.mark.parametrize("kind", ["a-later-kind", "queueing"])
def test_what_a_later_release_wrote_survives_and_is_shown(tmp_path, kind):
    frames = [{"file": "app.py", "line": 3}]
    later = {"kind": kind, "text": "It is new.", "held": ["x", "y"], "first_stack": frames, "odd_stack": 7}
    document = {"format": 1, "cells": [{"id": "a", "verdict": "ok", "findings": [later]}]}
    (tmp_path / "later.json").write_text(json.dumps(document))
    stored = file.read(tmp_path / "later.json")
    for report in reports_of(stored):
        assert all(words in report for words in ("It is new.", "held: x, y", "first stack", "app.py:3"))
    assert written(tmp_path, *stored.cells)[0]["findings"][0].items() >= later.items()
