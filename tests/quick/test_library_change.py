"""The change in a library behind a fix by version. The fake runs really import the mixed files."""

import importlib
import random
import sys
import tempfile
import textwrap
import traceback
from pathlib import Path
from unittest import mock

import pytest

from fake_runner import CELL, FakeRunner, baseline, pin, result
from replay import tlslab
from support import write
from tlslab.analysis.entries import DiagnosisResult
from tlslab.base.data import PROBE
from tlslab.engine import library_change as step
from tlslab.environments.release_files import Differences
from tlslab.fixes.library_change.comparison import ReleaseComparison
from tlslab.fixes.library_change.ends import End, ends_of
from tlslab.fixes.library_change.helpers import Mixture
from tlslab.fixes.library_change.hunks import SIDES, Module, hunks_of
from tlslab.fixes.library_change.mixing import mixed_files
from tlslab.fixes.source.source_file import SourceFile
from tlslab.fixes.trial import FixTrial
from tlslab.reports.library_change import sections
from tlslab.results.model import Cause, CellResult, Frame, LibraryChange
from tlslab.spec.change import Pin


def hunks(before, after):
    sources = (SourceFile("lib.py", textwrap.dedent(text).encode()) for text in (before, after))
    return hunks_of(Module("lib", "lib.py", tuple(sources)))


def test_comments_docstrings_annotations_and_layout_are_no_difference():
    before = """
        limit = 5
        def get(url, retries=2):
          'Get it.'
          return send(u'GET ' 'now', url)  # once
        def put(): pass
    """
    after = '''
        """A module."""
        limit: int = 5

        def put() -> None:
            ...

        def get(url: str, retries: int = 2) -> bytes:
            return send(
                "GET now",
                url,
            )
    '''
    assert hunks(before, after) == []


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (r"x = '\r'", r"x = '\n'"),
        ("x = f'{a}.'", "x = f'{a}!'"),
        ("x = 0644", "x = 0600"),
        ("x = b'a'", "x = 'a'"),
    ],
)
def test_a_literal_counts_in_full(before, after):
    assert [hunk.unit for hunk in hunks(before, after)] == ["x"]


def test_python_2_is_compared_by_method():
    code = "class Old:\n\tdef a(self):\n\t\tprint 'a'\n\tdef b(self):\n\t\traise E, {}\n"
    assert [hunk.unit for hunk in hunks(code.format(1), code.format(2))] == ["Old.b"]


def generated(chance, step, depth=0):
    """Return the lines of a random block."""
    lines = []
    for _ in range(chance.randint(1, 3)):
        number = chance.randrange(3)
        heads = [
            [f"def f{number}(a={chance.randrange(2)}):"],
            ["if a:", "elif b:", "else:"],
            ["try:", "finally:"],
        ]
        for head in (
            chance.choice([*heads, [f"class C{number}:"]]) if depth < 2 and chance.random() < 0.6 else ()
        ):
            lines += [head, *(step + line for line in generated(chance, step, depth + 1))]
        lines += chance.choice(
            [[f"x{number} = {chance.randrange(2)}"], ["# note", f"call({number})"], ["a; b"]][
                : 2 + (depth > 1)
            ]
        )
    return lines


@pytest.mark.parametrize("seed", range(40))
def test_any_choice_of_hunks_is_valid_python(seed):
    chance = random.Random(seed)
    found = hunks(*("\n".join(generated(chance, step)) for step in ("  ", "\t")))
    for base in SIDES:
        for size in range(1, len(found) + 1, 3):
            compile(mixed_files(Mixture(base, chance.sample(found, size)))["lib.py"], "lib.py", "exec")


def run_of(files, version):
    """Import the files, and call `lib.main`."""
    notes = {}
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(sys.modules),
        mock.patch.multiple(sys, path=[folder, str(PROBE), *sys.path], dont_write_bytecode=True),
        mock.patch.multiple("tlslab_probe.entered", note=notes.__setitem__, _seen=set()),
    ):
        for name, content in files.items():
            if content is not None:
                Path(folder, name).parent.mkdir(exist_ok=True)
                Path(folder, name).write_bytes(content)
        try:
            importlib.import_module("lib").main()
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            stack = [Frame(file=one.filename.removeprefix(f"{folder}/"), line=one.lineno) for one in frames]
            text = f"{type(error).__name__}: {error}"
            return result("error", text, error_stack=stack, notes=notes, packages={"lib": version})
    return result(notes=notes, packages={"lib": version})


def compared(faulty, fixed, seconds=40, has_compiled=False, change=lambda run, _: run, unchanged=()):
    """Compare release 1, which has the fault, with release 2. Return the result and the runner."""
    releases = [
        {name: textwrap.dedent(text).encode() for name, text in files.items()} for files in (faulty, fixed)
    ]

    def behave(cell):
        side = int(bool(cell.environment.install))
        return change(run_of(releases[side] | dict(cell.workload.library_edits), str(side + 1)), cell)

    ends = tuple(End(cell, behave(cell)) for cell in (CELL, Pin("lib==2").apply(CELL)))
    assert [end.result.verdict for end in ends] == ["error", "ok"]
    pairs = {name: tuple(files.get(name) for files in releases) for name in releases[0] | releases[1]}
    runner, before = FakeRunner(behave), baseline(ends[0].result)
    before.unchanged += unchanged
    runner.limit_to(seconds)
    comparison = ReleaseComparison(runner, before, ends, {"lib": Differences(pairs, has_compiled)})
    comparison.confirm()
    return comparison.result, runner


def changed_lines(change):
    return [line for line in change.diff.splitlines()[2:] if line.startswith(("+", "-"))]


def library(rate, noise, helper=""):
    """The fault is set up in a function that has returned by the time that it shows."""
    others = "".join(f"def other{n}():\n    return {noise}\n" for n in range(12))
    return {
        "lib/__init__.py": f"from lib import prices\n{others}\n"
        "def main():\n    other0(), other1()\n    return 1 / prices.rate()\n",
        "lib/prices.py": f"{helper}\ndef rate():\n    noise = {noise}\n    assert True\n    return {rate}\n",
    }


def test_a_function_that_only_ran_is_found_with_what_it_needs():
    fixed = library("least()", 2, "import math\ndef least():\n    return math.pi")
    change, runner = compared(library(0, 1), fixed)
    assert change.confirmed and (change.faulty, change.fixed) == ("1", "2")
    assert change.text.startswith("Between lib 1 and 2, `rate` in lib/prices.py changed. In a run of lib 1")
    assert changed_lines(change) == [
        "-    return 0",
        "+    return least()",
        "+def least():",
        "+    return math.pi",
    ]
    assert len(runner.made) < 15


def test_a_missing_module_is_found_at_once():
    files = {"lib/__init__.py": "import lib.compat\ndef main(): pass\n"}
    change, runner = compared(files, files | {"lib/compat.py": "x = 1\n"})
    assert change.confirmed and "lib/compat.py was added" in change.text
    assert len(runner.made) == 2


def test_a_name_stays_while_other_code_uses_it():
    code = "from math import {}\ndef main():\n    other()\n    1 / {}\ndef other():\n    return {}\n"
    faulty, fixed = code.format("e", 0, "e"), code.format("pi", "pi", 3)
    change, _ = compared({"lib.py": faulty}, {"lib.py": fixed})
    assert "lib 1 with only that change made" in change.text
    assert changed_lines(change) == ["-    1 / 0", "+    1 / pi"]


DIVIDING = [{"lib.py": f"def main():\n    return 1 / {number}\n"} for number in (0, 1)]


def test_with_no_time_nothing_runs_and_only_a_plain_hunk_is_shown():
    change, runner = compared(*DIVIDING, seconds=0)
    assert not (runner.made or change.confirmed) and "no run confirmed" in change.text
    assert changed_lines(change) == ["-    return 1 / 0", "+    return 1 / 1"]
    change, _ = compared(library(0, 1), library(1, 2), seconds=0)
    assert (change.text, change.diff) == (
        "The lab did not find which change between lib 1 and 2 matters.",
        "",
    )


def test_a_secret_in_a_private_package_is_masked():
    code = 'def main():\n    password = "hunter2-{0}-made-up"; 1 / {0}\n'
    change, _ = compared({"lib.py": code.format(0)}, {"lib.py": code.format(1)})
    assert "password" in change.diff and "hunter2" not in change.diff


def test_no_run_begins_after_the_time_is_up():
    change, runner = compared(library(0, 1), library(1, 2), seconds=3)
    assert len(runner.made) == 3 and not change.confirmed


def test_a_hunk_that_a_run_showed_not_to_matter_is_not_shown():
    faulty, fixed = (run_of({"lib.py": DIVIDING[side]["lib.py"].encode()}, str(side + 1)) for side in SIDES)
    change, _ = compared(
        *DIVIDING, has_compiled=True, change=lambda _, cell: fixed if cell.environment.install else faulty
    )
    assert not (change.confirmed or change.diff) and "compiled code differs" in change.text


def test_a_race_is_confirmed_only_by_its_coming():
    change, runner = compared(*DIVIDING, unchanged=[result()])
    assert "lib 2 with only that change undone, the fault appeared" in change.text
    assert len(runner.made) > 1 and all(run.cell.environment.install for run in runner.made)


def end(version, verdict):
    error = "KeyError" if verdict == "error" else None
    return End(Pin(f"lib=={version}").apply(CELL), result(verdict, error, packages={"lib": version}))


def fix_by_version():
    fix = FixTrial.of(baseline(end("1", "error").result), [pin("lib==9")])
    fix.result = end("9", "ok").result
    return fix


def test_the_nearest_known_releases_are_compared():
    tried = [end("10", "error"), end("5", "error"), end("3", "error"), end("6", "crash"), end("7", "ok")]
    assert [one.versions["lib"] for one in ends_of(fix_by_version(), tried)] == ["5", "7"]


def test_a_failure_of_the_step_is_only_a_warning():
    session, found = FakeRunner(None), DiagnosisResult()
    session.progress, session.builder = mock.MagicMock(), mock.Mock(**{"build.side_effect": OSError})
    step.add_library_change(session, [fix_by_version()], 10, found)
    assert found.library_change is None and "warning" in session.progress.say.call_args.args[0]


def test_what_was_confirmed_before_ctrl_c_is_kept():
    def behave(cell):
        if len(session.made) > 2:
            raise KeyboardInterrupt
        return result()

    session, found = FakeRunner(behave), DiagnosisResult()
    session.progress, session.builder = mock.MagicMock(), None
    code = [f"def main():\n    a({n})\n    b()\n    c({n})\n".encode() for n in SIDES]
    files = {"lib": Differences({"lib.py": tuple(code)})}
    with mock.patch.object(step, "read_differences", return_value=files), pytest.raises(KeyboardInterrupt):
        step.add_library_change(session, [fix_by_version()], 10, found)
    assert found.library_change.confirmed and session.budget.left > 10


def test_the_account_cuts_the_hunk():
    diff = "\n".join(
        ["--- a.py (1)", "+++ a.py (2)", "@@ line 1 @@ f", " same", *(f"+x{n}" for n in range(9))]
    )
    change = LibraryChange(package="lib", faulty="1", fixed="2", text="", diff=diff)
    cell = CellResult(id="a", verdict="error", cause=Cause(text="", library_change=change))
    (whole,), (short,) = sections(cell), sections(cell, 4)
    assert whole.entries[0].verbatim == diff and "not confirmed" in whole.title
    assert short.entries[0].verbatim.splitlines() == ["@@ line 1 @@ f", "+x0", "+x1", "... 7 more lines"]
    assert sections(CellResult(id="a", verdict="error")) == []


def test_repro_names_the_change_and_lists_none_of_its_runs(tmp_path):
    write(tmp_path / "app.py", "import async_timeout\nclass Ceiling(async_timeout.timeout): pass\n")
    write(tmp_path / "requirements.txt", "async-timeout==4.0.2\ntyping-extensions==4.3.0\n")
    words = ("app.py", "-r", "requirements.txt", "--python", "3.7.2", "--try", "async-timeout==3.0.1")
    run = tlslab("repro", *words, cwd=tmp_path, reads_releases=True)
    cause = run.first["cause"]
    assert "`timeout` in async_timeout/__init__.py changed" in cause["text"]
    assert cause["library_change"]["confirmed"] and "-class timeout:" in cause["library_change"]["diff"]
    assert (len(run.cells), run.fixes) == (2, ["async-timeout==3.0.1"])
