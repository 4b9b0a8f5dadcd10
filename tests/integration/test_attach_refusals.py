"""`doctor --pid` on processes that it cannot examine."""

import os
import sys

from support import TLSLAB, tlslab


def test_a_plain_process_that_sleeps_is_not_accused(started):
    process = started([sys.executable, "-c", "import time; print(flush=True); time.sleep(600)"])
    process.stdout.readline()
    run = tlslab("doctor", "--pid", process.pid, "--timeout", 0.5, "--fail-on", "any")
    assert run.first["verdict"] == "inconclusive" and "no hub or event loop" in run.prose


def test_a_process_that_is_not_there_or_not_python(started):
    process = started(["sleep", "600"])
    assert "found no Python" in tlslab("doctor", "--pid", process.pid, status=2).err
    assert "goes only with" in tlslab("doctor", "--pid", process.pid, "app.py", status=2).err
    process.kill()
    process.wait()
    assert "no such process" in tlslab("doctor", "--pid", process.pid, status=2).err


def test_a_refusal_says_what_to_do(started, program):
    undumpable = "import ctypes, time; ctypes.CDLL(None).prctl(4, 0); print(flush=True); time.sleep(600)"
    process = started([sys.executable, "-c", undumpable])
    process.stdout.readline()
    lesser = [] if os.geteuid() else [program("setpriv"), "--bounding-set", "-sys_ptrace"]
    run = tlslab("doctor", "--pid", process.pid, executable=(*lesser, TLSLAB), status=125)
    assert "was refused" in run.err and "tlslab doctor -- COMMAND" in run.err
