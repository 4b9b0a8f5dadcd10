"""What is said on stderr while a command works: a live display on a terminal, plain lines in a pipe."""

import os
import pty
import re
import subprocess
import threading
from contextlib import suppress

import pytest

from support import TLSLAB, environment, eventually, stage, tlslab, untimed_lines, wheel

HIDE_CURSOR, SHOW_CURSOR = "\x1b[?25l", "\x1b[?25h"


@pytest.fixture
def new_package(tmp_path, mirror):
    """A stage that needs a wheel which no cache has seen, and the variables that lead to its index."""
    mirror.add(wheel(tmp_path, "tlslab_new", "1.0", f"# {os.urandom(1000).hex()}"))
    variants = "".join(f'[[variant]]\nname = "{name}"\n' for name in ("one", "two", "three"))
    folder = stage(tmp_path / "fresh", "import tlslab_new", "traffic = false", ["tlslab-new==1.0"], variants)
    return folder, {"PIP_INDEX_URL": mirror.variables["PIP_INDEX_URL"], "no_proxy": "127.0.0.1"}


def test_a_pipe_gets_a_few_plain_lines_and_none_twice(new_package, own_cache):
    folder, env = new_package
    env |= {"TLSLAB_CACHE": own_cache(remembers_locks=False).parent}
    run = tlslab("run", folder, "--backend", "local", env=env)
    lines = untimed_lines(run.err)
    assert run.err.count("has no lock") == 1 and "installing" in run.err
    assert len(set(lines)) == len(lines) <= 12, run.err
    assert not re.search(r"[\x1b\r]|[0-9a-f]{16}", run.err)


def test_a_terminal_shows_a_download_by_name_and_size_and_gets_its_cursor_back(
    new_package, own_cache, mirror, started
):
    folder, env = new_package
    env |= {"TLSLAB_CACHE": own_cache(remembers_locks=False).parent, "TERM": "xterm", "COLUMNS": 100}
    env |= {"CI": None, "PIP_DEFAULT_TIMEOUT": 600}
    mirror.fault = "stall"
    screen, terminal = pty.openpty()
    command = [TLSLAB, "run", folder, "--backend", "local"]
    process = started(command, env=environment(**env), stdin=subprocess.DEVNULL, stderr=terminal)
    os.close(terminal)
    shown = bytearray()

    def read():
        with suppress(OSError), open(screen, "rb", buffering=0) as file:
            while data := file.read(4096):
                shown.extend(data)

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    download = re.compile(rb"downloading +tlslab.new.* of 2\.\d kB")
    eventually(lambda: download.search(bytes(shown)) or process.poll() is not None, 600)
    process.terminate()
    assert process.wait(120) == 130, shown
    reader.join(120)
    text = shown.decode()
    assert text.rindex(HIDE_CURSOR) < text.rindex(SHOW_CURSOR)
