"""Benchmarks of the server profiles."""

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from meter import ROOT, Row, Unmeasured, measured, ratio, tlslab

SCRIPT = 'import os, requests\nrequests.get(os.environ["TLSLAB_URL"] + "/get")\n'
# Its hello is short, so big-hello has no timeout to wait for.
ENVIRONMENT = ("--python", "3.10.9", "--openssl", "3.0.20", "-r", "freeze.txt")


def server_start() -> Iterator[Row]:
    """The default server, against its source from just before the profiles were added."""
    git = ("git", "-C", ROOT)
    added = measured(*git, "log", "--diff-filter=A", "--format=%H", "--", "server/tlslab_server/profiles.py")
    with tempfile.TemporaryDirectory() as folder:
        measured(*git, "archive", "-o", f"{folder}/old.tar", f"{added.out.split()[-1]}^", "server")
        measured("tar", "-xf", "old.tar", cwd=Path(folder))
        sources = (ROOT / "server", Path(folder, "server"))
        measured(sys.executable, "-m", "compileall", "-q", *sources)
        pairs = [[_start_seconds(source, Path(folder)) for source in sources] for _ in range(21)]
    now, before = map(statistics.median, zip(*pairs, strict=True))
    yield ratio("the default server's start / before it had profiles", 1000 * now, 1000 * before, 1.05, "ms")


def _start_seconds(source: Path, folder: Path) -> float:
    options = ("--ca-file", str(folder / "ca.pem"), "--port", "0", "--http-port", "0")
    began = time.perf_counter()
    command = [sys.executable, "-u", "-m", "tlslab_server", *options]
    with subprocess.Popen(command, cwd=source, stdout=subprocess.PIPE) as server:
        assert server.stdout
        is_listening = server.stdout.readline()
        seconds = time.perf_counter() - began
        server.kill()
    if not is_listening:
        raise Unmeasured(f"the server in {source} did not start")
    return seconds


def server_grid() -> Iterator[Row]:
    """The one profile is one that the client passes, so that its run includes no search."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "app.py").write_text(SCRIPT)
        (folder / "freeze.txt").write_text("requests==2.32.5\nurllib3==2.8.1\n")
        for backend in ("local", "docker"):
            for what, words in (
                ("repro", ("repro", "app.py", *ENVIRONMENT)),
                ("run 15", ("run", "15", "--variant", "urllib3-2")),
            ):
                seconds = {
                    server: min(
                        tlslab(*words, "--server", server, "--backend", backend, cwd=folder).seconds
                        for _ in range(3)
                    )
                    for server in ("no-aki", "all")
                }
                yield ratio(
                    f"warm `{what} --server all` / one profile, {backend}",
                    seconds["all"],
                    seconds["no-aki"],
                    5,
                )
