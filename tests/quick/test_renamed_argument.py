"""A keyword is renamed only as the library's own deprecation says."""

import re
from types import SimpleNamespace

import pytest
from packaging.version import Version

from judgements import judgement
from tlslab.fixes import renamed_argument
from tlslab.fixes.candidate import FaultContext
from tlslab.fixes.versions.missing_names import Holder
from tlslab.spec.cell import Cell, Label, Recipe

SCRIPT = (
    b"import wire\nother(tries=1)\npolicy = wire.Policy(total=3, tries=2)\nlater = wire.Policy(tries=4)\n"
)
ERROR = "TypeError: Policy.__init__() got an unexpected keyword argument 'tries'"


def proposed(monkeypatch, old_release, owner="script"):
    monkeypatch.setattr(renamed_argument, "suspects_of", lambda *_: {})
    monkeypatch.setattr(
        renamed_argument, "nearest_holder", lambda *all: Holder("wire", Version("1"), all[-1])
    )
    stack = [{"file": "app.py", "line": 3, "owner": owner}]
    side = {"relation": "called", "name": "Policy.__init__", "parameters": ["self", "total", "most", "pause"]}
    failure = {"errors": [{"source": "script", "text": ERROR, "stack": stack, "other_side": side}]}
    catalog = SimpleNamespace(
        installed=dict, contains=lambda *asked: bool(re.search(*asked[-1], old_release))
    )
    result = judgement(verdict="error", error=ERROR, error_stack=stack, failure=failure)
    cell = Cell(Label("app"), Recipe("3.12"))
    return list(renamed_argument.propose(FaultContext(cell, result, {"app.py": SCRIPT}, "app.py", catalog)))


def test_each_call_of_that_callee_gets_the_successor(monkeypatch):
    (candidate,) = proposed(
        monkeypatch, "warn(\"'tries' is deprecated and \"\n\"will go. Use 'most' instead\")"
    )
    after = candidate.changes[0].after
    assert after == SCRIPT.replace(b"3, tries", b"3, most").replace(b"Policy(tries", b"Policy(most")
    assert candidate.observation == "wire 1 deprecates `tries` for `most`"


@pytest.mark.parametrize(
    "old_release",
    [
        "def f(tries, most): pass",
        "warn('tries is deprecated'); warn('wait is deprecated, use pause')",
        "warn('tries is deprecated, use total')",
        "warn('tries is deprecated, use most'); warn('tries is deprecated, use pause')",
    ],
)
def test_no_successor_is_guessed(monkeypatch, old_release):
    assert not proposed(monkeypatch, old_release)


def test_a_librarys_call_is_left_alone(monkeypatch):
    assert not proposed(monkeypatch, "warn('tries is deprecated, use most')", owner="package")
