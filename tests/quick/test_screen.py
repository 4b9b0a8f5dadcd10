"""The account in one screen, and what every form of it says of the cause."""

import math
import random
import shlex
import shutil

import pytest

from examples import steps
from replay import tlslab
from support import ROOT
from tlslab.reports import bisection, culprits
from tlslab.reports.explanation import account, lead
from tlslab.reports.markdown import markdown
from tlslab.reports.merge import shared
from tlslab.reports.screen import Screen
from tlslab.results.model import (
    Bisection,
    Cause,
    CellResult,
    Culprit,
    Finding,
    Fix,
    Frame,
    Ledger,
    LibraryChange,
    Results,
    Sealing,
    Search,
    Step,
)

OWN = Frame(file="app.py", line=7, code="session.get(url)", owner="script")
BLOCKING = Finding(kind="blocking", text="app.py:7 blocked the hub.", stack=[OWN])
CAUSE = Cause(text=f"{BLOCKING.text} Nothing patched select.", stack=[OWN])
PROOF = {"worked": True, "outcome": "proven", "runs": 8, "control_runs": 7, "control_failures": 7}
FIX = Fix(name="patch select", verdict="concurrent", change="monkey.patch_select()", **PROOF)
SEALING = Sealing(unsealed_runs=1, sealed_runs=30)
PATCH_NOTE = "\n".join(["Wrote fix.patch"] * 3)
OUTCOMES = ("same fault", "another fault", "no fix", "not tried", "not proven", "changes behaviour", "helped")


def cell_of(verdict="serial", **keys):
    ran = {"id": "app.py", "timeline": [], "ca_loads": 1, "attempts": 5, "exit_status": 0, "cause": None}
    return CellResult(**ran | {"server": Ledger(requests=5, peak_in_flight=1)} | keys, verdict=verdict)


def printed(cell, ideas=(), at_first_fix=None, wants_patch=False, sealing=SEALING):
    """Return what is printed at the verdict, at the first fix, at the search's end, and last."""
    screen = Screen(ideas, wants_patch)
    parts = [screen.verdict(cell), screen.first_fix(at_first_fix or cell), screen.rest(cell, sealing)]
    return [*parts, *[PATCH_NOTE] * wants_patch, screen.next_step(cell)]


def flat(*texts):
    return " ".join(" ".join(texts).split())


def rows(text):
    return sum(max(1, math.ceil(len(line) / 80)) for line in text.splitlines())


def forms(cell):
    report = markdown(shared([Results(format=1, cells=[cell])], "/srv/me"))
    return [flat(*printed(cell)), flat(account(cell, 80)), flat(report)]


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def size(self, most):
        return self.random.choice([0, 1, 2, most // 10, most])

    def text(self, start="it"):
        words = self.random.choices(
            ["a", "word", "x" * 30, "y" * 150, "two\nlines", "\x1b[2J"], k=self.size(60)
        )
        return " ".join([start, *words]) + "."

    def texts(self, start, most=40):
        return [self.text(f"{start}{number}") for number in range(self.size(most))]

    def fix(self, name, **keys):
        change = "\n".join(["@@ -1 +1 @@", *self.texts("+", 100)])
        said = {"detail": self.text(), "where": self.text(), "cautions": self.texts("Caution", 12)}
        safety = "unsafe" if said["cautions"] else "safe"
        return Fix(name=self.text(name), verdict="error", change=change, safety=safety, **said | keys)

    def findings(self):
        faults = [Finding(kind="blocking", text=text, stack=[OWN]) for text in self.texts("Fault")]
        gaps = [Finding(kind="untested", text=text, remark=True) for text in self.texts("Gap")]
        return (
            faults + gaps + [Finding(kind="queueing", text=text, remark=True) for text in self.texts("Mere")]
        )

    def cell(self):
        choice = self.random.choice
        proven = [self.fix(f"Proven{number}", **PROOF) for number in range(choice([0, 1, 3]))]
        failed = [self.fix(f"Idea{number}", outcome=choice(OUTCOMES)) for number in range(self.size(60))]
        ending = choice(["fix", "exhausted", "budget", "interrupted", "off", "side-effects"])
        return cell_of(
            choice(["error", "hang", "crash", "serial", "concurrent", "inconclusive", "unbuilt"]),
            id=self.text("app.py"),
            error=self.text("Error:"),
            error_stack=[OWN] * self.size(50),
            last_words=self.texts("Last"),
            cause=choice([None, Cause(text=self.text("Cause"))]),
            findings=self.findings(),
            warnings=self.texts("Warning"),
            skipped_packages=self.texts("package"),
            log="/log" * self.size(60),
            rate={"runs": 9, "failures": choice([3, 9])},
            fixes=[*proven, *failed],
            search=Search(ended=ending, reason=self.text("Reason"), problems=self.texts("Problem"), budget=9),
        )


@pytest.mark.parametrize("seed", range(4))
def test_any_result_fits_40_rows_and_keeps_each_kind_of_thing_to_act_on(seed):
    make = Generator(seed)
    for _ in range(20):
        cell, wants_patch = make.cell(), make.random.random() < 0.5
        proven, ideas = [fix for fix in cell.fixes if fix.worked], [fix.name for fix in cell.fixes[3:]]
        early = cell.model_copy(update={"fixes": proven[-1:], "search": None})
        sealing = Sealing(unsealed_runs=1, obstacle=make.random.choice([None, make.text()]))
        text = "\n\n".join(filter(None, printed(cell, ideas, early, wants_patch, sealing)))
        assert rows(text) <= 40 and "\x1b" not in text, text
        assert all(len(line) <= 80 or line.startswith(("    ", "log: ")) for line in text.splitlines()), text
        due = {
            "Cause": cell.cause,
            "Proven0": proven,
            "Caution0": proven and proven[0].cautions,
            "Warning0": cell.warnings,
            "Gap0": any(found.kind == "untested" for found in cell.findings),
            "Fault0": any(not found.remark for found in cell.findings),
            "Problem0": cell.search.problems,
            "--try": ideas,
            "ran unsealed once": True,
            "--verbose": True,
        }
        assert [word for word, is_due in due.items() if is_due and word not in text] == [], text
        assert text.rpartition("\n\n")[2].startswith("Next: ") and text.count("Next: ") == 1


def test_the_verdict_and_the_first_fix_come_at_once_and_nothing_comes_twice():
    verdict, first, rest, last = printed(cell_of(cause=CAUSE, findings=[BLOCKING], fixes=[FIX]))
    assert "app.py is serial" in verdict
    assert flat(first).startswith(f"{CAUSE.text} Fix: patch select.")
    assert FIX.change in rest and BLOCKING.text not in rest and "Fix:" not in rest
    assert "--write-fix" in last


def test_every_form_opens_with_the_verdict_and_the_cause_and_says_the_finding_once():
    for text in forms(cell_of("concurrent", cause=CAUSE, findings=[BLOCKING], fixes=[FIX])):
        assert f"one at a time. {CAUSE.text}" in text and text.count(BLOCKING.text) == 1
        assert text.count("Next: ") == 1


def test_an_error_that_the_cause_quotes_is_said_once():
    error, cause = "pkg.errors.Closed: the pool was closed", "pkg raised Closed: the pool was closed."
    cell = cell_of("error", error=error, error_stack=[OWN], cause=Cause(text=cause))
    for text in (flat(*printed(cell)), flat(lead(cell))):
        assert "fails at app.py:7 with pkg.errors.Closed." in text and text.count("the pool was closed") == 1


def test_the_error_is_said_if_the_cause_that_quoted_it_gives_way():
    cell = cell_of("error", error="KeyError: 'a'", error_stack=[OWN], cause=Cause(text="KeyError: 'a' came."))
    screen = Screen()
    assert "'a'" not in screen.verdict(cell)
    assert "KeyError: 'a'" in screen.rest(cell.model_copy(update={"cause": CAUSE}), None)


def test_only_a_new_result_with_a_fault_says_that_the_lab_does_not_know():
    new = cell_of("hang", findings=[BLOCKING])
    old = CellResult.model_validate(new.model_dump(exclude={"cause"}))
    assert all("The lab does not know why" in text for text in forms(new))
    assert not any("does not know" in text for text in forms(old) + forms(cell_of("concurrent")))
    assert BLOCKING.text in flat(lead(old))


@pytest.mark.parametrize("before", [CAUSE, None])
def test_a_librarys_change_is_added_to_a_cause_that_is_out_already(before):
    change = LibraryChange(package="lib", faulty="2", fixed="1", text="lib 2 dropped a retry.")
    early = cell_of(cause=before, fixes=[FIX])
    grown = Cause(text=f"{before.text if before else ''} {change.text}".strip(), library_change=change)
    cell = early.model_copy(update={"cause": grown})
    whole = flat(lead(early), account(cell, 80, led_with=early))
    for text in (flat(*printed(cell, at_first_fix=early)), whole):
        assert text.count(change.text) == 1 and text.count(CAUSE.text) == bool(before)
        assert "does not know" not in text


def test_a_safe_fix_that_follows_an_unsafe_one_is_shown():
    unsafe = Fix(name="go back", verdict="ok", safety="unsafe", cautions=["It is years old."], **PROOF)
    _, first, rest, last = printed(cell_of(fixes=[FIX, unsafe]), at_first_fix=cell_of(fixes=[unsafe]))
    assert "Unsafe fix: go back" in first and "It is years old." in first
    assert "Fix: patch select" in rest and "cautions" not in last


def test_each_idea_has_its_fate_and_other_changes_are_counted():
    tried = [Fix(name=f"lib=={n}", verdict="serial", outcome="same fault") for n in range(60)]
    tried.append(Fix(name="my.diff", verdict="error", outcome="another fault", detail="KeyError: 'b'"))
    text = flat(*printed(cell_of(fixes=tried), ["lib==3", "my.diff", "other==1"]))
    assert "--try lib==3: same fault. --try my.diff: another fault. KeyError: 'b'." in text
    assert "--try other==1: no outcome" in text and "61 other changes" in text and "lib==4" not in text
    assert "--try, same fault (60)" in flat(*printed(cell_of(fixes=tried), [fix.name for fix in tried]))


def test_the_reason_why_nothing_was_tried_is_given():
    search = Search(ended="exhausted", reason="the exception is your own")
    for text in forms(cell_of("error", error="ValueError", error_stack=[OWN], search=search)):
        assert "The exception is your own." in text and "Next: start from app.py:7" in text


def test_errors_that_differ_by_an_address_are_listed_once_with_what_suggested_the_changes():
    keys = {"verdict": "error", "outcome": "another fault", "observation": "lib is on the stack"}
    tried = [
        Fix(name=f"lib=={n}", detail=f"InUse: <G at {n * 4099:#x}> /t{n}/a.py", **keys) for n in range(63)
    ]
    text = account(cell_of(fixes=tried), 80)
    assert text.count("InUse") == text.count("Suggested by: lib is on the stack.") == 1


@pytest.mark.parametrize(("opened", "said"), [(600, "fell from 600 to 10"), (316, "connections fell to 10")])
def test_an_account_has_one_count_of_connections(opened, said):
    found = Finding(kind="connections", text=f"Of {opened} opened, 290 replaced one.")
    fix = FIX.model_copy(update={"detail": "connections fell from 600 to 10"})
    assert all(said in text for text in forms(cell_of("concurrent", findings=[found], fixes=[fix])))


def test_blame_and_bisect_stay_short_unless_asked():
    ends = [cell_of(fixes=[FIX], warnings=["Beware. " * 90] * 9), cell_of("concurrent", role="control")]
    named = [Culprit(name=f"lib{n}", good="1", bad="2") for n in range(90)]
    releases = [
        Step(version=f"1.{n}", side="good" if n < 70 else "bad", outcome="ok " * 60) for n in range(99)
    ]
    found = Bisection(name="lib", criterion="verdict", steps=releases)
    results = Results(format=1, cells=ends, culprits=named, bisection=found, command="tlslab again")
    for summary, last in ((culprits.summary, "lib89"), (bisection.summary, "1.40")):
        brief = summary(results, is_brief=True)
        assert rows(brief) <= 32 and "tlslab again" in brief and "--verbose" in brief
        assert last in summary(results) and last not in brief
    assert "1.69" in brief and "1.70" in brief and "95 more releases" in brief


def test_repro_prints_one_screen_unless_it_is_verbose(tmp_path):
    (command, _), _ = steps(ROOT / "docs/diagnosing.md", "shell-session")

    def repro(name, *flags):
        folder = shutil.copytree(ROOT / "docs/example/service", tmp_path / name / "example")
        return tlslab("repro", *flags, *shlex.split(command)[2:], cwd=folder)

    brief, whole = repro("brief"), repro("whole", "--verbose")
    assert rows(brief.out) <= 40 and "Fixes that were proven" not in brief.out
    assert brief.out.index("Wrote fix.patch") < brief.out.index("Next: ")
    assert "Fixes that were proven" in whole.out and "--verbose" not in whole.results["command"]
