"""The scorer of `make cases`: each key of case.json can fail."""

import pytest

from score import CASES, diagnosis_shortfalls, read_case
from support import Run

CELL = {
    "verdict": "error",
    "python": "3.12.4",
    "error": "KeyError: 'a'",
    "openssl": "OpenSSL 3.0.2",
    "findings": [{"kind": "blocking", "stack": [{"file": "app.py", "line": 12}]}],
    "fixes": [{"name": "a pin", "worked": True}],
}
CASE = {
    "python": "3.12",
    "observed": "crash",
    "also": ["error"],
    "error_contains": "KeyError",
    "openssl_reported": "3.0.2",
    "findings": [{"kind": "blocking", "at": "app.py:12"}],
    "findings_absent": ["queueing"],
    "never_says": ["OSError"],
    "proven": True,
}


def shortfalls(case, cell):
    return list(diagnosis_shortfalls(CASE | case, Run(0, "Nothing to\n  fix.", "", {"cells": [CELL | cell]})))


def test_a_result_that_holds():
    assert shortfalls({}, {}) == []


@pytest.mark.parametrize(
    ("case", "cell", "short"),
    [
        ({"also": []}, {}, "error, not crash"),
        ({"python": "3.1"}, {}, "ran on Python 3.12.4"),
        ({}, {"error": None}, "its error lacks 'KeyError'"),
        ({"openssl_reported": "1.1.1"}, {}, "its openssl lacks '1.1.1'"),
        ({"findings": [{"kind": "blocking", "at": "app.py:1"}]}, {}, "no blocking finding at app.py:1"),
        ({"findings": [{"kind": "untested"}]}, {}, "no untested finding"),
        ({"findings_absent": ["blocking"]}, {}, "a false blocking finding"),
        ({"never_says": ["nothing to fix"]}, {}, "says 'nothing to fix'"),
        ({}, {"fixes": [{"name": "a pin", "worked": False, "helped": True}]}, "no fix proven"),
        ({"most_tried": 6}, {"search": {"tried": 7}}, "it tried 7 changes, not at most 6"),
        ({"reason_mentions": "own"}, {}, "the search's reason lacks own"),
        ({}, {"fixes": [{"name": "x", "worked": True, "runs": 1}]}, "x was tried with no observation"),
        ({"proven": False}, {}, "a false fix: a pin"),
        (
            {},
            {"fixes": [{"name": "x", "worked": True, "helped": True}]},
            "x only helped, yet counts as proven",
        ),
    ],
)
def test_what_falls_short_is_named(case, cell, short):
    assert shortfalls(case, cell) == [short]


def test_every_case_has_only_keys_that_are_checked(tmp_path):
    assert CASES and all(read_case(folder)["python"] for folder in CASES.values())
    (tmp_path / "case.json").write_text('{"prooven": true}')
    with pytest.raises(ValueError, match="prooven"):
        read_case(tmp_path)
