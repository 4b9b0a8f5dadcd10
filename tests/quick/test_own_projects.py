"""The user's own projects: what their files say, and the editable install that is made of it."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from support import freeze, stage, write
from tlslab.base.cache import Cache
from tlslab.base.errors import UsageError
from tlslab.base.progress import Progress
from tlslab.engine.rebuild import rebuilt
from tlslab.environments import editable
from tlslab.environments.unavailable import Unbuildable
from tlslab.spec import stage_lookup
from tlslab.spec.cell import Cell, Label, Recipe, Workload
from tlslab.spec.own_project import OwnProject
from tlslab.spec.requirements import read_freeze
from tlslab.spec.user_script import files_in

ENTRY_POINTS = (("console_scripts", "shop", "shop.cli:main"), ("shop.plugins", "card", "shop.card"))
SHOP = OwnProject(name="shop", version="1.2", summary="Sells", roots=("src",), entry_points=ENTRY_POINTS)
STANDARD = """
    [project]
    name = "shop"
    version = "1.2"
    description = "Sells"
    dependencies = ["web>=1"]
    optional-dependencies = { all = ["shop[tls]"], tls = ["crypto"], docs = ["writer"] }
    scripts = { shop = "shop.cli:main" }
    entry-points = { "shop.plugins" = { card = "shop.card" } }
    [build-system]
    requires = ["hatchling"]
"""
POETRY = """
    [tool.poetry]
    name = "shop"
    version = "1.2"
    description = "Sells"
    scripts = { shop = { reference = "shop.cli:main", type = "console" } }
    plugins = { "shop.plugins" = { card = "shop.card" } }
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(Path("src/shop/__init__.py"), "")


def cell_of(path, workload=None, skip=()):
    """Rebuild with a builder that builds nothing, and on which every project's own build fails."""

    def of_project(name, *_):
        raise Unbuildable({name: "its source does not build"})

    locker = SimpleNamespace(
        interpreter=lambda *_: SimpleNamespace(python="3.12.1"),
        source_folders=lambda _: SimpleNamespace(of_project=of_project),
    )
    builder = SimpleNamespace(locker=locker, progress=Progress(), build=lambda _: None)
    workload = workload or Workload(command=("shop",), files=files_in(Path.cwd()))
    return rebuilt(builder, Cell(Label("a"), Recipe("3.12"), workload), read_freeze([path]), skip, False)


@pytest.mark.parametrize("text", [STANDARD, POETRY], ids=["standard", "poetry"])
def test_a_project_that_states_all_needs_no_build(text):
    assert cell_of(write(Path("pyproject.toml"), text)).environment.projects == (SHOP,)


@pytest.mark.parametrize("line", ["-e .[all]", ".[all]", "--editable=./[all]", "shop[all] @ {uri}"])
def test_a_folder_in_a_requirements_file_brings_its_dependencies(tmp_path, line):
    write(Path("pyproject.toml"), STANDARD)
    cell = cell_of(freeze(tmp_path, "web==1.0", line.format(uri=tmp_path.as_uri())))
    assert set(cell.environment.requirements) == {"web==1.0", "web>=1", "crypto"}
    assert (cell.environment.projects, cell.environment.skip, cell.remarks.skipped) == (
        (SHOP,),
        ("shop",),
        (),
    )


@pytest.mark.parametrize("word", ["Shop", "."])
def test_a_folder_is_skipped_by_its_name_or_its_path(tmp_path, word):
    write(Path("pyproject.toml"), STANDARD)
    recipe = cell_of(freeze(tmp_path, "-e ."), skip=[word]).environment
    assert (recipe.projects, recipe.requirements) == ((), ())


def test_a_member_that_a_folder_requires_comes_along(tmp_path):
    write(Path("pyproject.toml"), '[tool.uv.workspace]\nmembers = ["*/"]')
    write(Path("api/pyproject.toml"), '[project]\nname = "api"\nversion = "1"\ndependencies = ["core"]')
    write(Path("core/pyproject.toml"), '[project]\nname = "core"\nversion = "1"\ndependencies = ["base"]')
    write(Path("core/lib/core/__init__.py"), "")
    recipe = cell_of(freeze(tmp_path, "-e api")).environment
    assert recipe.requirements == ("base",)
    assert [one.roots for one in recipe.projects] == [("api",), ("core", "core/lib")]


def test_a_project_whose_build_fails_keeps_what_it_states(capsys):
    dynamic = STANDARD.replace('version = "1.2"', 'dynamic = ["version"]')
    [project] = cell_of(write(Path("pyproject.toml"), dynamic)).environment.projects
    assert project == SHOP.model_copy(update={"version": "0"})
    assert "warning: shop lacks the version" in capsys.readouterr().err


def test_a_script_gets_the_projects_modules_beside_it(tmp_path):
    for name in ("b/second/__init__.py", "b/tests/__init__.py", "b/conftest.py", "b/single.py"):
        write(Path(name), "")
    write(Path("pyproject.toml"), STANDARD)
    write(Path("b/pyproject.toml"), '[project]\nname = "single"\nversion = "1"')
    cell = cell_of(freeze(tmp_path, "-e .", "-e b"), Workload(script=tmp_path / "app.py"))
    assert dict(cell.workload.files).keys() == {"shop", "second", "single.py"}


def test_the_install_gives_metadata_a_script_and_the_users_own_files(tmp_path, monkeypatch):
    monkeypatch.setenv("TLSLAB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("TLSLAB_FOLDER", str(tmp_path))
    with Cache() as cache:
        tree = editable.folder_of(cache, [SHOP], "site") / "tree"
    code = f"import site; site.addsitedir({str(tree / 'site')!r}); import shop, importlib.metadata as m; "
    code += "print(shop.__file__, m.version('shop'), *m.entry_points(group='shop.plugins').names)"
    said = subprocess.check_output([sys.executable, "-IS", "-c", code], cwd="/", text=True)
    assert said.split() == [str(tmp_path / "src/shop/__init__.py"), "1.2", "card"]
    assert "from shop.cli import main" in (tree / "bin/shop").read_text()


@pytest.mark.parametrize(
    "key", ['name = "../up"', 'version = "1/../.."', 'entry_points = [["a", "b", "c; d"]]']
)
def test_a_stages_project_has_only_names(tmp_path, key):
    with pytest.raises(UsageError, match=r"project\.0"):
        stage_lookup.find(str(stage(tmp_path / "theirs", "", tables=f"[[project]]\n{key}")))
