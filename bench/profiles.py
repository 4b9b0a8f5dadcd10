"""Benchmarks of the server profiles."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from meter import Row, ratio, tlslab

SCRIPT = 'import os, requests\nrequests.get(os.environ["TLSLAB_URL"] + "/get")\n'
# Its hello is short, so big-hello has no timeout to wait for.
ENVIRONMENT = ("--python", "3.10.9", "--openssl", "3.0.20", "-r", "freeze.txt")


def server_grid() -> Iterator[Row]:
    """Time all profiles against one that the client passes, so that neither run includes a search."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "app.py").write_text(SCRIPT)
        (folder / "freeze.txt").write_text("requests==2.32.5\nurllib3==2.8.1\n")
        for backend in ("local", "docker"):
            words = ("app.py", *ENVIRONMENT, "--backend", backend)
            one, every = (
                min(tlslab("repro", *words, "--server", server, cwd=folder).seconds for _ in range(2))
                for server in ("no-aki", "all")
            )
            yield ratio(f"warm `repro --server all` / one profile, {backend}", every, one, 5)
