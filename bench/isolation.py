"""The cost of giving a local run the lab's network."""

import statistics
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from meter import LOCAL, Row, tlslab

SCRIPT = """import os, ssl, urllib.request
context = ssl.create_default_context(cafile=os.environ["TLSLAB_CA"])
urllib.request.urlopen(os.environ["TLSLAB_URL"] + "/get", context=context)
"""
PAIRS = 7


def lab_network() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "app.py")
        script.write_text(SCRIPT)
        yield _added("repro", "--python", "3.12", *LOCAL, script)
        yield _added("doctor", "--interpreter", sys.executable, script)


def _added(command: str, *words: object) -> Row:
    def seconds(network: str) -> float:
        return tlslab(command, "--network", network, *words).seconds

    seconds("lab")  # builds what is missing
    pairs = [(seconds("lab"), seconds("host")) for _ in range(PAIRS)]
    lab, host = (statistics.median(side) for side in zip(*pairs, strict=True))
    detail = f"{lab:.2f} s against {host:.2f} s, the medians of {PAIRS} runs"
    return Row(f"what `--network lab` adds to a local `{command}`", lab - host, 0.3, " s", detail)
