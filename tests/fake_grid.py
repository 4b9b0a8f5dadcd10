"""Runs the real `tlslab matrix` in this process, on an index on loopback, with a function for the runs."""

import contextlib
import json
import os
from concurrent.futures import Future
from types import SimpleNamespace
from unittest import mock

from fake_runner import result
from package_index import without_pips_settings
from replay import as_a_process
from support import Run, write
from tlslab.cli import main
from tlslab.engine.builder import Builder
from tlslab.engine.session import Session
from tlslab.environments import conda
from tlslab.environments.lock_format import CondaFile
from tlslab.search.runner import Watch
from tlslab.spec.release import is_within

PAIRS = {
    "2.7.15": ["1.0.2u", "1.1.1w"],
    "3.7.12": ["1.1.1w", "3.0.20"],
    "3.8.20": ["1.1.1w", "3.0.20"],
    "3.9.1": ["1.1.1w"],
    "3.9.23": ["1.1.1w", "3.0.20"],
    "3.12.15": ["3.5.9"],
}
CONCURRENT, SERIAL = result("concurrent"), result("serial")


def _solve(_, python, openssl):
    if not any(is_within(version, python) for version in PAIRS):
        raise conda.UsageError(f"conda-forge has no Python {python}.")
    for version, libraries in reversed(PAIRS.items()):
        for library in reversed(libraries):
            if is_within(version, python) and is_within(library, openssl or library):
                about = {"file": "a.conda", "sha256": "0" * 64, "build": "0", "subdir": "linux-64"}
                pair = {"python": version, "openssl": library}
                return tuple(CondaFile(name=name, version=one, **about) for name, one in pair.items())
    raise conda.NoBuild("no such build")


def _versions(_, name):
    return list(PAIRS) if name == "python" else sorted({one for ones in PAIRS.values() for one in ones})


class FakeLab:
    """`behave` takes what a cell has, as a dict of names to versions, and returns the run's result."""

    def __init__(self, folder, index):
        self.folder, self.index = folder / "work", index
        self.behave = lambda has: CONCURRENT
        self.made = []
        self.obstacle = None
        self._env = without_pips_settings(os.environ)
        self._env |= {"PIP_INDEX_URL": index.url, "TLSLAB_CACHE": folder / "cache"}
        write(self.folder / "app.py", "print('a script')\n")

    def _begin(self, session, run, _):
        lock = session.builder.locker.lock(run.cell.environment)
        has = {"python": lock.minor, "openssl": lock.conda_version("openssl"), **lock.packages}
        has |= {"server": run.cell.server.name, "watched": run.watch != Watch.NOTHING}
        self.made.append(has)
        timeline = [] if run.watch == Watch.CLOSELY else None
        future = Future()
        future.set_result(self.behave(has).but(packages=lock.packages, lock=lock.id, timeline=timeline))
        return future

    def tlslab(self, command, *words, status=0):
        self.made = []
        backend = SimpleNamespace(name="local", is_isolated=False, obstacle_to_sealing=lambda: self.obstacle)
        stand_ins = {
            (Builder, "_choose"): lambda _: backend,
            (Builder, "start_server"): lambda *_: None,
            (Builder, "close"): lambda *_: None,
            (Session, "_begin"): lambda *args: self._begin(*args),
            (conda, "solve_interpreter"): _solve,
            (conda, "versions"): _versions,
            (conda, "pairs"): lambda _: PAIRS,
        }
        with contextlib.ExitStack() as stack:
            for (owner, name), stand_in in stand_ins.items():
                stack.enter_context(mock.patch.object(owner, name, stand_in))
            out, err = stack.enter_context(as_a_process([command, *words], self.folder, self._env, ""))
            code = main._status()
        path = self.folder / words[words.index("--json") + 1] if "--json" in words else None
        results = json.loads(path.read_text()) if path and path.exists() else None
        return Run(code, out.getvalue(), err.getvalue(), results).check(status)

    def matrix(self, line, pins=(), status=0, json="results.json"):
        """Vary app.py with these requirements. Each word of the line that has `=` is an axis."""
        write(self.folder / "freeze.txt", "".join(f"{pin}\n" for pin in pins))
        (self.folder / json).unlink(missing_ok=True)
        words = [f"--vary={word}" if "=" in word and word[0] != "-" else word for word in line.split()]
        return self.tlslab("matrix", "app.py", "-r", "freeze.txt", "--json", json, *words, status=status)


def verdicts(run):
    """Map each cell's values to its verdict, or to the reason why it is impossible."""
    return {
        " ".join(cell["values"].values()): cell["reason"] or cell["verdict"] for cell in run.results["grid"]
    }


def packages(run):
    """Map the values of each cell that ran to its packages."""
    ran = [cell for cell in run.results["grid"] if cell["ran"]]
    return {" ".join(cell["values"].values()): run.by_id[cell["cell"]]["packages"] for cell in ran}
