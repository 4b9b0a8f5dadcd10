"""What the probe reports from inside the user's tests, and which modules it has them import."""

import json
import py_compile
import subprocess
import sys

import pytest

from support import ROOT, environment, write
from tlslab.analysis.suite_run import SuiteRun
from tlslab.execution.events import parse_events
from tlslab.execution.observation import Ending, Observation

TESTS = """
    import unittest

    class Cases(unittest.TestCase):
        def test_passes(self):
            pass

        def test_fails(self):
            self.fail()

        def test_skipped(self):
            self.skipTest("no")

        def test_fails_at_the_end(self):
            self.addCleanup(int, "x")
"""


def run(folder, *words, **variables):
    events = folder / "events"
    variables |= {"TLSLAB_SUITE": sys.executable, "TLSLAB_EVENTS": events, "PYTHONPATH": ROOT / "probe"}
    env = environment(PYTHONDONTWRITEBYTECODE=1, PYTEST_DISABLE_PLUGIN_AUTOLOAD=1, **variables)
    done = subprocess.run([sys.executable, *words], cwd=folder, env=env, capture_output=True, text=True)
    found = parse_events(events.read_text().splitlines())
    seen = Observation(Ending(status=done.returncode), events=found, output=done.stdout + done.stderr)
    return SuiteRun.of(seen, 900)


@pytest.mark.parametrize("runner", ["unittest", "pytest -W error", "pytest -p xdist.plugin -n 1"])
def test_each_test_is_reported(tmp_path, runner):
    write(tmp_path / "test_it.py", TESTS)
    found = run(tmp_path, "-m", *runner.split())
    groups = found.passed, found.failed, found.skipped
    names = [sorted(name.rpartition("test_")[2] for name in group) for group in groups]
    assert names == [["passes"], ["fails", "fails_at_the_end"], ["skipped"]], found.last_words
    assert not found.other_python


@pytest.mark.parametrize(
    ("installed", "prints", "is_reported"),
    [
        ("a = 1\nb = 2\nX = 'old'\n", "new", False),
        ("a = 1\nb = 2\nX = 'older'\n", "older", True),
        ("X = 'else'", "else", False),
    ],
)
def test_an_installed_copy_of_an_edited_module_gets_the_edit(tmp_path, installed, prints, is_reported):
    copy = write(tmp_path / "shop/api.py", installed)
    py_compile.compile(copy, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
    edits = [("src/shop/api.py", b"a = 1\nb = 2\nX = 'old'\n", b"X = 'new'\n")]
    code = f"from tlslab_probe.suite import edited_modules; edited_modules.install({edits})"
    steps = json.dumps([["start", str(write(tmp_path / "step", code))]])
    found = run(tmp_path, "-c", "import shop.api; print(shop.api.X)", TLSLAB_SETUP=steps)
    assert (found.last_words, bool(found.other_copies)) == (prints, is_reported)
