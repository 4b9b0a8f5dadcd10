"""How soon a command exits: at the end of its budget, idle and busy, and when there is nothing to try."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from meter import LOCAL, ROOT, Row, Unmeasured, ratio, tlslab

BUDGET = 10
ALLOWANCE = 10
BUSY_FOR_A_CORE = 2
CASE = ROOT / "tests" / "cases" / "cachecontrol-urllib3-2-strict"
"""No listed remedy applies to it, so all of the time after its verdict is the budget's."""
ENDLESS_TESTS = ("--test", "sleep 600")
"""They keep the search from ending before its budget does, however fast the machine is."""
OWN_ERROR = """import os, requests
print(requests.get(os.environ["TLSLAB_URL"] + "/get").json()["total"])
"""


def budget() -> Iterator[Row]:
    yield _exit_at_the_budget("idle")
    count = BUSY_FOR_A_CORE * len(os.sched_getaffinity(0))
    with _busy_processes(count):
        yield _exit_at_the_budget(f"beside {count} busy processes")
    yield _exit_without_a_candidate()


@contextlib.contextmanager
def _busy_processes(count: int) -> Iterator[None]:
    spin = "import os, sys\nwhile os.getppid() == int(sys.argv[1]): pass"
    with contextlib.ExitStack() as stack:
        for _ in range(count):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", spin, str(os.getpid())]))
            stack.callback(process.kill)
        yield


def _exit_at_the_budget(machine: str) -> Row:
    python = json.loads((CASE / "case.json").read_text())["python"]
    words = ("app.py", "-r", "requirements.txt", "--python", python, *ENDLESS_TESTS, *LOCAL)
    run = tlslab("repro", *words, "--budget", BUDGET, cwd=CASE)
    if run.cells[0]["search"]["ended"] != "budget":
        raise Unmeasured(f"the search ended before its budget:\n{run.out}")
    what = f"from the verdict to the exit / a budget of {BUDGET} s plus {ALLOWANCE} s, {machine}"
    return ratio(what, run.seconds - run.first_output, BUDGET + ALLOWANCE, 1)


def _exit_without_a_candidate() -> Row:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "app.py").write_text(OWN_ERROR)
        (folder / "requirements.txt").write_text("requests==2.32.3\n")
        words = ("app.py", "-r", "requirements.txt", "--python", "3.12", *LOCAL)
        tlslab("repro", *words, "--budget", 0, cwd=folder)
        run = tlslab("repro", *words, "--budget", BUDGET, cwd=folder)
    what = "warm `repro` of a script's own KeyError, to the exit / to its verdict"
    return ratio(what, run.seconds, run.first_output, 3)
