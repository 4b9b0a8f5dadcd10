"""Workspaces, Poetry's groups, and locks as old releases of their tools wrote them."""

from pathlib import Path

import pytest

from support import write
from tlslab.base.errors import UsageError
from tlslab.commands.blame import for_its_pins
from tlslab.engine.user_environment import UserEnvironment
from tlslab.spec.cell import package_name
from tlslab.spec.requirements import Parts, read_freeze
from tlslab.spec.routes import read_routes
from tlslab.spec.user_script import UserRun

INDEX = "https://packages.example/simple"
HASH = "1" * 64


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def names(path, **parts):
    return sorted(set(map(package_name, read_freeze([Path(path)], Parts(**parts)).requirements)))


def released(name, version="1.0", index=INDEX, digest=f', hash = "sha256:{HASH}"'):
    wheel = f'{{ url = "{index}/{name}-{version}-py3-none-any.whl"{digest} }}'
    source = f'source = {{ registry = "{index}" }}'
    return f'[[package]]\nname = "{name}"\nversion = "{version}"\n{source}\nwheels = [{wheel}]\n'


def member(name, source, *needs, **groups):
    def listed(names):
        return "[" + ", ".join(f'{{ name = "{one}" }}' for one in names) + "]"

    tables = "".join(f"dev-dependencies.{group} = {listed(names)}\n" for group, names in groups.items())
    head = f'[[package]]\nname = "{name}"\nversion = "1"\nsource = {{ {source} }}\n'
    return f"{head}dependencies = {listed(needs)}\n{tables}"


def uv_lock(*packages, members=(), revision=0):
    head = f'version = 1\n{f"revision = {revision}" if revision else ""}\nrequires-python = ">=3.9"\n'
    manifest = f"[manifest]\nmembers = {list(members)}\n" if members else ""
    return write(Path("uv.lock"), head + manifest + "".join(packages))


def workspace(root=None, revision=0):
    members = [
        member("api", 'editable = "apps/api"', "web", "common", dev=["checker"], docs=["writer"]),
        member("common", 'editable = "libs/common"', "base"),
        member("worker", 'virtual = "apps/worker"', "queue"),
    ]
    packages = map(released, ("web", "base", "queue", "checker", "writer"))
    listed = ["api", "common", *(["top"] if root else []), "worker"]
    return uv_lock(*members, root or "", *packages, members=listed, revision=revision)


@pytest.mark.parametrize("revision", [0, 1, 2, 3, 4, 5, 6])
@pytest.mark.parametrize("root", [None, member("top", 'virtual = "."')], ids=["virtual", "empty"])
def test_a_workspace_whose_root_needs_nothing_gives_every_member(revision, root):
    lock = workspace(root, revision)
    assert names(lock) == ["base", "checker", "queue", "web"]
    assert names(lock, has_default_groups=False) == ["base", "queue", "web"]
    assert read_freeze([lock]).unrebuildable == []
    assert names(lock, package="API", groups=("docs",)) == ["base", "checker", "web", "writer"]
    assert names(lock, package="worker") == ["queue"]


def test_a_workspace_gives_what_uv_sync_gives_in_the_working_folder(monkeypatch):
    lock = workspace(member("top", 'virtual = "."', "queue", dev=["writer"])).absolute()
    assert names(lock) == ["queue", "writer"]
    assert names(lock, package="common") == ["base"]
    with pytest.raises(UsageError, match=r"no such member\. Its members are api, common, top, worker"):
        names(lock, package="nope")
    write(Path("apps/api/pyproject.toml"), '[project]\nname = "api"\n[tool.uv]\ndefault-groups = ["docs"]')
    monkeypatch.chdir("apps/api")
    assert names(lock) == ["base", "web", "writer"]


def test_a_fix_names_the_member_that_declares_the_package():
    write(Path("apps/api/pyproject.toml"), '[project]\nname = "api"\ndependencies = ["web"]')
    write(Path("libs/common/pyproject.toml"), '[project]\nname = "common"\ndependencies = ["base"]')
    lock_file = read_freeze([workspace()], Parts(package="api")).lock_file
    assert lock_file.commands({"base": "0.9", "new": "2"}, {}) == [
        "uv add --package common base==0.9",
        "uv add --package api new==2",
    ]


def test_package_needs_a_workspace():
    with pytest.raises(UsageError, match="--package chooses a member of a uv workspace"):
        names(write(Path("freeze.txt"), "six==1.0"), package="api")


def test_a_uv_lock_from_before_its_format_was_stable():
    source = f'source = "registry+{INDEX}"'
    lines = [
        'version = 1\nrequires-python = ">=3.9"\n[options]\nexclude-newer = "2024-05-02T00:00:00 UTC"',
        '[[distribution]]\nname = "top"\nversion = "1"\nsource = "editable+."\nsdist = { path = "." }',
        f'[[distribution.dependencies]]\nname = "web"\nversion = "1.0"\n{source}\nextra = "fast"',
        released("web") + 'optional-dependencies.fast = [{ name = "speedup" }]',
        released("speedup"),
    ]
    text = "\n".join(lines).replace("[[package]]", "[[distribution]]")
    text = text.replace(f'source = {{ registry = "{INDEX}" }}', source)
    assert names(write(Path("old.lock"), text)) == ["speedup", "web"]


def test_a_uv_lock_may_lack_hashes():
    found = read_freeze([uv_lock(member("top", 'virtual = "."', "web"), released("web", digest=""))])
    assert (found.requirements, found.indexes.hashes) == (["web==1.0"], frozenset())


def test_another_platforms_release_does_not_choose_the_index():
    other = "https://windows.example/simple"
    edge = '{{ name = "torch", version = "{}", source = {{ registry = "{}" }}, marker = "sys_platform {}" }}'
    edges = f"""[{edge.format("2.0", INDEX, "!= 'win32'")}, {edge.format("2.0+cu", other, "== 'win32'")}]"""
    top = member("top", 'virtual = "."').replace("[]", edges)
    indexes = read_freeze(
        [uv_lock(top, released("torch", "2.0"), released("torch", "2.0+cu", other))]
    ).indexes
    assert indexes.own_index == (("torch", INDEX),) and len(indexes.own_files) == 1


def test_a_workspace_with_no_lock():
    root = '[tool.uv.workspace]\nmembers = ["libs/*"]\nexclude = ["libs/old"]\n'
    write(Path("pyproject.toml"), f"{root}[tool.uv.sources]\ncommon = {{ workspace = true }}")
    needs = {"api": ["web", "common[tls]"], "common": ["base"], "worker": ["queue"], "old": ["relic"]}
    for name, listed in needs.items():
        tables = (
            f'[project]\nname = "{name}"\ndependencies = {listed}\noptional-dependencies.tls = ["crypto"]'
        )
        write(Path(f"libs/{name}/pyproject.toml"), tables)
    assert names("pyproject.toml") == ["base", "crypto", "queue", "web"]
    assert names("pyproject.toml", package="worker") == ["queue"]
    assert names("libs/api/pyproject.toml") == ["base", "crypto", "web"]
    assert read_freeze([Path("libs/api/pyproject.toml")]).projects == [Path("libs/common")]


def poetry_lock(**packages):
    entry = '[[package]]\nname = "{}"\nversion = "1.0"\npython-versions = "*"\n{}\n'
    return write(Path("poetry.lock"), "".join(entry.format(*one) for one in packages.items()) + "[metadata]")


GROUPS = {
    "Poetry's": """
        [tool.poetry.dependencies]
        web = "(>=1,<2 || >=3)"
        [tool.poetry.group]
        All_DS = { optional = true, dependencies.driver = "*" }
        unit_tests = { dependencies.checker = "*", include-groups = ["Lint.It"] }
        lint_it = { optional = true, include-groups = ["types"] }
        types = { optional = true, dependencies.typer = "*" }
    """,
    "standard": """
        project.dependencies = ["web"]
        [dependency-groups]
        all-ds = ["driver"]
        unit_tests = ["checker", { include-group = "types" }]
        [tool.poetry.group]
        all_ds.optional = true
        types = { optional = true, dependencies.typer = "*" }
    """,
}


@pytest.mark.parametrize("tables", GROUPS)
@pytest.mark.parametrize("states_groups", [False, True])
def test_poetrys_groups_are_one_however_they_are_spelled(tables, states_groups):
    write(Path("pyproject.toml"), GROUPS[tables])
    groups = {
        "web": ["main"],
        "driver": ["all_ds"],
        "checker": ["unit_tests"],
        "typer": ["unit_tests", "types"],
    }
    lock = poetry_lock(**{name: f"groups = {some}" * states_groups for name, some in groups.items()})
    assert names(lock) == ["checker", "typer", "web"]
    assert names(lock, groups=("all_ds",), has_default_groups=False) == ["driver", "web"]


def test_an_early_poetry_lock_has_its_markers_on_the_packages():
    write(Path("pyproject.toml"), '[tool.poetry.dependencies]\nweb = "*"')
    lock = poetry_lock(
        web='dependencies = { colors = "*", backport = "*" }',
        colors="marker = \"sys_platform == 'win32'\"",
        backport='requirements.python = "<3.4"',
    )
    write(lock, f'{lock.read_text()}\nhashes.web = ["{HASH}"]')
    found = read_freeze([lock])
    assert found.requirements == [
        'backport==1.0; python_version < "3.4"',
        'colors==1.0; sys_platform == "win32"',
        "web==1.0",
    ]
    assert found.indexes.hashes == {("web", "1.0", f"sha256:{HASH}")}


@pytest.mark.parametrize(
    ("name", "content", "advice"),
    [
        (
            "environment.yaml",
            "name: shop\ndependencies:\n  - python=3.9\n",
            "conda run -n shop python -m pip",
        ),
        ("env.txt", "# platform: linux-64\nopenssl=3.0.13=h7f8727e_0\n", "conda run -n NAME"),
        ("spec.txt", "@EXPLICIT\nhttps://conda.example/a-1-0.conda\n", "conda run"),
        (
            "docker-compose.yml",
            "version: '3'\nservices:\n  web:\n    build: .\n",
            "docker compose -f docker-",
        ),
        ("stack.yml", "services:\r\n  web: {}\r\n", "docker compose -f stack.yml run"),
        ("Dockerfile.prod", "FROM python:3.12\nRUN pip install six\n", "docker build -f Dockerfile.prod"),
        ("Pipfile", "[packages]\n", "pipenv lock"),
        ("setup.py", "from setuptools import setup\nsetup()\n", "uv pip compile setup.py"),
        ("setup.cfg", "[metadata]\nname = a\n", "uv pip compile setup.cfg"),
        ("pdm.lock", '[metadata]\nlock_version = "4.5"\n[[package]]\n', "pdm export"),
        ("pixi.lock", "version: 6\nenvironments:\n  default:\n", ".pixi/envs/default"),
        ("conda-lock.yml", "version: 1\nmetadata:\n  a: b\npackage:\n", "conda-lock install"),
        ("list.txt", "Package Version\n------- -------\nsix     1.0\n", "pip list --format=freeze"),
        ("app.py", "import requests\n", "uv add --script app.py"),
    ],
)
def test_another_format_gets_the_command_that_converts_it(name, content, advice):
    with pytest.raises(UsageError, match="which -r does not read") as refusal:
        names(write(Path(name), content))
    assert advice in str(refusal.value)


@pytest.mark.parametrize("name", ["Dockerfile.txt", "environment.txt", "compose.in"])
def test_a_requirements_file_may_have_a_like_name(name):
    assert names(write(Path(name), "services==1.0\nsix===1.0\n")) == ["services", "six"]


@pytest.mark.parametrize("levels", [150, 100_000])
@pytest.mark.parametrize("around", ["{}", '{{"routes": [{{"body": {}}}]}}', "[[routes]]\nbody = {}"])
def test_deeply_nested_routes_are_called_that(levels, around):
    with pytest.raises(UsageError, match="more deeply than the limit of 100"):
        read_routes(write(Path("routes.json"), around.format("[" * levels + "]" * levels)))


def test_a_copy_of_a_lock_in_utf_16_is_told_so():
    Path("good.lock").write_text(workspace().read_text(), encoding="utf-16")
    with pytest.raises(UsageError, match=r"good\.lock is not UTF-8"):
        names("good.lock")


def test_blame_needs_no_members_beside_the_good_lock():
    lock = write(Path("old/uv.lock"), workspace().read_text())
    good = UserEnvironment(UserRun(), "3.12", requirements=[lock], parts=Parts(package="api"), skip=["a"])
    assert for_its_pins(good).skip == ("a", "common")
