"""The cautions on a change of packages, against an index on loopback."""

import pytest
from packaging.version import Version

from judgements import judgement
from package_index import Index
from tlslab.environments.index_catalog import IndexCatalog
from tlslab.environments.lock_format import CondaFile, Lock
from tlslab.environments.releases import Releases
from tlslab.environments.target import Target
from tlslab.fixes.candidate import FaultContext
from tlslab.fixes.cautions import packages
from tlslab.fixes.cure import Cure
from tlslab.fixes.project_files import Contents, ProjectFiles
from tlslab.spec.cell import Cell, Indexes, Label, Recipe, Workload

DAY = "2024-01-01"
PYTHON = CondaFile(name="python", version="3.12.1", file="a", sha256="0" * 64, build="0", subdir="a")


@pytest.fixture
def index(tmp_path):
    with Index(tmp_path / "index") as server:
        yield server


@pytest.fixture
def cautions(index, downloads):
    """A function from two freezes, and the project's files, to the cautions on that change."""
    run = downloads()

    def of(before, after, files=None, *, command=(), indexes=None, asked=(), is_whole=True, has_tests=False):
        was, now = (dict(pin.split("==") for pin in pins.split()) for pins in (before, after))
        recipe = Recipe("3.12.1", requirements=asked, indexes=indexes or index.indexes)
        releases = Releases(run, recipe.indexes, Target("3.12.1"))
        locked = tuple(releases.file(name, Version(version)) for name, version in was.items())
        catalog = IndexCatalog(run, recipe, Lock(format=1, conda=(PYTHON,), pypi=locked))
        texts = {name: text.encode() for name, text in (files or {}).items()}
        python = {name: texts.pop(name) for name in list(texts) if name.endswith(".py")}
        project = ProjectFiles(lambda: Contents(python, texts, is_whole))
        cell = Cell(Label("app.py"), recipe, Workload(command=command))
        fault = FaultContext(cell, judgement(verdict="error", packages=was), {}, "app.py", catalog, project)
        return list(packages.find(Cure(fault, (), cell, judgement(verdict="ok", packages=now), has_tests)))

    return of


def test_a_companion_that_goes_back_by_years_is_named(index, cautions):
    for release, day in [("web 1", DAY), ("web 2", DAY), ("wire 1", "2018-01-01"), ("wire 2", "2020-01-01")]:
        index.add(release, day)
    index.add("wire 3", DAY)
    assert not cautions("web==1 wire==3", "web==2 wire==2")
    (found,) = cautions("web==1 wire==3", "web==2 wire==1")
    assert "takes wire back from 3 to 1, which had been superseded for 4 years" in found


def test_yanked_releases_pre_releases_and_older_roots_are_unsafe(index, cautions):
    for version in ("1", "2rc1"):
        index.add(f"wire {version}", DAY)
    index.add("wire 1.1", DAY, yanked=True)
    for version in ("2024.1", "2024.2"):
        index.add(f"roots {version}", DAY, files={"roots/all.pem": "-----BEGIN CERTIFICATE-----"})
        index.add(f"zones {version}", DAY)
    assert cautions("wire==1", "wire==1.1") == ["wire 1.1 was withdrawn (yanked) from the index"]
    assert cautions("wire==1", "wire==2rc1") == ["wire 2rc1 is a pre-release"]
    (found,) = cautions("roots==2024.2 zones==2024.2", "roots==2024.1 zones==2024.1")
    assert "takes roots back" in found


def test_only_a_further_vulnerability_that_stands_counts(index, cautions):
    for version in "123":
        index.add(f"wire {version}", DAY)
    shared = {"id": "GHSA-a", "aliases": ["CVE-1"]}
    index.vulnerabilities = {
        "wire 1": [shared, {"id": "GHSA-b", "aliases": ["CVE-2"]}, {"id": "PYSEC-2", "aliases": ["CVE-2"]}],
        "wire 2": [{"id": "PYSEC-1", "aliases": ["CVE-1"], "withdrawn": None}],
        "wire 3": [shared, {"id": "GHSA-c", "withdrawn": "2024-02-01T00:00:00Z"}],
    }
    assert cautions("wire==2", "wire==1") == ["wire 1 has a known vulnerability that 2 lacks: CVE-2"]
    assert not cautions("wire==2", "wire==3")
    assert cautions("", "wire==3") == ["wire 3 has a known vulnerability: CVE-1"]


@pytest.mark.parametrize("listed", [None, "nonsense", [{}], [7]])
def test_an_index_without_a_sound_list_gives_no_caution_and_is_asked_once(index, cautions, listed):
    for version in "12":
        index.add(f"wire {version}", DAY)
    index.vulnerabilities = {"wire 2": listed} if listed else {}
    assert not cautions("wire==1", "wire==2") and not cautions("wire==1", "wire==2")
    assert [path for path in index.asked if "/pypi/" in path] == ["/pypi/wire/2/json"]


def test_only_the_index_that_serves_a_release_is_asked_about_it(index, cautions, tmp_path):
    with Index(tmp_path / "public") as public:
        for version in "123":
            index.add(f"billing {version}", DAY)
        public.add("billing 9", DAY)
        index.redirects = {
            "/pypi/billing/2/json": f"{public.origin}/pypi/billing/2/json",
            "/pypi/billing/3/json": "/pypi/Billing/3/json",
        }
        index.vulnerabilities = {"Billing 3": [{"id": "OWN-1"}]}
        both = Indexes(public.url, extra=(index.url,))
        assert not cautions("billing==1", "billing==2", indexes=both)
        assert "OWN-1" in cautions("billing==1", "billing==3", indexes=both)[0]
        assert public.asked == ["/simple/billing/"]


def test_a_move_that_cannot_be_checked_is_unsafe(index, cautions):
    for version in "12":
        index.add(f"wire {version}", DAY)
    (index.folder / "wire-2-py2.py3-none-any.whl").unlink()
    assert "could not be checked" in cautions("wire==1", "wire==2")[0]


@pytest.mark.parametrize(
    ("name", "text", "says"),
    [
        ("jobs/nightly.py", "def run():\n    import os, yard.tools as tools", "jobs/nightly.py:2 imports"),
        ("old.py", "print 'x'\nfrom yard import tools", "old.py:2 imports"),
        ("broken.py", "import yard\ndef (", "broken.py:1 imports"),
        ("late.py", "importlib.import_module('yard')", "late.py:1 names"),
        ("settings.py", "BACKEND = u'yard.tools.Backend'", "settings.py:1 names"),
        ("db.py", "URL = 'sql+yard://db.example/a'", "db.py:1 names"),
        ("deploy.py", "run(['sweep', '--all'])", "deploy.py:1 names"),
        ("tls.py", "from web.contrib import fast", "tls.py:1 imports by way of `web.contrib.fast`"),
        ("Procfile", "web: serve --worker=yard.tools.Worker", "Procfile:1 names"),
        ("cron.sh", "cd /srv\nbin/sweep now", "cron.sh:2 names"),
        ("logging.json", '{"class": "yard.tools.Handler"}', "logging.json:1 names"),
        ("a.py", "import backyard, web\nfrom . import yard  # import yard\n'a yard is long'", None),
        ("a.py", "logging.getLogger('yard.tools')", None),
        ("a.py", "try:\n    import web.contrib.fast\nexcept ImportError:\n    pass", None),
        ("yard/__init__.py", "import yard.own", None),
        ("tox.ini", "# yard\ndeps = yard>=1", None),
        ("notes.json", '{"about": "yard", "why": "see yard.tools"}', None),
    ],
)
def test_a_removal_is_unsafe_if_the_project_uses_what_the_package_provides(index, cautions, name, text, says):
    own = {"yard/tools.py": "", "INFO/entry_points.txt": "[console_scripts]\nsweep = yard.tools:main"}
    index.add("garden 1", DAY, files=own)
    index.add("web 1", DAY, "garden; extra == 'fast'", files={"web/contrib/fast.py": "import yard.tools"})
    found = cautions("garden==1 web==1", "web==1", {name: text})
    assert found == ([f"it removes garden, which {says}"] if says else [])


@pytest.mark.parametrize(
    ("files", "says"),
    [
        ({"INFO/entry_points.txt": "[web.backends]\nfast = garden.core"}, "entry point in `web.backends`"),
        ({"garden.pth": "import garden"}, "runs its garden.pth"),
        ({"web/garden.py": ""}, "another package's `web`"),
    ],
)
def test_the_removal_of_a_plugin_is_unsafe(index, cautions, files, says):
    index.add("garden 1", DAY, files=files)
    index.add("web 1", DAY)
    assert says in cautions("garden==1 web==1", "web==1")[0]


def test_other_reasons_against_a_removal(index, cautions):
    index.add("garden 1", DAY)
    index.add("web 1", DAY, "garden; extra == 'fast'")
    index.add("site 1", DAY, "web[fast]")
    index.add("fork 1", DAY, files={"garden/core.py": ""})
    change = "garden==1 web==1", "web==1"
    assert "web[fast] requires" in cautions(*change, asked=("web[fast]",))[0]
    assert "web[fast] requires" in cautions("garden==1 web==1 site==1", "web==1 site==1")[0]
    assert "the command names" in cautions(*change, command=("serve", "-k", "garden"))[0]
    assert "too large" in cautions(*change, is_whole=False)[0]
    assert not cautions("garden==1", "fork==1", {"a.py": "import garden.core"})


@pytest.mark.parametrize(
    ("new", "use", "is_lost"),
    [
        ("", "from wire import Pool", True),
        ("def f():\n    Pool = 1", "import wire as w\nw.Pool.size", True),
        ("", "import wire.old", True),
        ("", "BACKEND = 'wire.old.Backend'", True),
        ("from .core import *", "from wire import Pool", False),
        ("if X:\n    from other import Thing as Pool", "from wire import Pool", False),
        ("def __getattr__(name):\n    return LAZY['Pool']", "from wire import Pool", False),
        ("from other import *", "from wire import Pool", False),
        ("globals().update(NAMES)", "from wire import Pool", False),
        ("", "from wire import Never", False),
        ("", "try:\n    from wire import Pool\nexcept ImportError:\n    Pool = None", False),
    ],
)
def test_a_move_is_unsafe_if_it_loses_a_name_in_use(index, cautions, new, use, is_lost):
    index.add("wire 1", DAY, files={"wire/__init__.py": "class Pool: pass", "wire/old.py": "Backend = 1"})
    index.add("wire 2", DAY, code="Pool = 1", files={"wire/__init__.py": new})
    found = cautions("wire==1", "wire==2", {"nightly.py": use})
    assert [text.endswith("which wire 1 has and 2 lacks") for text in found] == [True] * is_lost


def test_only_a_new_conflict_counts(index, cautions):
    index.add("web 1", DAY, "wire<2")
    for version in "123":
        index.add(f"wire {version}", DAY)
    assert cautions("web==1 wire==1", "web==1 wire==2") == ["web 1 requires wire<2, and it would have 2"]
    assert not cautions("web==1 wire==2", "web==1 wire==3")


def test_an_earlier_series_is_unsafe_for_a_file_that_did_not_run_unless_there_are_tests(index, cautions):
    for version in ("0.1", "0.2"):
        index.add(f"wire {version}", DAY)
    files = {"nightly.py": "import wire"}
    assert "nightly.py:1, which did not run" in cautions("wire==0.2", "wire==0.1", files)[0]
    assert not cautions("wire==0.2", "wire==0.1", files, has_tests=True)
    assert not cautions("wire==0.1", "wire==0.2", files)
    assert not cautions("wire==0.2", "wire==0.1", {"app.py": "import wire"})
