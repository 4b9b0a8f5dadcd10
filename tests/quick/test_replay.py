"""The replay itself: what it runs, what it refuses, and what its files may hold."""

import re
import socket
import subprocess

import pytest

from recorded import FOLDER
from replay import tlslab
from support import NO_SEARCH, write

STAGE_2 = ("explain", "2", "--python", "3.7", "--count", "4", "--delay", "0.2", *NO_SEARCH)
RANDOM = "import random\nprint(random.random())\n"


def test_a_diagnosis_is_the_same_each_time_with_no_process_or_socket(monkeypatch):
    first = tlslab(*STAGE_2)
    monkeypatch.setattr(subprocess, "Popen", None)
    monkeypatch.setattr(socket, "socket", None)
    assert tlslab(*STAGE_2).out == first.out
    assert first.first["verdict"] == "serial" and first.fixes[0] == "patch select"


def test_a_run_is_known_by_its_files_and_not_by_their_folder(tmp_path):
    scripts = [write(tmp_path / name / "app.py", RANDOM) for name in ("one", "two")]
    one, two = (tlslab("repro", script, "--python", "3.7.2").first["output"] for script in scripts)
    assert float(one) == float(two)


def test_equal_runs_take_turns_at_the_recorded_ones(tmp_path):
    words = (write(tmp_path / "app.py", RANDOM), "--python", "3.7.2", "--repeat", "4", "--allow-side-effects")
    samples = tlslab("repro", *words, repeats=2).first["samples"]
    times = [sample["cpu_seconds"] for sample in samples]
    assert times[:2] == times[2:] and times[0] != times[1]


def test_a_run_that_was_not_recorded_is_named_with_the_command_that_records_it(tmp_path, monkeypatch):
    monkeypatch.delenv("RECORD", raising=False)
    script = write(tmp_path / "never.py", "")
    with pytest.raises(pytest.fail.Exception, match=r"(?s)runs/never\.py-.*make recordings ONLY='tests/"):
        tlslab("repro", script, "--python", "3.7.2")


def test_recordings_are_small_and_name_no_folder_of_a_machine():
    texts = {path.name: path.read_text() for path in FOLDER.rglob("*.jsonl")}
    local = re.compile(r"/root/|/home/(?!user/)|/Users/|pytest-of-|/\.cache/tlslab|/\.venv/")
    assert [name for name, text in texts.items() if local.search(text)] == []
    assert 0 < sum(map(len, texts.values())) < 20_000_000
