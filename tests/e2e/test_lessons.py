"""Runs every `console` example of the README, the docs and the lessons, and compares its output.

Times, ratios and shares may differ, and `...` stands for anything. Lines must come in order.
"""

import re

import pytest

from support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("stages/*/README.md"))]
EXAMPLES = [
    pytest.param(*example.partition("\n")[::2], id=f"{page.relative_to(ROOT)}:{example.splitlines()[0][:40]}")
    for page in PAGES
    for block in re.findall(r"^```console\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    for example in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]
]


def steady(text):
    text = re.sub(r"\|[ #]*", " ", text)  # a waterfall's marks move with the times
    return " ".join(re.sub(r"\d+(\.\d+)?(\s+s\b|x\b|%)|\([\d.]+ to [\d.]+\)|#+", "#", text).split())


@pytest.mark.parametrize(("command", "shown"), EXAMPLES)
def test_example(command, shown, example, program, request):
    if in_docker := "server.tlslab.test" in shown:
        request.getfixturevalue("engine")
    if "stage-12" in command:
        program("crystal")
    out = example(command, in_docker).out
    rest = steady(out)
    for part in filter(None, map(steady, shown.split("..."))):
        assert part in rest, out
        rest = rest.partition(part)[2]


def test_every_stage_has_a_lesson_with_an_example():
    for folder in (path.parent for path in ROOT.glob("stages/*/stage.toml")):
        assert f"$ make stage-{folder.name.partition('-')[0]}" in (folder / "README.md").read_text()
