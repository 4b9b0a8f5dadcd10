"""Locks, made from a package index on loopback that gives dates."""

import pytest

from package_index import Index
from tlslab.base.errors import UsageError
from tlslab.environments.index_catalog import IndexCatalog
from tlslab.environments.locking import Locker
from tlslab.environments.unavailable import Unavailable, Unbuildable, Unreachable
from tlslab.spec.cell import Recipe


@pytest.fixture
def index(tmp_path):
    with Index(tmp_path / "index") as server:
        for version, day in (("1.0", "2020-01-01"), ("1.5", "2021-01-01"), ("2.0", "2024-01-01")):
            server.add(f"low {version}", day)
        server.add("high 1.0", "2020-06-01", "low<2", "more; extra == 'fast'")
        server.add("high 2.0", "2024-02-01", "low>=2", "more")
        server.add("more 1.0", "2019-01-01")
        server.add("more 2.0", "2025-01-01")
        yield server


@pytest.fixture
def lock(downloads, index):
    def make(*requirements, python="3.7.2", **more):
        return Locker(downloads()).lock(
            Recipe(python, None, requirements, **{"indexes": index.indexes} | more)
        )

    return make


@pytest.mark.parametrize("python", ["2.7.15", "3.7.2"])
def test_what_a_freeze_lacks_comes_from_its_own_time_and_is_noted(lock, python):
    made = lock("high==1.0", python=python)
    assert made.packages == {"high": "1.0", "low": "1.0"}
    assert made.notes == ("needed but not pinned, so added, as near to 2020-06-01 as fits: low==1.0",)


def test_a_dependency_that_did_not_exist_yet_is_the_next_that_fits(lock, index):
    index.add("early 1.0", "2019-06-01", "low")
    assert lock("early==1.0").packages["low"] == "1.0"


def test_a_dependency_that_cannot_be_had_is_named(lock, index):
    index.add("odd 1.0", "2020-01-01", "low>5")
    with pytest.raises(Unavailable, match="low: no release was found that meets low>5"):
        lock("odd==1.0")


def test_below_3_6_loose_lines_are_resolved_together(lock):
    assert lock("high", "low<2", python="2.7.15").packages == {"high": "1.0", "low": "1.5"}


def test_setuptools_is_present_where_pip_freeze_hides_it(lock, index):
    index.add("setuptools 47.1.0", "2020-05-28")
    made = lock("low==1.0")
    assert [file.pin for file in made.pypi] == ["low==1.0", "setuptools==47.1.0"]
    assert made.packages == {"low": "1.0"}
    assert made.notes_for(["low"]) == [] and "setuptools==47.1.0 was" in made.notes_for(["pkg_resources"])[0]
    for other in (lock("low==1.0", python="3.12.0"), lock("low==1.0", skip=("setuptools",))):
        assert [file.pin for file in other.pypi] == ["low==1.0"]


def test_an_upgrade_stays_within_what_dependents_declare(lock):
    made = lock("high==1.0", "low==1.0", install=("low",))
    assert (made.packages["low"], made.conflicts) == ("1.5", ())


def test_a_pin_that_a_dependent_refuses_is_installed_with_a_warning(lock):
    made = lock("high==1.0", "low==1.0", install=("low==2.0",))
    assert made.conflicts == ("conflict: high 1.0 requires low<2, but low==2.0 is installed, as pinned",)


def test_a_pin_brings_what_it_needs_from_its_own_time(downloads, index):
    before = Recipe("3.7.2", None, ("high==1.0", "low==1.0"), indexes=index.indexes)
    changed = Locker(downloads()).changed_pins(before, before.but(install=("high==2.0",)))
    assert changed == {"high": "2.0", "low": "2.0", "more": "1.0"}


def test_pins_as_written_get_nothing_added_or_moved(lock):
    assert lock("high==2.0", "low==1.0").packages == {"high": "2.0", "low": "1.0", "more": "1.0"}
    made = lock("high==2.0", "low==1.0", as_written=True)
    assert made.packages == {"high": "2.0", "low": "1.0"} and len(made.conflicts) == 1


def test_a_constraint_keeps_the_extras_and_holds_for_what_is_added(lock):
    made = lock("high[fast]==1.0", constraints=("high<2", "low>1"))
    assert made.packages == {"high": "1.0", "low": "1.5", "more": "1.0"}


def test_two_pins_of_one_package_are_each_named_once(lock):
    with pytest.raises(UsageError, match=r"low is pinned to both 1\.0 and 1\.5\. Keep"):
        lock("low==1.0", "low==1.0", "low==1.5")


def test_an_sdist_made_on_python_2_asks_no_backport_of_python_3(lock, index):
    index.add_sdist("compat 1.0", "2016-01-01", "enum34")
    for release in ("enum34 1.0", "setuptools 44.1.1", "setuptools 50.3.2"):
        index.add(release, "2015-01-01")
    assert lock("compat==1.0", python="3.5.6").packages == {"compat": "1.0"}
    assert "enum34" in lock("compat==1.0", python="2.7.15").packages


def test_an_sdist_made_on_python_3_gets_what_its_setup_adds_for_python_2(lock, index):
    setup = """
        if sys.version_info < (3, 4):
            # as of 3.4 it is built in
            install_requires.append('low>=1')
        tests_require.append('more')
    """
    index.add_sdist("loop 1.0", "2020-02-01", setup=setup)
    for release in ("setuptools 44.1.1", "setuptools 68.0.0"):
        index.add(release, "2015-01-01")
    assert lock("loop==1.0", python="2.7.15").packages == {"loop": "1.0", "low": "1.0"}
    assert lock("loop==1.0").packages == {"loop": "1.0"}


def test_an_upgrade_is_not_remembered_while_the_index_answers(lock, index, capsys):
    assert lock("low==1.0", install=("low",)).packages["low"] == "2.0"
    index.add("low 3.0", "2025-01-01")
    assert lock("low==1.0", install=("low",)).packages["low"] == "3.0"
    index.is_down = True
    assert lock("low==1.0", install=("low",)).packages["low"] == "3.0"
    assert "does not answer" in capsys.readouterr().err
    with pytest.raises(Unreachable):
        lock("low==1.0", install=("low==1.5",))


def test_a_lock_is_remembered_for_its_own_index(lock, index, tmp_path):
    first = lock("low==1.0")
    with Index(tmp_path / "other") as other:
        other.add("low 1.0", "2020-01-01", "absent; extra == 'other'")
        assert lock("low==1.0", indexes=other.indexes).id != first.id
    index.files.clear()
    assert lock("low==1.0").id == first.id


def test_a_pin_matches_a_local_version_and_a_withdrawn_file_comes_last(lock, index):
    index.add("big 2.1.0+cpu", "2020-01-01")
    index.add("redone 1.0", "2020-01-01", tag="py3-none-any", yanked="broken")
    index.add("redone 1.0", "2020-01-02", tag="1-py3-none-any")
    files = [file.file for file in lock("big==2.1.0", "redone==1.0").pypi]
    assert files == ["big-2.1.0+cpu-py2.py3-none-any.whl", "redone-1.0-1-py3-none-any.whl"]


def test_the_catalog_offers_only_releases_that_should_install(downloads, lock, index):
    index.add_sdist("fast 1.0", "2018-01-01")
    index.add("fast 2.0", "2019-01-01", tag="cp37-cp37m-manylinux1_x86_64")
    index.add("fast 2.1", "2019-02-01", tag="cp37-cp37m-manylinux1_x86_64", yanked=True)
    index.add("fast 3.0", "2020-01-01", tag="cp38-cp38-manylinux1_x86_64")
    index.add_sdist("fast 3.0", "2020-01-01")
    catalog = IndexCatalog(downloads(), Recipe("3.7.2", indexes=index.indexes), lock("fast==2.0"))
    assert [str(release.version) for release in catalog.releases("fast")] == ["1.0", "2.0"]
    fast = catalog.installed({"Fast": "2.0"})["fast"]
    assert (str(fast.day), fast.modules) == ("2019-01-01", {"fast", "fast.core"})
    assert [catalog.installs_on(python, {"fast": "2.0"}) for python in ("3.7.9", "3.8.0")] == [True, False]


def test_a_wheel_for_plain_linux_installs_but_a_manylinux_one_comes_first(lock, index):
    index.add("own 1.0", "2020-01-01", tag="cp37-cp37m-linux_x86_64")
    index.add("both 1.0", "2020-01-01", tag="cp37-cp37m-linux_x86_64")
    index.add("both 1.0", "2020-01-01", tag="cp37-cp37m-manylinux1_x86_64")
    for lines in (("own==1.0", "both==1.0"), ("own", "both")):
        assert sorted(file.file for file in lock(*lines).pypi) == [
            "both-1.0-cp37-cp37m-manylinux1_x86_64.whl",
            "own-1.0-cp37-cp37m-linux_x86_64.whl",
        ]


@pytest.fixture
def with_setuptools(index):
    for version, day in (("40.0", "2018-07-01"), ("50.0", "2020-09-01"), ("68.0", "2023-06-01")):
        index.add(f"setuptools {version}", day)
    index.add("setuptools 80.0", "2023-07-01")


def test_a_later_wheel_is_chosen_before_an_sdist_that_its_project_had_left_behind(
    lock, index, with_setuptools
):
    index.add_sdist("fast 1.0", "2016-01-01")
    index.add_sdist("fast 2.0", "2020-01-01")
    index.add("fast 2.0", "2020-01-01", tag="cp36-cp36m-manylinux1_x86_64")
    index.add("fast 3.0", "2021-01-01", tag="cp37-cp37m-manylinux1_x86_64")
    index.add("app 1.0", "2019-01-01", "fast")
    index.add("app 2.0", "2020-06-01", "fast")
    index.add("app 3.0", "2020-06-01", "fast>1,<3")
    chosen = [lock(f"app=={version}").packages["fast"] for version in ("1.0", "2.0", "3.0")]
    assert chosen == ["1.0", "3.0", "2.0"]


def test_an_sdist_is_built_with_the_setuptools_of_the_freezes_time(lock, index, with_setuptools):
    index.add_sdist("old 1.0", "2019-01-01", "low")
    index.add_sdist("new 1.0", "2023-06-15")

    def builds(made):
        sdists = [file for file in made.pypi if not file.is_wheel]
        return {f.key: (f.built_as_of, made.builder_of(f).version, f.built_beside) for f in sdists}

    assert builds(lock("old==1.0", "low==1.0")) == {"old": ("2020-01-01", "40.0", "low==1.0")}
    assert builds(lock("old==1.0", "low==1.5")) == {"old": ("2021-01-01", "50.0", "low==1.5")}
    assert builds(lock("old==1.0", "low==2.0")) == {"old": ("2024-01-01", "68.0", "low==2.0")}
    assert builds(lock("old==1.0", "low==1.0", install=("new==1.0",))) == {
        "old": ("2020-01-01", "40.0", "low==1.0"),
        "new": ("2023-06-15", "68.0", ""),
    }


def failing_on(*pins):
    """A stand-in for a backend's build, in which these releases do not build."""

    def build(lock):
        if failed := {file.key: f"{file.version} fails" for file in lock.pypi if file.pin in pins}:
            raise Unbuildable(failed)
        return lock.packages

    return build


@pytest.mark.parametrize("python", ["2.7.15", "3.7.2"])
@pytest.mark.parametrize("line", ["app==1.0", "app", "shaky"])
def test_a_chosen_sdist_that_fails_gives_way_and_the_choice_is_remembered(
    downloads, index, with_setuptools, python, line
):
    index.add("shaky 1.0", "2019-01-01")
    for version in ("2.0", "3.0"):
        index.add_sdist(f"shaky {version}", "2020-01-01", is_static=True)
    index.add("app 1.0", "2020-06-01", "shaky")
    recipe, locker = Recipe(python, None, (line,), indexes=index.indexes), Locker(downloads())
    assert locker.lock(recipe).packages["shaky"] == "3.0"
    assert locker.built(recipe, failing_on("shaky==3.0"))["shaky"] == "1.0"
    for made in (locker.lock(recipe), Locker(downloads()).lock(recipe)):
        assert made.packages["shaky"] == "1.0" and "does not build: shaky==3.0" in made.notes[-1]


def test_a_pin_that_fails_stays_and_so_does_a_choice_with_no_other(downloads, index, with_setuptools):
    for version in ("1.0", "2.0"):
        index.add_sdist(f"shaky {version}", "2020-01-01")
    index.add("app 1.0", "2020-06-01", "shaky")

    def built(line, *failing):
        recipe = Recipe("3.7.2", None, (line,), indexes=index.indexes)
        return Locker(downloads()).built(recipe, failing_on(*failing))

    with pytest.raises(Unbuildable, match=r"shaky: 2\.0 fails"):
        built("shaky==2.0", "shaky==2.0")
    with pytest.raises(Unbuildable, match=r"shaky: 2\.0 fails"):
        built("app==1.0", "shaky==2.0", "shaky==1.0")
    assert built("app==1.0", "shaky==2.0")["shaky"] == "1.0"


def test_a_loose_sdist_that_does_not_build_on_the_hosts_python_is_still_chosen(lock, index, with_setuptools):
    index.add_sdist("aged 1.0", "2020-01-01", "low<2", setup="print 'for an old Python'")
    assert lock("aged").packages == {"aged": "1.0", "low": "1.5"}
