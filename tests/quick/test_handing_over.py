"""What a reporter hands over, and what a maintainer is told before running it. These are replays."""

import json

from replay import tlslab
from support import NO_SEARCH, stage, write

LOCAL = ("--python", "3.7.2", "--backend", "local", *NO_SEARCH)


def test_an_earlier_output_that_was_swept_in_is_replaced_and_not_saved(tmp_path):
    write(tmp_path / "app.py", "")
    write(tmp_path / "out.json", json.dumps({"format": 1, "cells": []}))
    run = tlslab(
        "repro", "app.py", "--with", ".", "--json", "out.json", "--save", "saved", *LOCAL, cwd=tmp_path
    )
    assert json.loads((tmp_path / "out.json").read_text())["cells"]
    assert "left out (a result file): out.json" in run.out and not (tmp_path / "saved/out.json").exists()


def test_a_strangers_stage_runs_without_the_flag_only_after_a_notice(tmp_path):
    run = tlslab("run", stage(tmp_path / "theirs", "print('it ran')"), "--backend", "local")
    assert run.first["output"] == "it ran\n"
    assert "runs on this host, with your rights" in run.err.splitlines()[0]
