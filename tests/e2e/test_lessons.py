"""Runs every `console` example of the README, the docs and the lessons, and compares its output.

Times, ratios and shares may differ, and `...` stands for anything. Lines must come in order.
"""

import os
import re
import shutil
import subprocess

import pytest

from support import ROOT, environment

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("stages/*/README.md"))]
EXAMPLES = [
    pytest.param(*example.partition("\n")[::2], id=f"{page.relative_to(ROOT)}:{example.splitlines()[0][:40]}")
    for page in PAGES
    for block in re.findall(r"^```console\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
    for example in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]
]


def steady(text):
    text = re.sub(r"\|[ #]*", " ", text)  # a waterfall's marks move with the times
    text = re.sub(r"\d+\s+of\s+\d+", "#", text)  # a proof may need a run more
    return " ".join(re.sub(r"\d+(\.\d+)?(\s+s\b|x\b|%)|\([\d.]+ to [\d.]+\)|#+", "#", text).split())


def check_shown(shown, out):
    rest = steady(out)
    for part in filter(None, map(steady, shown.split("..."))):
        assert part in rest, out
        rest = rest.partition(part)[2]


@pytest.mark.parametrize(("command", "shown"), EXAMPLES)
def test_example(command, shown, example, program, request):
    if in_docker := "server.tlslab.test" in shown:
        request.getfixturevalue("engine")
    if "stage-12" in command:
        program("crystal")
    check_shown(shown, example(command, in_docker).out)


@pytest.mark.parametrize(
    ("page", "files"), [("README.md", "example"), ("docs/diagnosing.md", "example/service")]
)
def test_a_walk_through_goes_from_requirements_to_an_applied_patch(tmp_path, page, files):
    text = (ROOT / page).read_text().replace("\\\n", "")
    (block,) = re.findall(r"^```shell-session\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
    folder = shutil.copytree(ROOT / "docs" / files, tmp_path / "example")
    path = os.pathsep.join([str(ROOT / ".venv" / "bin"), os.environ["PATH"]])
    env = environment(COLUMNS=80, PATH=path, DOCKER_HOST=f"unix://{tmp_path}/no-engine")
    for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
        command, _, shown = step.partition("\n")
        done = subprocess.run(command, shell=True, cwd=folder, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        check_shown(shown, done.stdout)


def test_every_stage_has_a_lesson_with_an_example():
    for folder in (path.parent for path in ROOT.glob("stages/*/stage.toml")):
        assert f"$ make stage-{folder.name.partition('-')[0]}" in (folder / "README.md").read_text()
