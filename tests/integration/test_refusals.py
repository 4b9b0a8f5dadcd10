"""What the command refuses before it runs anything, with the reason and the next step."""

import os
import sys

import pytest

import replay
from support import TLSLAB, listing, stage, tlslab, write


def test_native_windows_is_told_of_wsl_before_anything_that_it_lacks_is_imported():
    code = """if True:
        import sys
        from importlib.metadata import entry_points

        (command,) = entry_points(group="console_scripts", name="tlslab")
        sys.modules.update(dict.fromkeys(["fcntl", "resource", "termios", "typer"]))
        main = command.load()
        sys.platform = "win32"
        main()
    """
    run = tlslab("list", executable=[sys.executable, "-c", code], status=125)
    (line,) = run.err.splitlines()
    assert "WSL 2" in line


def test_a_system_that_forbids_the_isolation_is_refused(tmp_path, program):
    """The limit is set in a namespace of the test's own."""
    forbid = 'echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"'
    confined = (program("unshare"), "-Ur", "sh", "-c", forbid, "sh", TLSLAB)
    script = write(tmp_path / "app.py", "open('ran', 'w')\n")
    run = tlslab("doctor", "--network", "lab", script, executable=confined, cwd=tmp_path, status=125)
    assert "--backend docker" in " ".join((run.out + run.err).split())
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("command", ["run", "explain"])
def test_a_host_program_and_a_file_from_outside_are_refused_with_the_reason(tmp_path, command):
    mark = tmp_path / "it-ran"
    write(tmp_path / "host/stage.toml", f'format = 1\ntitle = "t"\n[program]\ncommand = ["touch", "{mark}"]')
    assert (
        "would run 'touch' on this host"
        in replay.tlslab(command, "--untrusted", tmp_path / "host", status=2).err
    )
    assert not mark.exists()
    folder = stage(tmp_path / "reaching", "", 'files = ["../host"]')
    assert "outside its folder" in replay.tlslab(command, "--untrusted", folder, status=2).err


def test_without_docker_an_untrusted_stage_does_not_run(tmp_path):
    mark = tmp_path / "it-ran"
    folder = stage(tmp_path / "theirs", f"open({str(mark)!r}, 'w')")
    env = {"DOCKER_HOST": f"unix://{tmp_path}/no-engine"}
    assert "needs Docker" in tlslab("run", "--untrusted", folder, env=env, status=125).err
    assert "--backend local" in tlslab("run", "--untrusted", folder, "--backend", "local", status=2).err
    assert not mark.exists()


REPRO = "repro --python 3.7.2 --backend local"


@pytest.mark.parametrize(
    "line",
    [
        f"{REPRO} app.py --json app.py",
        f"{REPRO} app.py --json link",
        f"{REPRO} app.py -r freeze.txt --write-fix inner.txt",
        f"{REPRO} app.py --env-file settings --json ./settings",
        f"{REPRO} app.py --routes routes.json --json routes.json",
        f"{REPRO} app.py --with package --json package/__init__.py",
        f"{REPRO} app.py --try idea.diff --json idea.diff",
        f"{REPRO} --json routes.json -- python -m app",
        "doctor --json inner.txt app.py",
        "blame app.py --python 3.7.2 --good inner.txt --bad freeze.txt --json freeze.txt",
        "bisect six app.py --json app.py --python 3.7.2 --good 1.11.0 --bad 1.12.0",
        "run . --json stage.toml",
        "explain . --flame app.py",
        "report result.json -o result.json",
    ],
)
def test_no_output_replaces_an_input(tmp_path, line):
    stage(tmp_path, "print('mine')")
    files = {"freeze.txt": "-r inner.txt", "inner.txt": "six==1.12.0", "settings": "A=1"}
    files |= {
        "routes.json": '{"routes": [{"host": "a.example"}]}',
        "result.json": '{"format": 1, "cells": []}',
    }
    files |= {"package/__init__.py": "", "idea.diff": "--- a/app.py\n+++ b/app.py\n"}
    for name, text in files.items():
        write(tmp_path / name, text)
    os.symlink("app.py", tmp_path / "link")
    before = listing(tmp_path)
    assert "would replace" in replay.tlslab(*line.split(), cwd=tmp_path, status=2).err
    assert listing(tmp_path) == before
