"""A new user's first `make stage-2`, beside that of the last commit that set itself up with pip."""

import re
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path

from meter import ROOT, Row, measured, ratio

BASELINE = "45d27b4"


def _cold_seconds(commit: str, backend: str) -> float:
    with tempfile.TemporaryDirectory() as name:
        clone = Path(name, "tlslab")
        measured("git", "clone", "--quiet", "--no-checkout", ROOT, clone)
        measured("git", "checkout", "--quiet", commit, cwd=clone)
        # The engine keeps images and layers. A new label on the lowest keeps this run from using any.
        dockerfile = clone / "images/Dockerfile"
        dockerfile.write_text(
            re.sub(r"(?m)^FROM scratch.*", rf"\g<0>\nLABEL cold={uuid.uuid4()}", dockerfile.read_text())
        )
        env = {cache: Path(name, cache) for cache in ("TLSLAB_CACHE", "PIP_CACHE_DIR", "UV_CACHE_DIR")}
        seconds = measured("make", "stage-2", f"BACKEND={backend}", env=env, cwd=clone).seconds
        measured(clone / ".venv/bin/tlslab", "clean", env=env)
    return seconds


def first_run() -> Iterator[Row]:
    """Measure HEAD, so commit first. It goes first, so any cache on the network's side favours the other."""
    head = measured("git", "rev-parse", "HEAD", cwd=ROOT).out.strip()
    for backend in ("local", "docker"):
        new, old = _cold_seconds(head, backend), _cold_seconds(BASELINE, backend)
        yield ratio(f"cold `make stage-2`, {backend} / the same at {BASELINE}", new, old, 0.7)
