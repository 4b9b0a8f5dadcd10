"""Each tool's order of indexes, against a company's index and a public one on loopback."""

import json
import subprocess
import sys
import tomllib

import pytest
import uv
from pip._internal.models.index import PyPI

from package_index import Index
from support import write
from tlslab.base.errors import LabError
from tlslab.environments.locking import Locker
from tlslab.environments.unavailable import Unavailable
from tlslab.spec.cell import Recipe
from tlslab.spec.requirements import read_freeze

DAY = "2024-01-01"
OWN, OTHERS = {"billing": "1.0", "core": "1.0"}, {"billing": "9.0"}
COMPANY = '[[tool.uv.index]]\nname = "company"\nurl = "COMPANY"\n'


@pytest.fixture
def company(tmp_path):
    with Index(tmp_path / "company") as server:
        server.add("billing 1.0", DAY, "core")
        server.add("core 1.0", DAY)
        yield server


@pytest.fixture
def public(tmp_path, downloads, monkeypatch):
    """It stands for PyPI, where someone else has taken the company's names."""
    with Index(tmp_path / "public") as server:
        for release in ("billing 9.0", "core 9.0", "web 1.0"):
            server.add(release, DAY)
        server.add("web 2.0", "2024-06-01")
        monkeypatch.setenv("PIP_INDEX_URL", server.url)
        monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
        yield server


@pytest.fixture
def project(tmp_path, company, public):
    def save(tables, *needs):
        tables = tables.replace("COMPANY", company.url).replace("WHEELS", str(company.folder))
        head = f'[project]\nname = "app"\nversion = "1"\ndependencies = {list(needs or ["billing"])}\n'
        return write(tmp_path / "app/pyproject.toml", head + tables)

    return save


@pytest.fixture
def locked(downloads):
    def packages(path, **change):
        found = read_freeze([path])
        recipe = Recipe("3.12.1", None, tuple(found.requirements), tuple(found.constraints), found.as_of)
        recipe = recipe.but(indexes=found.indexes, lock_file=found.lock_file, **change)
        return Locker(downloads()).lock(recipe).packages

    return packages


def locked_by_uv(path, public):
    """Only where the project leaves PyPI on does the public index take its place."""
    options = [] if "default = true" in path.read_text() else ["--default-index", public.url]
    command = [uv.find_uv_bin(), "lock", "--quiet", "--no-cache", "--python", sys.executable, *options]
    subprocess.run(command, cwd=path.parent, check=True)
    packages = tomllib.loads(path.with_name("uv.lock").read_text())["package"]
    return {one["name"]: one["version"] for one in packages if one["name"] != "app"}


@pytest.mark.parametrize(
    ("tables", "expected"),
    [
        (COMPANY, OWN),
        (COMPANY + "default = true", OWN),
        (COMPANY + "explicit = true", OTHERS),
        (COMPANY + 'explicit = true\n[tool.uv.sources]\nbilling.index = "company"', OWN | {"core": "9.0"}),
        (
            COMPANY + "explicit = true\n[tool.uv.sources]\n"
            """billing = { index = "company", marker = "os_name == 'posix'" }""",
            OWN | {"core": "9.0"},
        ),
        ('[[tool.uv.index]]\nurl = "WHEELS"\nformat = "flat"', OWN),
        ('[tool.uv]\nextra-index-url = ["COMPANY"]', OWN),
        ('[tool.uv]\nindex-strategy = "unsafe-first-match"\n' + COMPANY, OWN),
        ('[tool.uv]\nindex-strategy = "unsafe-best-match"\n' + COMPANY, OTHERS),
    ],
    ids=["first", "default", "explicit", "source", "marker", "flat", "extra", "first-match", "best-match"],
)
def test_a_uv_project_gets_what_uv_locks(project, locked, public, tables, expected):
    path = project(tables)
    assert locked(path) == expected
    if "marker" not in tables:  # there uv locks another release for other systems too
        assert locked_by_uv(path, public) == expected


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ('exclude-newer = "2024-03-01"', "1.0"),
        ('exclude-newer = "2024-03-01"\nexclude-newer-package = { web = "2024-07-01" }', "2.0"),
        ('resolution = "lowest"', "1.0"),
        ('override-dependencies = ["web<2"]', "1.0"),
    ],
)
def test_uvs_settings_choose_the_release(project, locked, public, setting, expected):
    path = project(f"[tool.uv]\n{setting}", "web>=1")
    assert locked(path) == locked_by_uv(path, public) == {"web": expected}


def test_the_users_own_settings_for_uv_name_an_index(project, locked, company, tmp_path, monkeypatch):
    path = project("[tool.uv]")
    settings = write(tmp_path / "config/uv/uv.toml", f'[[index]]\nurl = "{company.url}"')
    assert locked(path) == OWN
    settings.unlink()
    assert locked(path) == OTHERS
    monkeypatch.setenv("UV_INDEX", f"company={company.url}")
    assert locked(path) == OWN


def test_a_later_index_never_stands_in_for_the_first(project, locked, company, public):
    with pytest.raises(Unavailable, match="only the first index that has it counts"):
        locked(project(COMPANY, "billing==9.0"))
    company.login = "me:dummy-secret"
    with pytest.raises(LabError, match="answered 401"):
        locked(project(COMPANY))
    assert not [path for path in public.asked if "billing" in path]


def test_a_fix_to_a_lock_takes_new_packages_in_the_projects_order(project, locked, public):
    path = project(COMPANY, "web")
    locked_by_uv(path, public)
    assert locked(path.with_name("uv.lock"), install=("billing",)) == OWN | {"web": "2.0"}


def poetry_sources(**priorities):
    urls = {"company": 'url = "COMPANY"', "PyPI": ""}
    table = '[[tool.poetry.source]]\nname = "{}"\n{}\npriority = "{}"\n'
    return "".join(table.format(name, urls[name], rank) for name, rank in priorities.items())


@pytest.mark.parametrize(
    ("priorities", "need", "expected"),
    [
        ({"company": "primary"}, "billing", OWN),
        ({"company": "primary", "PyPI": "supplemental"}, "billing", OWN),
        ({"company": "primary", "PyPI": "supplemental"}, "billing>2", OTHERS),
        ({"company": "primary", "PyPI": "supplemental"}, "billing==9.0", OTHERS),
        ({"company": "primary", "PyPI": "supplemental"}, "web", {"web": "2.0"}),
        ({"company": "primary", "PyPI": "primary"}, "billing", OTHERS),
        ({"company": "supplemental"}, "billing", OTHERS),
        ({"company": "supplemental"}, "billing<2", OWN | {"core": "9.0"}),
        ({"company": "explicit"}, "billing", OTHERS),
    ],
)
def test_poetrys_priorities(project, locked, public, priorities, need, expected):
    assert locked(project(poetry_sources(**priorities), need)) == expected
    assert expected != OWN or not public.asked


def test_pipenv_takes_each_package_from_one_source(locked, company, public, tmp_path):
    public.add("billing 1.0", DAY, "absent")
    sources = [{"name": "company", "url": company.url}, {"name": "pypi", "url": PyPI.simple_url}]
    packages = {name: {"version": "==1.0"} for name in OWN} | {"web": {"version": "==1.0", "index": "pypi"}}
    lock = write(tmp_path / "Pipfile.lock", json.dumps({"_meta": {"sources": sources}, "default": packages}))
    assert locked(lock) == OWN | {"web": "1.0"}
    assert all("web" in path for path in public.asked)


def test_a_pin_in_a_script_gets_the_newest_dependencies_as_from_uv(locked, public, tmp_path):
    public.add("shop 1.0", DAY, "web")
    script = write(tmp_path / "app.py", '# /// script\n# dependencies = ["shop==1.0"]\n# ///\n')
    assert locked(script) == {"shop": "1.0", "web": "2.0"}
