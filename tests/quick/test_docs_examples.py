"""The docs' examples, against replayed runs. tests/e2e/test_lessons.py has those that run for real."""

import shlex
import shutil
import subprocess

import pytest

from examples import check_shown, console_examples, replayed, steps
from replay import tlslab
from support import ROOT


@pytest.mark.parametrize(("command", "shown"), console_examples(real=False))
def test_a_replayed_example(command, shown):
    check_shown(shown, replayed(command, "docker" if "server.tlslab.test" in shown else "local").out)


def test_the_services_walk_through_goes_from_requirements_to_an_applied_patch(tmp_path):
    folder = shutil.copytree(ROOT / "docs/example/service", tmp_path / "example")
    (repro, shown), (apply, _) = steps(ROOT / "docs/diagnosing.md", "shell-session")
    check_shown(shown, tlslab(*shlex.split(repro)[1:], cwd=folder, env={"COLUMNS": 80}).out)
    subprocess.run(shlex.split(apply), cwd=folder, check=True)


def test_every_stage_has_a_lesson_with_an_example():
    for folder in (path.parent for path in ROOT.glob("stages/*/stage.toml")):
        assert f"$ make stage-{folder.name.partition('-')[0]}" in (folder / "README.md").read_text()
