"""Runs the real command in this process, on recorded runs. See README.md.

`tlslab` here is a stand-in for the one in support.py.
"""

import contextlib
import io
import itertools
import json
import os
import signal
import sys
import tempfile
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import cache, cached_property, partial
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest

from recorded import Recording, decoded, encoded, environment_question, recording_mode, run_question
from support import WRITE_RESULTS, Run, environment
from tlslab.analysis.injection_effects import as_injected
from tlslab.analysis.seal_effects import as_sealed
from tlslab.backends.host import Missing
from tlslab.base import outputs, threads
from tlslab.base.errors import Failure, LabError, UsageError
from tlslab.base.masking import secrets
from tlslab.base.progress import Progress
from tlslab.cli import main
from tlslab.engine import library_change, timing, user_environment
from tlslab.engine.builder import Builder
from tlslab.engine.runs import Runs
from tlslab.engine.session import Session
from tlslab.environments import conda
from tlslab.environments.downloads import Downloads
from tlslab.environments.index_catalog import IndexCatalog
from tlslab.environments.locking import Locker
from tlslab.environments.unavailable import Unavailable, Unbuildable, Unreachable
from tlslab.execution.launch import TIMED, Built
from tlslab.execution.process import Follower, run_process
from tlslab.search.runner import Runner
from tlslab.spec.cell import Recipe

SECONDS_A_RUN = 0.5
"""What each run takes of a search's budget. A replay has no other clock."""
_ERRORS = {kind.__name__: kind for kind in (Unbuildable, Unavailable, UsageError, LabError, Missing)}
_CATALOG = ("releases", "package", "installed", "contains", "interpreters", "installs_on")
_CATALOG += ("released", "hashes", "locked", "defines", "hooks", "history", "vulnerabilities")


def tlslab(
    command, *words, status=0, cwd=None, env=None, stdin="", check=True, repeats=1, reads_releases=False
):
    """Replay a command. Equal runs take turns at `repeats` real ones: a race or a spread needs several.

    A library's change is looked for only with `reads_releases`, since that records the library's files.
    """
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "results.json")
        line = [command, *(["--json", path] if command in WRITE_RESULTS else []), *words]
        backend = "docker" if ("--backend", "docker") in itertools.pairwise(words) else "local"
        replay = _Replay(backend, repeats, reads_releases)
        with as_a_process(line, cwd, env or {}, stdin) as (out, err), replay.installed():
            code = main._status()
        results = json.loads(path.read_text()) if path.exists() else None
    run = Run(code, out.getvalue(), err.getvalue(), results)
    return run.check(status) if check else run


@contextlib.contextmanager
def as_a_process(words, cwd, env, stdin):
    """Give a command its arguments, folder, variables and streams, and undo what it leaves."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.getsignal(number))
        for module in (secrets, outputs):
            module.forget()
            stack.callback(module.forget)
        stack.enter_context(contextlib.chdir(cwd or "."))
        stack.enter_context(mock.patch.dict(os.environ, environment(**env), clear=True))
        argv = ["tlslab", *map(str, words)]
        stack.enter_context(
            mock.patch.multiple(sys, argv=argv, stdin=io.StringIO(stdin), stdout=out, stderr=err)
        )
        yield out, err


@cache
def _empty_cache():
    """A folder for the logs that replayed commands write. It lasts as long as the tests do."""
    return tempfile.TemporaryDirectory(prefix="tlslab-replay-")


class _Quiet(Progress):
    def say(self, message):
        pass


class _Replay:
    """Answers one command from the recordings, and adds to them if it may.

    The command has one thread, so the order of its runs is fixed. Other threads are for real work alone.
    """

    def __init__(self, backend, repeats, reads_releases):
        self._choice = backend
        self._repeats = repeats
        self._reads_releases = reads_releases
        self._thread = threading.current_thread()
        self._closing = contextlib.ExitStack()
        self._real_cache = os.environ.get("TLSLAB_CACHE", "")
        self._asked = Counter()
        self._known = {}
        self._built = threads.Once()
        self._seconds = 0

    @contextlib.contextmanager
    def installed(self):
        stand_ins = {
            (Builder, "_choose"): lambda _: self._named_backend(self._choice),
            (Builder, "backend_of"): self._backend_of,
            (Builder, "build"): self._build,
            (Builder, "launch"): self._launch,
            (Builder, "start_server"): lambda *_: None,
            (Builder, "check_open_files"): lambda *_: None,
            (Builder, "close"): lambda *_: None,
            (Locker, "lock"): cache(self._lock),
            (Locker, "interpreter"): self._interpreter,
            (Runs, "observe"): self._observe,
            (Runner, "__init__"): partial(Runner.__init__, clock=lambda: self._seconds),
            (IndexCatalog, "__init__"): self._open_catalog,
            **{(IndexCatalog, name): partial(self._ask_catalog, name) for name in _CATALOG},
            (Downloads, "index"): self._index,
            (conda, "versions"): self._conda_versions,
            (user_environment, "check_port_is_free"): lambda _: None,
            (library_change, "read_differences"): partial(self._read, library_change.read_differences),
            (timing, "run_process"): self._run_launched,
        }
        in_turn = SimpleNamespace(**vars(threading) | {"Thread": self._new_thread})
        with contextlib.ExitStack() as stack:
            for (owner, name), stand_in in stand_ins.items():
                stack.enter_context(mock.patch.object(owner, name, self._either(stand_in, owner, name)))
            stack.enter_context(mock.patch.object(threads, "threading", in_turn))
            stack.enter_context(mock.patch.object(os, "sched_getaffinity", lambda _: {0, 1}, create=True))
            stack.enter_context(mock.patch.dict(os.environ, TLSLAB_CACHE=_empty_cache().name))
            stack.enter_context(self._closing)
            yield

    def _either(self, stand_in, owner, name):
        real = getattr(owner, name)

        def call(*args, **keywords):
            is_replayed = threading.current_thread() is self._thread
            return (stand_in if is_replayed else real)(*args, **keywords)

        return call

    def _new_thread(self, target, args=(), **options):
        if threading.current_thread() is self._thread:
            return SimpleNamespace(start=lambda: target(*args))
        return threading.Thread(target=target, args=args, **options)

    # Recording

    @staticmethod
    def _for_real(work):
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(work).result()

    @cached_property
    def _real(self):
        """The builder of a real session, with the real cache."""
        with mock.patch.dict(os.environ, TLSLAB_CACHE=self._real_cache):
            session = Session(self._choice, progress=_Quiet()).__enter__()
        self._closing.callback(self._for_real, lambda: session.__exit__(None))
        return session.builder

    def _record(self, recording, work):
        try:
            recording.add({"value": encoded(self._for_real(work))})
        except Unreachable as error:
            pytest.fail(f"cannot record {recording.question}: {error}")
        except (Failure, Missing) as error:
            kind = next(name for name, kind in _ERRORS.items() if isinstance(error, kind))
            recording.add({"error": kind, "of": getattr(error, "problems", str(error))})

    def _answer(self, recording, work, number=0):
        """Return or raise what `work` did when it was recorded."""
        if (recording.path, number) not in self._known:
            while len(answers := recording.answers()) <= number:
                if not recording_mode():
                    test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" ")[0]
                    pytest.fail(
                        f"{recording.path.parent.name}/{recording.path.name} lacks answer {number + 1} to "
                        f"{recording.question}\nTo record it: make recordings ONLY='{test}'"
                    )
                with recording.lock():  # another worker may be making the same run
                    if len(recording.answers()) <= number:
                        self._record(recording, work)
            answer = json.loads(answers[number])
            self._known[recording.path, number] = answer | {"value": decoded(answer.get("value"))}
        answer = self._known[recording.path, number]
        if "error" in answer:
            raise _ERRORS[answer["error"]](answer["of"])
        return answer["value"]

    # Stand-ins

    def _backend_of(self, builder, cell):
        return builder.backend if isinstance(cell.environment, Recipe) else self._named_backend("local")

    def _named_backend(self, name):
        def obstacle():
            real = lambda: self._real.local if name == "local" else self._real.backend  # noqa: E731
            return self._answer(Recording("seals", name, name), lambda: real().obstacle_to_sealing())

        return SimpleNamespace(name=name, is_isolated=name == "docker", obstacle_to_sealing=obstacle)

    def _lock(self, locker, recipe):
        if lock := locker._of_stage(recipe):
            return lock
        recording = Recording("locks", f"py{recipe.python}", environment_question(recipe))
        return self._answer(recording, lambda: self._real.locker.lock(recipe))

    def _interpreter(self, _, python, openssl):
        recording = Recording("locks", f"py{python}", {"interpreter": python, "openssl": openssl})
        return self._answer(recording, lambda: self._real.locker.interpreter(python, openssl))

    def _build(self, builder, cell):
        key = cell.environment, cell.workload.command[:1]
        return self._built(key, lambda: self._recorded_build(builder, cell))

    def _recorded_build(self, builder, cell):
        backend, wanted = builder.backend_of(cell), cell.environment
        question = {"environment": environment_question(wanted), "program": cell.workload.command[:1]}
        recording = Recording("builds", backend.name, question | {"backend": backend.name})
        packages = self._answer(recording, lambda: self._real.build(cell).packages)
        lock = builder.locker.lock(wanted) if isinstance(wanted, Recipe) else None
        return Built(backend, lock and SimpleNamespace(lock=lock, linked_in_openssl=None), packages)

    def _observe(self, runs, cell, options=TIMED, *_, **__):
        built = runs.builder.build(cell)
        is_sealed = runs.seals.admit(cell, options.is_first)
        seen = self._run(cell, options, built, is_sealed)
        return as_injected(cell, as_sealed(seen) if is_sealed else seen)

    def _launch(self, builder, cell, options=TIMED, is_sealed=False):
        sandbox = SimpleNamespace(close=lambda: None)
        return SimpleNamespace(run=(cell, options, builder.build(cell), is_sealed), sandbox=sandbox)

    def _run_launched(self, launch, _):
        return self._run(*launch.run)

    def _run(self, cell, options, built, is_sealed):
        def run():
            follower = Follower(lambda status: bool(options.gate) and status.gate_open, interval=0.1)
            with self._real.launch(cell, options, is_sealed) as launch:
                return run_process(launch, follower)

        question = run_question(cell, options, built, is_sealed)
        recording = Recording("runs", Path(question["script"] or question["command"][0]).name, question)
        number = self._asked[recording.path] % self._repeats
        self._asked[recording.path] += 1
        self._seconds += SECONDS_A_RUN
        return self._answer(recording, run, number)

    def _open_catalog(self, catalog, _, recipe, lock):
        catalog.lock_id = lock.id[:19]
        catalog.real = cache(lambda: IndexCatalog(self._real.downloads, recipe, lock))

    def _ask_catalog(self, name, catalog, *args):
        recording = Recording("catalog", name, {"lock": catalog.lock_id, "ask": name, "of": args})
        return self._answer(recording, lambda: getattr(catalog.real(), name)(*args))

    def _read(self, read_differences, _, ends, names):
        if not self._reads_releases:
            return {}
        question = {name: [end.versions[name] for end in ends] for name in names}
        recording = Recording("catalog", "differences", {"ask": "differences", "of": question})
        return self._answer(recording, lambda: read_differences(self._real, ends, names))

    def _index(self, _, indexes):
        """Return as much of a package index as `bisect` uses."""

        def ask(what, name, read):
            recording = Recording("catalog", what, {"ask": what, "of": name})
            return self._answer(recording, lambda: sorted(read(self._real.downloads.index(indexes))))

        def distributions(name):
            versions = ask("offered", name, lambda index: {one.version for one in index.distributions(name)})
            return [SimpleNamespace(version=version) for version in versions]

        return SimpleNamespace(
            distributions=distributions,
            releases=lambda name: ask("final", name, lambda index: index.releases(name)),
        )

    def _conda_versions(self, _, name):
        recording = Recording("catalog", "conda", {"ask": "conda", "of": name})
        return self._answer(recording, lambda: conda.versions(self._real.downloads, name))
