"""Cautions that compare the source before and after a change, against tests/fixtures/changes.

Each file there is named for a module of cautions. An example's `diff` and `files` are as in test_edits.py,
`nearby` has files that the run did not use, and `caution` is a part of the caution, if there must be one.
"""

import importlib
import random
import sysconfig
from dataclasses import replace
from pathlib import Path

import pytest
from test_edits import side

from edit_examples import FOLDER, context_of, examples_in
from tlslab.fixes.cure import Cure
from tlslab.fixes.project_files import Contents, ProjectFiles
from tlslab.spec.cell import Cell, Workload

EXAMPLES = examples_in(FOLDER.parent / "changes")
MODULES = sorted({name.partition(":")[0] for name in EXAMPLES})
OWN_EDITS = {
    name: example
    for name, example in examples_in(FOLDER).items()
    if name.startswith(("shared:", "callers:", "tls:", "reuse:")) and "refused" not in example
}


def cautions(example, before, after, modules=MODULES, is_whole=True):
    nearby = {name: text.encode() for name, text in example.get("nearby", {}).items()}
    fault = replace(context_of(example, before), nearby=ProjectFiles(lambda: Contents(nearby, {}, is_whole)))
    edits = tuple((name, text.encode()) for name, text in after.items())
    cure = Cure(fault, (), Cell(label=None, environment=None, workload=Workload(edits=edits)), fault.result)
    finders = (importlib.import_module(f"tlslab.fixes.cautions.{name}").find for name in modules)
    return list(dict.fromkeys(text for find in finders for text in find(cure)))


@pytest.mark.parametrize("name", [name for name, example in EXAMPLES.items() if "caution" in example])
def test_a_harmful_change_gets_its_caution(name):
    example = EXAMPLES[name]
    found = cautions(example, side(example, "+"), side(example, "-"), [name.partition(":")[0]])
    assert any(example["caution"] in text for text in found), found


@pytest.mark.parametrize(
    "name", [*(name for name in EXAMPLES if "caution" not in EXAMPLES[name]), *OWN_EDITS]
)
def test_a_harmless_change_gets_none(name):
    example = (EXAMPLES | OWN_EDITS)[name]
    assert cautions(example, side(example, "+"), side(example, "-")) == []


@pytest.mark.parametrize("name", EXAMPLES)
def test_what_was_there_before_gets_none_when_its_lines_move(name):
    files = side(EXAMPLES[name], "-")
    assert cautions({}, files, {file: f"import sys\n\n{text}" for file, text in files.items()}) == []


def test_a_changed_signature_is_not_cleared_by_a_part_of_the_project():
    before, after = {"app.py": "def load(a):\n    pass\n"}, {"app.py": "def load(a, b):\n    pass\n"}
    assert cautions({}, before, after) == []
    assert "not all files" in cautions({}, before, after, is_whole=False)[0]


@pytest.mark.parametrize("text", ["", "def (:\n", "print 'a'\ntry: f()\nexcept E, e: pass\n", "\0"])
def test_odd_source_raises_nothing(text):
    usual = "import requests\ndef load():\n    requests.post(URL)\n"
    for before, after in ((usual, text), (text, usual)):
        cautions({}, {"app.py": before}, {"app.py": after, "new.py": text})


def test_no_lost_line_of_real_code_raises_anything():
    text = Path(sysconfig.get_path("stdlib"), "sched.py").read_text()
    chance, lines = random.Random(1), text.splitlines(keepends=True)
    for number in chance.sample(range(len(lines)), 15):
        cut = "".join(lines[:number] + lines[number + 1 :])
        for before, after in ((text, cut), (cut, text)):
            cautions({}, {"app.py": before}, {"app.py": after})
