"""A swallowed exception on the Pythons that the probe follows in other ways than the host's."""

import pytest

from failing_scripts import SCRIPTS, install_packages
from support import NO_SEARCH, tlslab, write

_LONG = [pytest.param(python, marks=pytest.mark.long) for python in ("2.6", "3.7", "3.14")]


@pytest.mark.parametrize("python", ["2.7", "3.12", *_LONG])
def test_the_cause_has_the_error_that_a_library_swallowed(python, tmp_path):
    install_packages(tmp_path / "site-packages")
    write(tmp_path / "app.py", "import sys\nsys.path.append('./site-packages')\n" + SCRIPTS["swallowed"].code)
    words = ["app.py", "--with", "site-packages", "--python", python, "--backend", "local", *NO_SEARCH]
    text = tlslab("repro", *words, cwd=tmp_path, status=None).first["cause"]["text"]
    assert "keyword argument 'retry'" in text and "swallowed the TypeError" in text
