"""`--test`: how runs of the user's tests judge a fix, and what those runs are given. Nothing is run."""

import contextlib
from dataclasses import replace
from types import SimpleNamespace

import pytest

from fake_runner import FAILED, OK, FakeRunner, baseline, pin
from replay import tlslab
from support import write
from tlslab.analysis.oracle import Outcome, Ruling
from tlslab.analysis.suite_run import SuiteRun
from tlslab.base.errors import LabError
from tlslab.base.masking import secrets
from tlslab.base.progress import Progress
from tlslab.cli.printing import repeating_command
from tlslab.engine.fix_options import FixOptions
from tlslab.engine.suite.layout import Layout
from tlslab.engine.suite.suite import Suite
from tlslab.execution.observation import Ending, Observation
from tlslab.fixes import vetting
from tlslab.fixes.candidate import Candidate
from tlslab.fixes.suite_comparison import compare
from tlslab.fixes.trial import FixTrial
from tlslab.results.model import Sealing
from tlslab.spec.cell import Cell, Image, Label, Recipe, Workload
from tlslab.spec.change import CodeFirst, Pin, SourceEdit

OUTCOMES = {"+": "passed", "-": "failed", "~": "skipped"}


def seen(words, *events, output=""):
    """Return a run from words: `+a` passed, `-a` failed, `~a` was skipped, and a number is the status."""
    words, status = words.split(), 0
    events = [*events, *[{"kind": "suite-runner"}] * ("runner" in words)]
    for word in words:
        if word[0] in OUTCOMES:
            events.append({"kind": "suite-test", "name": word[1:], "outcome": OUTCOMES[word[0]]})
        status = int(word) if word.isdecimal() else status or int(word[0] == "-")
    return Observation(Ending(status=status), events=events, output=output, timed_out="hangs" in words)


def compared(without, with_fix):
    """Compare two sides, whose runs are parted by commas. The last run repeats. Count the runs too."""
    asked = set()

    def side(runs):
        def run(number):
            asked.add((runs is without, number))
            return SuiteRun.of(seen(runs.split(",")[min(number, runs.count(","))]), 900)

        return run

    with_fix += " "
    return compare(side(without), side(with_fix)), len(asked)


@pytest.mark.parametrize(
    ("without", "with_fix", "field", "text", "runs"),
    [
        ("+a +b", "+a +b", "passed", "2 tests of yours passed with it and without", 2),
        ("+a -b -c", "+a -b +c", "passed", "1 only with it; 1 failed either way", 2),
        ("0", "0", "passed", "your test command passes with it", 2),
        ("1", "0", "passed", "and fails without", 2),
        ("hangs", "+a", "passed", "and fails without", 2),
        ("+a[4001] +a[x]", "+a[4002] +a[x]", "passed", "2 tests", 2),
        ("+a +b -c", "+a -b -c", "broken", "(failed: b)", 6),
        ("+a +b -c", "+a -b +c", "broken", "(failed: b)", 6),
        ("+a +b", "+a ~b", "broken", "(skipped: b)", 6),
        ("+a +b", "+a", "broken", "(not run: b)", 6),
        ("+a[1] +a[2]", "+a[1]", "broken", "(not run: a[2])", 6),
        ("+a", "hangs", "broken", "does not end within its limit of 900 s", 6),
        ("0", "3", "broken", "the command ends with status 3", 6),
        ("+a", "+a 1", "broken", "the command ends with status 1", 6),
        ("+a +b, +a -b", "+a -b, +a +b", "passed", "1 passed only at times (b)", 4),
        ("+a +b", "+a -b, +a +b", "passed", "1 passed only at times (b)", 10),
        ("+a +b, +a -b", "-a -b, -a +b", "broken", "(failed: a)", 6),
        ("+a", "-a, +a, -a, +a", "caution", "a failed in 2 of 5 runs with it and in 0 without", 10),
        ("+a, -a, +a", "-a", "caution", "a failed in 5 of 5 runs with it and in 1 without", 10),
        ("127", "127", "caution", "ends with status 127, with the fix and without", 2),
        ("-a", "-a", "caution", "ends with status 1", 2),
        ("-a -b", "+a -b", "caution", "ends with status 1", 2),
        ("+a 1", "+a 1", "caution", "ends with status 1", 2),
        ("runner 5", "runner 5", "caution", "no test ran", 2),
        ("runner", "runner", "caution", "no test ran", 2),
        ("~a", "~a", "caution", "each was skipped", 2),
        ("-a 0", "-a 0", "caution", "no test passes", 2),
        ("+a -b hangs", "+a -b hangs", "caution", "does not end within", 2),
    ],
)
def test_what_passed_without_a_fix_must_pass_with_it(without, with_fix, field, text, runs):
    outcome, made = compared(without, with_fix)
    assert [name for name, said in vars(outcome).items() if said] == [field], outcome
    assert text in getattr(outcome, field)
    assert made == runs


def test_a_check_that_was_not_made_quotes_the_masked_output():
    secrets.remember_setting("API_KEY", "made-up-4f9a1c77")
    run = SuiteRun.of(seen("127", output="key made-up-4f9a1c77\n\nsh: 1: pytets: not found\n"), 900)
    assert '"key **** | sh: 1: pytets: not found"' in compare(lambda _: run, lambda _: run).caution


class Project:
    """A folder with a script and its tests, and a session whose runs come from a function of the cell."""

    def __init__(self, folder):
        self.folder, self.cells = folder, []
        script = write(folder / "tools/app.py", "x = 1\nassert x\n")
        files = {name: write(folder / name, "old\n") for name in ("tests/test_app.py", "expected.txt")}
        workload = Workload(script=script, files=tuple(files.items()))
        self.cell = Cell(Label("app.py"), Recipe("3.12"), workload)

    def suite(self, behave, tried=(), command="pytest"):
        def observe(cell, *_):
            self.cells.append(cell)
            return behave(cell)

        self.session = session = FakeRunner(lambda _: OK)
        session.progress = Progress()
        session.runs = SimpleNamespace(observe=observe, seals=SimpleNamespace(record=Sealing()))
        session.builder = SimpleNamespace(
            backend_of=lambda _: SimpleNamespace(is_isolated=False),
            build=lambda _: SimpleNamespace(image=None),
        )
        return Suite(session, self.cell, command, tried)

    def edit(self, name, after=b"new\n"):
        path = self.cell.workload.path_of(name)
        return SourceEdit(name, path.read_bytes() if path else b"", after)

    def fix(self, *changes):
        trial = FixTrial.of(baseline(cell=self.cell), [Candidate("a fix", changes)])
        trial.ruling = Ruling(Outcome.CURED)
        return trial


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)


def test_the_unchanged_side_runs_once_and_edits_lie_at_their_real_paths(project):
    suite = project.suite(lambda _: seen("+a"))
    assert not project.cells
    for change in (project.edit("app.py"), Pin("idna==3.7")):
        assert suite.vet(project.fix(change)).passed
    unchanged, edited, pinned = project.cells
    assert (unchanged.workload.folder, unchanged.workload.edits) == (project.folder, ())
    assert edited.workload.edits == (("tools/app.py", b"new\n"),)
    assert pinned.environment.install == ("idna==3.7",)


def test_unsealed_tests_and_a_new_file_get_a_copy_of_the_folder(project):
    suite = project.suite(lambda _: seen("+a"))
    suite.vet(project.fix(project.edit("new.py")))
    project.session.runs.seals.record.side_effects_allowed = True
    suite.vet(project.fix(project.edit("app.py")))
    for cell in project.cells:
        assert not cell.workload.folder
        assert set(dict(cell.workload.files)) == {"tools", "tests", "expected.txt"}


def test_an_image_keeps_its_own_python_files(project, tmp_path_factory):
    source = tmp_path_factory.mktemp("image")
    write(source / "tools/app.py", "as it was built\n")
    write(project.folder / "tools/data.json", "{}")
    cell = Cell(Label("api"), Image("shop"), Workload(command=("uvicorn",), files=((".", source),)))
    files = Layout("pytest", project.folder, False).cell(cell, 900).workload.files
    assert set(dict(files)) == {".", "tools/data.json", "tests", "expected.txt"}


@pytest.mark.parametrize(("name", "field"), [("tests/test_app.py", "broken"), ("expected.txt", "caution")])
def test_a_patch_cannot_pass_the_tests_by_editing_them(project, name, field):
    changes = [project.edit("app.py"), project.edit(name)]
    suite = project.suite(lambda cell: seen("-a" if len(cell.workload.edits) == 1 else "+a"), changes)
    assert name in getattr(suite.vet(project.fix(*changes)), field)


def test_a_program_that_is_its_own_test_keeps_its_assertions(project):
    kept, lost = project.edit("app.py", b"x = 2\nassert x\n"), project.edit("app.py", b"x = 0\n")
    suite = project.suite(lambda _: seen("0"), [kept], "python tools/app.py")
    assert suite.vet(project.fix(kept)).passed
    assert "what your tests assert" in suite.vet(project.fix(lost)).caution


@pytest.mark.parametrize(
    ("change", "event", "text"),
    [
        (Pin("idna==3.7"), {"kind": "suite-python", "other": "/usr/bin/python3"}, "/usr/bin/python3"),
        (
            SourceEdit("app.py", b"", b""),
            {"kind": "suite-copy", "name": "a.py", "path": "/b/a.py"},
            "/b/a.py",
        ),
        (CodeFirst("pass", "first request"), {"kind": "suite-python"}, "first request"),
    ],
)
def test_tests_that_ran_without_the_fix_do_not_vouch_for_it(project, change, event, text):
    assert text in project.suite(lambda _: seen("+a", event)).vet(project.fix(change)).caution


def test_tests_that_never_end_are_waited_for_once(project):
    suite = project.suite(lambda _: seen("hangs"))
    for version in "12":
        assert "900 s" in suite.vet(project.fix(Pin(f"idna=={version}"))).caution
    assert len(project.cells) == 2


def test_tests_that_the_lab_cannot_start_make_a_caution(project):
    def refuse(_):
        raise LabError("could not run sh: No such file or directory")

    assert "could not run sh" in project.suite(refuse).vet(project.fix(Pin("idna"))).caution


def test_no_fix_is_proven_whose_tests_were_interrupted():
    def interrupt(_):
        raise KeyboardInterrupt

    runner = FakeRunner(lambda cell: OK if cell.environment.install else FAILED)
    prover, faulty = vetting.FixProver(runner, replace(vetting.Checks(), tests=interrupt)), baseline()
    trials = [prover.screen(FixTrial.of(faulty, [pin(text)])) for text in ("a==1", "b==1")]
    with contextlib.suppress(KeyboardInterrupt):
        prover.confirm(trials)
    assert all("cut short" in trial.doubt and not trial.is_fix for trial in trials)


@pytest.mark.parametrize(
    ("words", "text"),
    [
        (["repro", "--python", "3.12", "--test", " "], "--test is empty"),
        (["repro", "--python", "3.12", "--test", "pytest -k 'a"], "`sh` can read"),
        (["repro", "--python", "3.12", "--test", "pytest", "--server", "all"], "it has no --test"),
        (["doctor", "--test", "pytest", "--pid", "1"], "--pid runs nothing itself"),
        (["doctor", "--test", "pytest", "--", "true"], "a command runs once"),
    ],
)
def test_a_useless_test_command_is_refused_at_once(tmp_path, words, text):
    assert text in tlslab(*words, status=2, cwd=tmp_path).err


@pytest.mark.parametrize("flag", [["--test", "{}"], ["--test={}"]])
@pytest.mark.parametrize(
    "command",
    [
        "API_TOKEN=made-up-4f9a pytest -q",
        "pytest -q --password made-up-4f9a",
        "pytest -q --db=pg://u:made-up-4f9a@db",
    ],
)
def test_the_repeating_command_hides_the_secrets_of_the_test_command(project, flag, command):
    FixOptions(test=command).check(project.cell, [])
    line = repeating_command(["repro", *(word.format(command) for word in flag)])
    assert "made-up" not in line
    assert "pytest -q" in line
    assert secrets.redact("it said made-up-4f9a") == "it said ****"
