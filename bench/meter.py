"""Measures the time and the memory of a command, and holds the rows that benchmarks report."""

import contextlib
import json
import math
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tlslab.engine.session import Session
from tlslab.execution.launch import Launch
from tlslab.spec.cell import Cell, Label, Recipe

TLSLAB = Path(sys.executable).with_name("tlslab")
ROOT = Path(__file__).resolve().parents[1]
LOCAL = ("--backend", "local")


class Unmeasured(Exception):
    """A benchmark's command failed, or did other work than it should."""


@dataclass(frozen=True)
class Row:
    what: str
    value: float
    limit: float
    unit: str
    detail: str

    @property
    def is_met(self) -> bool:
        return self.value <= self.limit


@dataclass
class Measured:
    seconds: float = 0
    lines: list[tuple[float, str]] = field(default_factory=list)
    """Each line of stdout, after the second at which it came."""
    megabytes: dict[str, float] = field(default_factory=dict)
    """The peak resident memory of the runner, of the server, and of all processes together."""
    results: dict[str, Any] = field(default_factory=dict)

    @property
    def out(self) -> str:
        return "".join(line for _, line in self.lines)

    @property
    def first_output(self) -> float:
        return self.lines[0][0]

    @property
    def first_fix(self) -> float:
        """The second at which the first proven fix was printed, or infinity if none was proven."""
        if not any(fix["worked"] for fix in self.cells[0]["fixes"]):
            return math.inf
        for second, line in self.lines:
            if "Fix:" in line:
                return second
        raise Unmeasured(f"a fix was proven, but no line announces it:\n{self.out}")

    @property
    def cells(self) -> list[dict[str, Any]]:
        return list(self.results["cells"])


def figure(value: float) -> str:
    return f"{value:.3g}" if value < 100 else f"{value:.0f}"


def _family(pid: int) -> list[int]:
    tasks = Path(f"/proc/{pid}/task").glob("*/children")
    return [
        pid,
        *(below for task in tasks for child in task.read_text().split() for below in _family(int(child))),
    ]


def _gauge(process: subprocess.Popen[str], peaks: dict[str, float]) -> None:
    while process.returncode is None:
        now = dict.fromkeys(("runner", "server", "largest cell", "all"), 0.0)
        try:
            for pid in _family(process.pid):
                size = (
                    int(Path(f"/proc/{pid}/statm").read_text().split()[1])
                    * os.sysconf("SC_PAGE_SIZE")
                    / 2**20
                )
                is_server = b"tlslab_server" in Path(f"/proc/{pid}/cmdline").read_bytes()
                kind = "runner" if pid == process.pid else "server" if is_server else "largest cell"
                now[kind] = max(now[kind], size)
                now["all"] += size
        except OSError:
            pass  # a process ended meanwhile
        peaks |= {kind: max(size, peaks.get(kind, 0)) for kind, size in now.items()}
        time.sleep(0.25)


def measured(
    *command: object,
    env: Mapping[str, object] | None = None,
    stdin: str = "",
    cwd: Path | None = None,
    gauged: bool = False,
) -> Measured:
    """Run and time a command. With `gauged`, follow its memory too, which takes CPU from it."""
    if not shutil.which(str(command[0])):
        raise Unmeasured(f"it needs {command[0]}")
    found = Measured()
    variables = os.environ | {name: str(value) for name, value in (env or {}).items()}
    with tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        pipe = subprocess.PIPE
        process = subprocess.Popen(
            [*map(str, command)], stdin=pipe, stdout=pipe, stderr=errors, text=True, env=variables, cwd=cwd
        )
        if gauged:
            threading.Thread(target=_gauge, args=(process, found.megabytes), daemon=True).start()
        assert process.stdin and process.stdout
        with process.stdin:
            process.stdin.write(stdin)
        found.lines = [(time.perf_counter() - began, line) for line in process.stdout]
        status = process.wait()
        found.seconds = time.perf_counter() - began
        if status:
            errors.seek(0)
            raise Unmeasured(f"{command} ended with {status}:\n{found.out}{errors.read()}")
    return found


def tlslab(
    command: str,
    *words: object,
    env: Mapping[str, object] | None = None,
    cwd: Path | None = None,
    gauged: bool = False,
) -> Measured:
    """Run and time a command that runs cells, and read its result file."""
    with tempfile.TemporaryDirectory() as folder:
        found = measured(
            TLSLAB, command, *words, "--json", f"{folder}/results.json", env=env, cwd=cwd, gauged=gauged
        )
        found.results = json.loads(Path(folder, "results.json").read_text())
    return found


@contextlib.contextmanager
def environment(pins: Sequence[str]) -> Iterator[Launch]:
    """Make a local sandbox with Python 3.12 and these packages, and start the lab's server."""
    cell = Cell(Label("bench"), Recipe("3.12", requirements=tuple(pins)))
    with Session("local") as session, session.builder.launch(cell) as launch:
        yield launch


def ratio(what: str, top: float, bottom: float, limit: float, unit: str = "s") -> Row:
    return Row(what, top / bottom, limit, "x", f"{figure(top)} {unit} / {figure(bottom)} {unit}")
