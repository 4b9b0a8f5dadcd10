"""Edits of the user's source, against the examples in tests/fixtures/edits.

An example's `diff` is a script with its edit: lines that start with - are only before, with + only after.
tests/integration/test_edited_programs.py runs edited code.
"""

import ast
import random
import sys
import sysconfig
from collections.abc import Mapping
from pathlib import Path

import pytest

from edit_examples import FOLDER, Example, context_of, examples_in
from judgements import judgement
from tlslab.fixes import rules
from tlslab.fixes.candidate import Candidate, FaultContext
from tlslab.fixes.edits.remedy import remedy_edit
from tlslab.fixes.source.source_file import SourceFile
from tlslab.results.model import Frame
from tlslab.spec.change import SourceEdit

EXAMPLES = examples_in(FOLDER)
EDITED = [name for name, example in EXAMPLES.items() if "refused" not in example]
NEW_RULE = """
from tlslab.fixes.edits.offers import offer
from tlslab.fixes.priority import Priority, Tier


def propose(run):
    def write(drafts):
        drafts[run.entry].insert_before(run.entry.body[0], "greet()")

    return offer("greet first", Priority(Tier.LIKELY), write)
"""


def side(example: Example, left_out: str) -> dict[str, str]:
    diffs = {"app.py": example["diff"], **example.get("files", {})}
    return {
        name: "".join(line[1:] + "\n" for line in diff.splitlines() if not line.startswith(left_out))
        for name, diff in diffs.items()
    }


def chosen(example: Example, context: FaultContext) -> Candidate:
    """The first candidate, unless the example names a later one."""
    return next(one for one in rules.propose(context) if example.get("pick", "") in one.name)


def edited(example: Example, context: FaultContext) -> dict[str, bytes]:
    changes = [change for change in chosen(example, context).changes if isinstance(change, SourceEdit)]
    assert all(change.before == context.sources[change.file] for change in changes)
    return {**context.sources, **{change.file: change.after for change in changes}}


@pytest.mark.parametrize("name", EDITED)
def test_the_edit_is_exactly_the_examples(name: str) -> None:
    example = EXAMPLES[name]
    after = edited(example, context_of(example, side(example, "+")))
    assert {file: data.decode() for file, data in after.items()} == side(example, "-") != side(example, "+")


@pytest.mark.parametrize("name", [name for name in EXAMPLES if name not in EDITED])
def test_an_unsafe_edit_is_refused_with_its_reason(name: str) -> None:
    example = EXAMPLES[name]
    candidates = list(rules.propose(context_of(example, side(example, "+"))))
    assert example["refused"] in candidates[0].refused
    assert not any(candidate.changes for candidate in candidates)


def styled(texts: Mapping[str, str], seed: str, shows_its_step: bool) -> tuple[dict[str, str], str]:
    """The files as another editor would have saved them, and their encoding."""
    chance = random.Random(seed)
    encoding = chance.choice(["utf-8", "utf-8-sig", "latin-1", "cp1252"])
    header = f"# coding: {encoding.removesuffix('-sig')}\n# Zoë's script\n\n"
    newline, step, ending = (chance.choice(two) for two in (["\n", "\r\n"], ["    ", "\t"], ["\n", ""]))
    step = step if shows_its_step else "    "
    return {
        file: (header + text.replace("    ", step).removesuffix("\n") + ending).replace("\n", newline)
        for file, text in texts.items()
    }, encoding


@pytest.mark.parametrize("name", EDITED)
def test_an_edit_keeps_the_files_encoding_line_ends_and_indentation(name: str) -> None:
    example = EXAMPLES[name]
    is_indented = "\n    " in "".join(side(example, "+").values())
    for seed in (f"{name} {number}" for number in range(4)):
        (before, encoding), (after, _) = (styled(side(example, out), seed, is_indented) for out in "+-")
        expected = {file: text.encode(encoding) for file, text in after.items()}
        assert edited(example, context_of(example, before, encoding)) == expected


@pytest.mark.parametrize("name", EXAMPLES)
def test_no_candidate_loses_a_lock_or_turns_a_check_off(name: str) -> None:
    example = EXAMPLES[name]
    for candidate in rules.propose(context_of(example, side(example, "+"))):
        for change in candidate.changes:
            assert isinstance(change, SourceEdit)
            before, after = change.before.decode(), change.after.decode()
            guarded = [
                line.strip() for line in before.splitlines() if "Lock(" in line or "Semaphore(" in line
            ]
            assert all(line in after for line in guarded)
            assert all(
                after.count(word) <= before.count(word) for word in ("False", "CERT_NONE", "unverified")
            )


@pytest.mark.parametrize("module", ["sched", "asyncio/staggered", "asyncio/locks"])
def test_any_finding_on_any_line_gives_edits_that_compile_and_keep_the_other_functions(module: str) -> None:
    data = Path(sysconfig.get_path("stdlib"), f"{module}.py").read_bytes()
    source, chance, count = SourceFile("app.py", data), random.Random(module), 0
    functions = [node for node in source.find(ast.stmt) if hasattr(node, "args")]
    calls = [call for call in source.find(ast.Call) if source.function(call)]
    for call in chance.sample(calls, 12):
        function = source.function(call)
        assert function
        frame = Frame(file="app.py", line=call.lineno, function=function.name, owner="script")
        scheduler = chance.choice(
            ["gevent", "eventlet"] + ["asyncio"] * isinstance(function, ast.AsyncFunctionDef)
        )
        findings = [
            {
                "kind": kind,
                "text": "",
                "stack": [frame],
                "scheduler": scheduler,
                "held": 1,
                "waiting_count": 5,
            }
            for kind in ("blocking", "queueing", "connections", "ca-loads", "shared-connection")
        ]
        result = judgement(verdict="serial", findings=findings)
        for candidate in rules.propose(FaultContext(None, result, {"app.py": data}, "app.py")):  # type: ignore[arg-type]
            for change in candidate.changes:
                assert isinstance(change, SourceEdit)
                compile(change.after, "app.py", "exec")
                others = [node for node in functions if not source.within(call, node)]
                assert all(source.of(node) in change.after.decode() for node in others)
                count += 1
    assert count


@pytest.mark.parametrize(
    ("when", "expected"),
    [
        ("start", '"""Doc."""\n\nimport a\n\na.go()\n\nimport requests\nimport json\n\nrun()\n'),
        ("import requests", '"""Doc."""\nimport requests\n\nimport a\n\na.go()\n\nimport json\n\nrun()\n'),
        ("first request", '"""Doc."""\nimport requests\nimport json\n\nimport a\n\na.go()\n\nrun()\n'),
    ],
)
def test_a_remedy_is_written_where_the_lab_would_have_run_it(when: str, expected: str) -> None:
    context = context_of({}, {"app.py": '"""Doc."""\nimport requests\nimport json\n\nrun()\n'})
    edit = remedy_edit(context, "import a; a.go()", when, "go")
    assert edit and edit.after.decode() == expected


@pytest.mark.parametrize("error", ["RuntimeError: Event loop is closed", "RemoteDisconnected"])
@pytest.mark.parametrize(("release", "has_limits"), [("0.13.3", False), ("0.15.0", True), (None, True)])
def test_keep_alive_is_turned_off_only_in_an_httpx_that_has_limits(
    error: str, release: str | None, has_limits: bool
) -> None:
    program = "import httpx\nclient = httpx.AsyncClient()\nasync def fetch():\n    await client.get(URL)\n"
    result = {"verdict": "error", "error": error, "packages": {"httpx": release} if release else {}}
    context = context_of({"result": result, "error": {"at": ["client.get"]}}, {"app.py": program})
    changes = (change for candidate in rules.propose(context) for change in candidate.changes)
    assert any(isinstance(one, SourceEdit) and b"httpx.Limits(" in one.after for one in changes) == has_limits


def test_a_file_that_is_not_python_gets_no_edit() -> None:
    context = context_of({"result": {"modules": ["gevent"]}}, {"app.py": "import gevent\ndef (:\n"})
    assert not list(rules.propose(context))
    assert remedy_edit(context, "import a", "start", "") is None


def test_a_new_rule_is_one_module(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    (tmp_path / "greeting.py").write_text(NEW_RULE)
    monkeypatch.setattr(rules, "__path__", [*rules.__path__, str(tmp_path)])
    try:
        (candidate,) = rules.propose(context_of({}, {"app.py": "run()\n"}))
    finally:
        sys.modules.pop("tlslab.fixes.rules.greeting", None)
    assert [change.after for change in candidate.changes] == [b"greet()\nrun()\n"]
