"""The cause of each failing script, from the real probe in the host's Python."""

import sys

import pytest

from failing_scripts import SCRIPTS, cause_in, check


@pytest.mark.parametrize("name", SCRIPTS)
def test_the_cause_says_what_happened(name, tmp_path):
    check(SCRIPTS[name], cause_in(sys.executable, SCRIPTS[name].code, tmp_path))
