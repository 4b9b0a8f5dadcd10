"""What each attempt at building a source release is given, with a backend that replays recorded attempts."""

import json
import re
from pathlib import Path

import pytest

from package_index import Index
from support import sdist, wheel, write
from tlslab.base.threads import Once
from tlslab.environments import packages
from tlslab.environments.locking import Locker
from tlslab.environments.sdists import compilers
from tlslab.environments.sdists.build_place import BuildPlace
from tlslab.environments.unavailable import Unbuildable
from tlslab.spec.cell import Recipe

# The files that real attempts left, on Python 3.7.2 with GCC 12. The log is cut short, and has no folders.
WANTS_COMPILER = {"needs-compiler": "", "log": ""}
NO_HEADER_LOG = """\
running build_ext
building 'tlslab_lacking' extension
gcc -Wsign-compare -DNDEBUG -g -fwrapv -O3 -Wall -Wstrict-prototypes -fPIC -c module.c -o module.o
module.c:2:10: fatal error: nowhere/absent.h: No such file or directory
    2 | #include <nowhere/absent.h>
      |          ^~~~~~~~~~~~~~~~~~
compilation terminated.
error: command 'gcc' failed with exit code 1
"""

SUCCEEDS = {"links.json": "[]"}
FAILS = {"log": "AssertionError\n"}


def lacks(header):
    return {"log": NO_HEADER_LOG.replace("nowhere/absent.h", header)}


class ReplayedBuilds:
    """Stands for a backend. `outcome(name, tools, libraries)` gives the files that an attempt leaves.

    `tools` has the versions of its Python packages, and `libraries` is None without a compiler.
    """

    def __init__(self, outcome):
        self._outcome = outcome
        self.attempts = []
        self.compiler_fetches = 0

    def fetch_compilers(self, _):
        self.compiler_fetches += 1
        return Path("compilers")

    def prepare(self, work, libraries=None):
        for source in work.glob("jobs/*/source"):
            job = source.parent
            tools = dict(path.stem.split("-") for path in job.glob("requires/lib/*/*/*.dist-info"))
            is_install = (job / "builder").exists()
            tools |= {"setuptools": (job / "builder").read_text()} if is_install else {}
            self.attempts.append((job.name, tools, libraries))
            files = self._outcome(job.name, tools, libraries)
            for name, text in files.items():
                write(job / "out" / name, text)
            if "links.json" in files and not is_install:
                wheel(job / "out", job.name, "1.0")

    def compile(self, toolchain, work):
        self.prepare(work, json.loads((toolchain.prefix / "libraries.json").read_text()))


@pytest.fixture
def index(tmp_path):
    with Index(tmp_path / "index") as server:
        for release in ("setuptools 40.6.3", "wheel 0.32.3", "idna 2.8", "chardet 3.0.4"):
            server.add(release, "2018-12-11")
        for release in ("setuptools 51.0.0", "idna 2.10", "chardet 4.0.0"):
            server.add(release, "2020-12-10")
        server.add("idna 3.1", "2021-01-04")
        yield server


def publish(index, name, files):
    sdist(index.folder, name, files)
    index.add_file(name, index.folder / f"{name}-1.0.tar.gz", "2019-01-01")


@pytest.fixture
def install(downloads, index, tmp_path, monkeypatch):
    """Installs pins in a new run. Returns the backend, with each package's tree in `trees`."""

    def build_prefix(run, lock, libraries):
        prefix = run.cache.scratch()
        write(prefix / "libraries.json", json.dumps(libraries))
        write(prefix / "lib/libyaml-0.so.2", "the library")
        return prefix

    monkeypatch.setattr(compilers, "libraries_for", lambda run, lock, specs: (specs, []))
    monkeypatch.setattr(compilers, "build_prefix", build_prefix)

    def install_pins(outcome, *pins):
        run, backend = downloads(), ReplayedBuilds(outcome)
        monkeypatch.setattr(compilers, "compilers", backend.fetch_compilers)
        lock = Locker(run).lock(Recipe("3.7.2", None, pins, indexes=index.indexes))
        place = BuildPlace(tmp_path / "interpreter", backend.prepare, backend.compile)
        installer = packages.Installer(run, index.indexes, lock, place, Once())
        installer.install(packages.download(run, lock, index.indexes))
        folders = packages.folders_of(run, lock)
        backend.trees = {folder.name.split("-")[0]: folder / "tree" for folder in folders}
        return backend

    return install_pins


def test_a_library_that_the_compiler_misses_is_supplied(index, install):
    def outcome(name, tools, libraries):
        if libraries is None:
            return WANTS_COMPILER
        return {"links.json": '["libyaml-0.so.2"]'} if "yaml" in libraries else lacks("yaml.h")

    publish(index, "fast", {"module.c": ""})
    backend = install(outcome, "fast==1.0")
    given = [libraries for _, _, libraries in backend.attempts]
    assert given == [None, ["libxcrypt", "zlib"], ["libxcrypt", "zlib", "yaml"]]
    assert (backend.trees["fast"] / "lib/libyaml-0.so.2").read_text() == "the library"
    assert install(outcome, "fast==1.0").attempts == []


def test_a_failed_build_shows_the_compilers_error_and_the_missing_header(index, install):
    def outcome(name, tools, libraries):
        return WANTS_COMPILER if libraries is None else lacks("nowhere/absent.h")

    publish(index, "lacking", {"module.c": ""})
    with pytest.raises(Unbuildable) as raised:
        install(outcome, "lacking==1.0")
    said = str(raised.value)
    assert "the header nowhere/absent.h is missing" in said
    assert "module.c:2:10: fatal error: nowhere/absent.h: No such file" in said
    assert "gcc" in Path(re.search(r"The whole output is in (.*)", said)[1]).read_text()


def test_c_that_a_build_does_not_use_brings_no_compiler(index, install):
    publish(index, "pure", {"examples/unused.c": ""})
    backend = install(lambda *_: {"installed": ""}, "pure==1.0")
    assert (len(backend.attempts), backend.compiler_fetches, list(backend.trees)) == (1, 0, ["pure"])


@pytest.mark.parametrize(("chardet", "of_the_freeze"), [("3.0.4", "40.6.3 2.8"), ("4.0.0", "51.0.0 2.10")])
def test_build_tools_are_of_the_freezes_time_or_else_of_the_releases(index, install, chardet, of_the_freeze):
    """idna stands for a build tool, and chardet's pin dates the freeze."""

    def outcome(name, tools, libraries):
        return FAILS if name == "old" and tools["idna"] != "2.8" else SUCCEEDS

    for name in ("any", "old"):
        publish(index, name, {"pyproject.toml": "[build-system]\nrequires = ['setuptools', 'wheel', 'idna']"})
    backend = install(outcome, "any==1.0", "old==1.0", f"chardet=={chardet}")
    last = {name: f"{tools['setuptools']} {tools['idna']}" for name, tools, _ in backend.attempts}
    assert last == {"any": of_the_freeze, "old": "40.6.3 2.8"}
