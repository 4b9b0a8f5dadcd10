"""The examples that run as a reader types them. tests/quick/test_docs_examples.py replays the others."""

import os
import shutil
import subprocess

import pytest

from examples import check_shown, console_examples, steps
from support import ROOT, environment, tlslab


@pytest.mark.parametrize(("command", "shown"), console_examples(real=True))
def test_example(command, shown, example):
    check_shown(shown, example(command).out)


@pytest.mark.long
@pytest.mark.parametrize("number", [5, 6, 7, 8, 9, 10, 11, 13, 14, 16, 18])
def test_a_stage_that_is_otherwise_only_replayed_meets_its_expectations(number):
    cells = tlslab("run", number, "--samples", "1", "--timeout", "600", "--backend", "local").cells
    assert all(cell["verdict"] == (cell["expected"] or "ok") for cell in cells)


@pytest.mark.long
def test_a_walk_through_goes_from_requirements_to_an_applied_patch(tmp_path):
    folder = shutil.copytree(ROOT / "docs/example", tmp_path / "example")
    path = os.pathsep.join([str(ROOT / ".venv" / "bin"), os.environ["PATH"]])
    env = environment(COLUMNS=80, PATH=path, DOCKER_HOST=f"unix://{tmp_path}/no-engine")
    walk = steps(ROOT / "README.md", "shell-session")
    assert walk
    for command, shown in walk:
        done = subprocess.run(command, shell=True, cwd=folder, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        check_shown(shown, done.stdout)
