"""An edit that needs what is not installed leads to no further step."""

import pytest

from fake_runner import CELL, FAILED, OK, pin, pinned, result, searched
from tlslab.fixes.candidate import Candidate
from tlslab.fixes.failed_edits import fails_in_new_lines
from tlslab.results.model import Frame
from tlslab.spec.change import SourceEdit

BEFORE = b"import wire\nclient = wire.Client(\n    retries=1,\n)\nclient.get()\n"
AFTER = b"""import wire
if True:
    client = wire.Client(
        retries=1,
        limits=wire.Limits(),
    )
    client.get()
"""
NO_NAME = "AttributeError: module 'wire' has no attribute 'Limits'"


def failure(error, line):
    code = AFTER.decode().splitlines()[line - 1].strip()
    return result("error", error, error_stack=[Frame(file="app.py", line=line, code=code, owner="script")])


@pytest.mark.parametrize(
    ("error", "line", "is_its_own"),
    [
        (NO_NAME, 5, True),
        ("TypeError: Client() got an unexpected keyword argument 'limits'", 3, True),
        ("ImportError: cannot import name 'pool'", 1, False),
        (NO_NAME, 7, False),
        ("SSLError: handshake failure", 5, False),
    ],
)
def test_only_a_missing_name_or_argument_in_an_edited_statement_counts(error, line, is_its_own):
    before, after = (CELL.but(workload=CELL.workload.but(edits=(("app.py", c),))) for c in (BEFORE, AFTER))
    assert fails_in_new_lines(before, after, failure(error, line)) == is_its_own


def test_no_package_is_upgraded_to_suit_an_edit():
    def behave(cell):
        return FAILED if not cell.workload.edits else OK if pinned(cell) else failure(NO_NAME, 5)

    def propose(context):
        edit = Candidate("set limits", (SourceEdit("app.py", b"", AFTER),))
        return [pin("wire==2")] if context.cell.workload.edits else [edit]

    search, _ = searched(behave, propose=propose)
    assert [trial.name for trial in search.standings.trials] == ["set limits"]
