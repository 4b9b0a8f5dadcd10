"""A real command ends at its budget, whatever it is waiting for."""

import json
import shutil
import subprocess
import time

from support import ROOT, TLSLAB, descendants, environment, eventually, is_alive

CASE = ROOT / "tests" / "cases" / "cachecontrol-urllib3-2-strict"


def test_endless_tests_do_not_hold_the_command_and_nothing_is_proven_or_left(tmp_path, started):
    folder = shutil.copytree(CASE, tmp_path / "project")
    words = ["app.py", "-r", "requirements.txt", "--python", "3.11", "--backend", "local", "--budget", "6"]
    words += ["--test", "sleep 800", "--write-fix", "fix.diff", "--json", "out.json"]
    process = started([TLSLAB, "repro", *words], cwd=folder, env=environment(), stdout=subprocess.DEVNULL)
    family = set()

    def has_exited():
        family.update(descendants(process.pid))
        time.sleep(0.5)
        return process.poll() is not None

    eventually(has_exited, 600)
    cell = json.loads((folder / "out.json").read_text())["cells"][0]
    assert (process.returncode, cell["search"]["ended"]) == (0, "budget"), process.stderr.read()
    assert not any(fix["worked"] for fix in cell["fixes"]) and not (folder / "fix.diff").exists()
    eventually(lambda: not any(map(is_alive, family)))
