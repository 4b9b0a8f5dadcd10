"""Changes compose, and their diffs apply."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fake_runner import CELL
from support import write
from tlslab.base.diffs import unified
from tlslab.base.errors import UsageError
from tlslab.engine.fix_options import FixOptions
from tlslab.spec.cell import Workload
from tlslab.spec.change import CodeFirst, Conflict, OtherPython, Pin, Removal, SourceEdit, applied, source_of

SCRIPT = b"one\ntwo\nthree\nfour\n"


@pytest.fixture
def cell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "app.py").write_bytes(SCRIPT)
    return CELL.but(workload=Workload(script=tmp_path / "app.py"))


def edit(old, new):
    return SourceEdit("app.py", SCRIPT, SCRIPT.replace(old, new))


def test_changes_applied_together_are_all_there_once(cell):
    changes = [Pin("a==1"), CodeFirst("first()"), Removal("b"), Pin("c==2"), CodeFirst("second()")]
    both = applied(cell, [*changes, OtherPython("3.9"), edit(b"one", b"1"), edit(b"four", b"4")])
    recipe = both.environment
    assert (recipe.install, recipe.remove, recipe.python) == (("a==1", "c==2"), ("b",), "3.9")
    assert sorted(step.code for step in both.workload.setup) == [b"first()", b"second()"]
    assert len({step.name for step in both.workload.setup}) == 2
    assert source_of(both, "app.py") == b"1\ntwo\nthree\n4\n"


def test_a_later_change_of_a_package_replaces_an_earlier_one(cell):
    recipe = applied(cell, [Pin("A_b==1"), Removal("a-b"), Pin("a.b==2")]).environment
    assert (recipe.install, recipe.remove) == (("a.b==2",), ())


def test_two_edits_of_one_line_conflict(cell):
    with pytest.raises(Conflict):
        applied(cell, [edit(b"two", b"2"), edit(b"two", b"II")])


contents = st.lists(st.sampled_from([b"a\n", b"b\r\n", b"\n", b"\xe9\n", b"\x0c", b"-- x\n", b"end"])).map(
    b"".join
)


@settings(max_examples=20)
@given(st.lists(st.tuples(contents, contents), min_size=8, max_size=8))
def test_git_applies_a_diff_to_the_very_bytes(tmp_path_factory, pairs):
    folder = tmp_path_factory.mktemp("diff")
    files = {f"my app {number}.py": pair for number, pair in enumerate([*pairs, (b"x\n", b"y")])}
    for name, (before, _) in files.items():
        (folder / name).write_bytes(before)
    diff = b"".join(unified(name, *pair) for name, pair in files.items()) + unified("new.py", None, b"new\n")
    subprocess.run(["git", "apply", "--whitespace=nowarn"], input=diff, cwd=folder, check=True)
    assert [(folder / name).read_bytes() for name in files] == [after for _, after in files.values()]
    assert (folder / "new.py").read_bytes() == b"new\n"


def test_an_idea_is_a_pin_or_a_diff_of_source_and_requirements(cell, tmp_path):
    freeze = write(tmp_path / "requirements.txt", "a==1\nb==1\nc==1\n")
    diff = unified("app.py", SCRIPT, b"new\n") + unified(
        "requirements.txt", freeze.read_bytes(), b"a==2\nc==1\n"
    )
    (tmp_path / "idea.diff").write_bytes(diff)
    by_pin, by_diff = (
        FixOptions(tries=["urllib3<2", "idea.diff"]).for_diagnosis(cell, [freeze]).ideas.values()
    )
    assert by_pin == (Pin("urllib3<2"),)
    changed = applied(cell, by_diff)
    assert (changed.environment.install, changed.environment.remove) == (("a==2",), ("b",))
    assert (source_of(changed, "app.py"), source_of(cell, "app.py")) == (b"new\n", SCRIPT)


@pytest.mark.parametrize(
    ("diff", "message"),
    [
        (b"not a diff\n", "does not take it"),
        (unified("app.py", b"other\n", b"new\n"), "does not take it"),
        (unified("unused.py", b"x\n", b"y\n"), "Add it with --with"),
    ],
)
def test_a_diff_that_cannot_be_tried_says_why(cell, tmp_path, diff, message):
    (tmp_path / "unused.py").write_bytes(b"x\n")
    (tmp_path / "idea.diff").write_bytes(diff)
    with pytest.raises(UsageError, match=message):
        FixOptions(tries=["idea.diff"]).for_diagnosis(cell)


def test_the_patch_never_replaces_an_input(cell, tmp_path):
    freeze = write(tmp_path / "requirements.txt", "a==1\n")
    for path in (freeze, tmp_path / "app.py"):
        with pytest.raises(UsageError, match="would replace one of your files"):
            FixOptions(write_fix=path).for_diagnosis(cell, [freeze])
