"""The Markdown report, as a renderer reads it."""

import pytest
from markdown_it import MarkdownIt

from tlslab.reports.markdown import markdown
from tlslab.reports.merge import shared
from tlslab.results.model import CellResult, Finding, Fix, Frame, Results

GITHUBS_LIMIT = 65_536
COMMAND = "tlslab repro app.py --python 3.11"
PATCH = '--- a/app.py\n+++ b/app.py\n@@ -1,2 +1,2 @@\n @route("/home/feed")\n-get()\n+await get()'


def cell_of(source, line=1, name="app.py", **keys):
    stack = [Frame(file="app.py", line=line, code="the_faulty_call()", owner="script")]
    fix = Fix(
        name="await it",
        verdict="ok",
        worked=True,
        outcome="proven",
        runs=8,
        control_runs=7,
        control_failures=7,
        change=PATCH,
    )
    facts = {"error": "KeyError: 'it'", "error_stack": stack, "fixes": [fix], "sources": {"app.py": source}}
    return CellResult(id=name, verdict="error", python="3.11.2", **facts | keys)


def report(*cells):
    return markdown(shared([Results(format=1, command=COMMAND, cells=list(cells))], "/home/ada"))


def blocks(text):
    return [token.content.removesuffix("\n") for token in MarkdownIt().parse(text) if token.type == "fence"]


def test_the_script_and_the_patch_are_exact_but_for_the_reporters_home():
    source = '@route("/home/feed")\ndef feed():\n\t"""```\n</details>"""\nopen("/home/ada/x")'
    assert {source.replace("/home/ada", "~"), PATCH, COMMAND} <= set(blocks(report(cell_of(source))))


LONG = "\n".join(f"line_{number} = '漢字'" for number in range(1, 9000))
MANY = [Finding(kind="blocking", text="word " * 900, stack=[Frame(file="a.py", line=1)] * 90)] * 200


@pytest.mark.parametrize(
    "cells",
    [
        [cell_of(LONG, 5000)],
        [cell_of(LONG, 5000, findings=MANY, output=LONG, error=f"KeyError: 'it'\n{LONG}")],
        [cell_of(LONG, 5000, packages={f"package-{number}": "1.0" for number in range(9000)})],
        [cell_of(LONG, 5000, name=f"cell-{number}") for number in range(12)],
    ],
)
def test_a_large_run_fits_an_issue_and_keeps_what_matters(cells):
    text = report(*cells)
    assert len(text.encode()) <= GITHUBS_LIMIT and "shortened" in text
    assert {PATCH, COMMAND} <= set(blocks(text))
    assert all(part in text for part in ("KeyError", "the_faulty_call()", "line_5000 =", "8 of 8", "3.11.2"))


def test_however_many_cells_there_are_it_fits_and_says_how_to_repeat_them():
    text = report(*(cell_of(f"print({number})", name=f"cell-{number}") for number in range(300)))
    assert len(text.encode()) <= GITHUBS_LIMIT and blocks(text)[-2] == COMMAND
