"""The command line: bad usage, help, and the guess that starts a server early."""

import re

import pytest

from replay import tlslab
from support import ROOT
from tlslab.cli import main


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run 99", "unknown stage '99'. Give a folder, or the number or name of one of: 0-host, 1-plain"),
        ("run 2 --python 3.5", "unknown Python '3.5' for 2-pyopenssl. The choices are: 2.7, 3.7, 3.13, all"),
        ("run 7 --variant x", "unknown variant 'x'. The choices are: stdlib, pyopenssl"),
        ("run --count ten", "'ten'"),
        ("run --count 0", "'0' is not a whole number from 1 to 10000"),
        ("run --delay nan", "'nan' is not a number"),
        ("run --delay -1", "'-1' is not a number from 0 to 86400"),
        ("run --proto ftp", "'ftp' is not one of 'https', 'http'"),
        ("run --shard 3/2", "'3/2' should be K/N"),
        ("run --json /absent/results.json", "there is no folder /absent"),
        ("repro absent.py --python 3.7", "cannot read absent.py"),
        ("repro --python three", "'three' should be a version"),
        ("repro --python 3.7 --expect fast", "'fast' is not a verdict. The choices are: concurrent"),
        ("repro --python 3.7 --as-of yesterday", "'yesterday'"),
        ("doctor --interpreter /absent/python", "no such program"),
        ("doctor -- absent-program", "'absent-program' is not a program"),
        ("bisect openssl --good new --bad 3.0 11", "'new' is not a version of openssl"),
        ("bisect gevent --good 1.3.0 --bad 1.4.0 2 --group dev", "A stage has its own"),
    ],
)
def test_bad_usage_names_the_value(words, message):
    assert message in tlslab(*words.split(), status=2).err


@pytest.mark.parametrize(
    ("words", "has_socket", "is_expected"),
    [
        ("repro app.py --backend local", True, True),
        ("run 2 --backend=local", True, True),
        ("doctor", True, True),
        ("run 2", False, True),
        ("run 2", True, False),
        ("run 2 --backend docker", False, False),
        ("run --backend local --help", True, False),
        ("doctor --pid 1", True, False),
        ("build --backend local", True, False),
    ],
)
def test_a_server_is_started_early_only_for_a_local_run(
    monkeypatch, tmp_path, words, has_socket, is_expected
):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path if has_socket else tmp_path / 'absent'}")
    assert main._expects_local_server(words.split()) == is_expected


@pytest.mark.parametrize("columns", [60, 80])
def test_help_gives_each_commands_summary_whole(columns):
    listed = tlslab("--help", env={"COLUMNS": columns}).out.partition("Commands:\n")[2]
    summaries = [" ".join(entry.split()) for entry in re.split(r"(?m)^  (?=\w)", listed)[1:]]
    assert len(summaries) >= 13
    assert [text for text in summaries if not text.endswith(".") or text.endswith("...")] == []


def test_the_runner_holds_no_stages_name():
    source = "".join(path.read_text() for path in (ROOT / "runner").rglob("*.py"))
    assert [path.parent.name for path in ROOT.glob("stages/*/stage.toml") if path.parent.name in source] == []
