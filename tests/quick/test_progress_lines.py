"""What a pipe is told while a command works."""

import time
from types import SimpleNamespace

import pytest

from tlslab.base.progress import LONGEST_SILENCE, Progress
from tlslab.engine.fixing import search_status
from tlslab.environments.environment import Environment
from tlslab.search.budget import Budget


@pytest.fixture
def progress():
    yield (progress := Progress())
    progress.close()


def test_a_silence_is_broken_with_what_is_going_on(progress, capsys):
    began, budget = time.monotonic(), Budget(75, lambda: 0)
    with (
        progress.task("running", "app.py"),
        progress.task("searching", "for a fix", status=lambda: search_status(12, budget)),
        progress.task("installing", "idna==3.7"),
    ):
        progress.break_silence(began)
        assert not capsys.readouterr().err
        progress.break_silence(time.monotonic() + LONGEST_SILENCE + 1)
    progress.break_silence(time.monotonic() + LONGEST_SILENCE + 1)
    line = "still searching for a fix (12 changes tried, 75 s of the budget left); now installing idna==3.7\n"
    assert capsys.readouterr().err == line


def test_without_details_only_a_long_step_gets_a_line(progress, capsys):
    progress.has_details = False
    with progress.step("installing", "idna"), progress.step("compiling", "lxml", is_long=True):
        progress.detail("app.py: ok")
    assert capsys.readouterr().err == "compiling lxml\n"


@pytest.mark.parametrize(("needs", "found"), [(b"libc.so.6", "1.1.1a"), (b"libssl.so.1.1", None)])
def test_an_openssl_that_is_built_into_the_ssl_module_is_found(tmp_path, needs, found):
    module = tmp_path / "lib/python2.7/lib-dynload/_ssl.so"
    module.parent.mkdir(parents=True)
    module.write_bytes(needs + b"\0OpenSSL 1.1.1a  20 Nov 2018\0")
    assert Environment(SimpleNamespace(minor="2.7"), tmp_path).linked_in_openssl == found
