"""What earlier releases saved still opens whole, and its reports say what they said."""

import json

import pytest

from replay import tlslab
from support import FIXTURES
from tlslab.commands.lock import outdated
from tlslab.reports import terminal
from tlslab.reports.explanation import account
from tlslab.results import file
from tlslab.spec import stage_lookup
from tlslab.spec.expand import Choices, cells_of

RELEASE = FIXTURES / "release-34667a1"
FILES = sorted([*(FIXTURES / "format-1").glob("*.json"), *RELEASE.glob("*.json")])
each_file = pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
OWN = {"file": "app.py", "line": 7, "code": "import requests", "owner": "script"}


def lost(stored, kept, place=""):
    """Yield the place of each stored value that is gone or changed. An empty list holds none."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            yield from lost(value, kept[key], f"{place}.{key}") if key in kept else [f"{place}.{key}"]
    elif isinstance(stored, list) and len(stored) in (0, len(kept)):
        for number, value in enumerate(stored):
            yield from lost(value, kept[number], f"{place}.{number}")
    elif stored != kept:
        yield place


def reports_of(path):
    cells = file.read(path).cells
    in_terminal = [terminal.summary(cells, 80), *(account(cell, 80) for cell in cells)]
    others = [tlslab("report", path, "--format", name).out for name in ("markdown", "html")]
    return [" ".join(text.split()) for text in (" ".join(in_terminal), *others)]


def stored(tmp_path, cell, **keys):
    path = tmp_path / "old.json"
    path.write_text(json.dumps({"format": 1, "cells": [{"id": "app.py", "timeline": [], **cell}], **keys}))
    return path


@each_file
def test_every_stored_value_survives_reading_and_writing(path, tmp_path):
    file.write(tmp_path / "again.json", file.read(path))
    assert list(lost(json.loads(path.read_text()), json.loads((tmp_path / "again.json").read_text()))) == []
    assert file.read(tmp_path / "again.json") == file.read(path)


@pytest.mark.parametrize(
    ("name", "phrases"),
    [
        ("format-1/minimal.json", ["serial"]),
        ("format-1/run.json", ["serial", "concurrent"]),
        ("format-1/explain.json", ["of a watched run the process waited in do_poll", "Fixes that worked"]),
        ("release-34667a1/run.json", ["serial", "concurrent"]),
        ("release-34667a1/repro.json", ["Fixes that were proven", "waiting in do_poll", "patch_select()"]),
        ("release-34667a1/doctor.json", ["It reached 127.0.0.1:", "pass --allow-side-effects to let it"]),
        ("release-34667a1/blame.json", ["serial", "asn1crypto"]),
        ("release-34667a1/server-all.json", ["server profiles", "certificate verify failed"]),
    ],
)
def test_all_three_reports_render(name, phrases):
    for report in reports_of(FIXTURES / name):
        assert [phrase for phrase in phrases if phrase not in report] == []


def test_an_old_blame_names_its_culprit():
    assert "The culprit: asn1crypto 0.24.0 was added." in tlslab("report", RELEASE / "blame.json").out


@pytest.mark.parametrize("folder", ["format-1", "release-34667a1"])
def test_a_saved_stage_expands_and_its_lock_is_not_stale(folder):
    stage = stage_lookup.find(str(FIXTURES / folder / "saved-stage"))
    (cell,) = cells_of([stage], Choices())
    assert (cell.id, cell.workload.script.name) == ("saved-stage/py3.7", "app.py")
    assert list(outdated([stage])) == []


@pytest.mark.parametrize(
    ("cell", "sentence"),
    [
        (
            {"verdict": "ok", "costs": [{"kind": "ca-loads", "count": 50, "cpu_share": 0.8, "stack": [OWN]}]},
            "The CA certificates were loaded 50 times, for 80% of the CPU, from app.py:7",
        ),
        (
            {"verdict": "ok", "costs": [{"kind": "discarded-connections", "count": 9}]},
            "connections: 9 connections were discarded.",
        ),
        (
            {
                "verdict": "error",
                "stale": [{"holder": "lib.Context", "name": "ssl.SSLContext", "stack": [OWN]}],
            },
            "ran before the patch, so lib.Context is still the original.",
        ),
        ({"verdict": "crash", "output": "double free\n"}, "Its last output"),
        (
            {"verdict": "serial", "fixes": [{"name": "an edit", "verdict": "serial"}]},
            "The lab tried 1 change.",
        ),
        ({"verdict": "serial", "fixes": [{"name": "a pin", "verdict": "unbuilt"}]}, "and tried none."),
        (
            {"verdict": "error", "search": {"ended": "side-effects", "reached": list("abcdefg")}},
            "With a change, it reached a, b, c, d, e, and 2 more, and each further run",
        ),
    ],
)
def test_what_an_old_file_has_under_other_keys_is_reported(tmp_path, cell, sentence):
    assert all(sentence in report for report in reports_of(stored(tmp_path, cell)))


def test_an_old_blame_that_stopped_for_side_effects_says_so(tmp_path):
    cell = {"verdict": "error", "search": {"ended": "side-effects", "reached": ["db:5432"]}}
    text = tlslab("report", stored(tmp_path, cell, culprits=[])).out
    assert (
        "It reached db:5432, and is not repeated without --allow-side-effects, so no pin is blamed." in text
    )
