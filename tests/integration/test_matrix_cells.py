"""What the cells of a grid have, and which are impossible, with an index on loopback."""

import pytest

from fake_grid import CONCURRENT, SERIAL, FakeLab, packages, verdicts
from package_index import Index
from support import write

LINUX = "manylinux1_x86_64"
TAGS = {"2.7": f"cp27-cp27mu-{LINUX}", "3.7": f"cp37-cp37m-{LINUX}", "3.9": f"cp39-cp39-{LINUX}"}
TAGS["3.12"] = f"cp312-cp312-{LINUX}"


def add_compiled(index, release, day, pythons, *requires):
    index.add_sdist(release, day, *requires, is_static=True)
    for python in pythons.split():
        index.add(release, day, *requires, tag=TAGS[python])


@pytest.fixture
def lab(tmp_path):
    with Index(tmp_path / "index") as index:
        add_compiled(index, "fiber 1.0", "2018-09-01", "2.7 3.7")
        add_compiled(index, "fiber 2.0", "2020-08-01", "2.7 3.7 3.9")
        add_compiled(index, "fiber 3.0", "2023-06-01", "3.7 3.9 3.12")
        add_compiled(index, "fiber 3.1", "2023-09-01", "3.7 3.9 3.12")
        add_compiled(index, "hub 1.0", "2019-01-01", "2.7 3.7", "fiber>=1")
        add_compiled(index, "hub 2.0", "2020-11-01", "2.7 3.7 3.9", "fiber>=2")
        add_compiled(index, "hub 3.0", "2023-11-01", "3.9 3.12", "fiber>=3")
        for version, day in (("1.0", "2018-08-01"), ("1.5", "2020-01-01"), ("2.0", "2023-01-01")):
            index.add(f"pool {version}", day)
            index.add(f"names {version}", day)
        index.add("client 1.0", "2018-12-01", "pool<1.5", "names<2", "names>=1.5; extra == 'more'")
        index.add("client 2.0", "2020-06-01", "pool<2", "names")
        index.add("client 3.0", "2023-05-01", "pool", "names", **{"requires-python": ">=3.8"})
        index.add("shim 1.0", "2019-01-01", "hub")
        yield FakeLab(tmp_path, index)


def test_each_value_has_the_companions_of_its_own_day_whatever_the_other_axes_are(lab):
    found = packages(lab.matrix("--python 3.7 hub=1.0,2.0 pool=1.0,2.0"))
    assert {values: has["fiber"] for values, has in found.items()} == {
        "1.0 1.0": "1.0",
        "1.0 2.0": "1.0",
        "2.0 1.0": "2.0",
        "2.0 2.0": "2.0",
    }


def test_a_release_that_is_not_for_the_python_is_impossible(lab):
    assert verdicts(lab.matrix("python=3.7,3.9 hub=1.0,2.0 client=3.0")) == {
        "3.7 1.0 3.0": "client 3.0 requires Python >=3.8",
        "3.7 2.0 3.0": "client 3.0 requires Python >=3.8",
        "3.9 1.0 3.0": "hub 1.0 has wheels for other Pythons, and none for Python 3.9",
        "3.9 2.0 3.0": "concurrent",
    }
    assert {has["hub"] for has in lab.made} == {"2.0"}


def test_a_conflict_between_axes_is_impossible_and_none_stays_none(lab):
    run = lab.matrix("--python 3.7 client=none,1.0 pool=none,1.0,1.5")
    assert verdicts(run)["1.0 1.5"] == "client 1.0 requires pool<1.5, and the cell has 1.5"
    assert verdicts(run)["1.0 none"] == "client 1.0 requires pool<1.5, and the cell leaves it out"
    assert packages(run)["none none"] == {} and packages(run)["none 1.5"] == {"pool": "1.5"}


def test_a_package_that_a_pin_requires_cannot_be_left_out(lab):
    run = lab.matrix("--python 3.7 hub=none,1.0", ["shim==1.0"])
    assert verdicts(run) == {"none": "shim 1.0 requires hub, and the cell leaves it out", "1.0": "concurrent"}


def test_a_pin_of_the_users_holds_in_every_cell(lab):
    run = lab.matrix("python=3.7,3.12 hub=1.0,2.0,3.0", ["fiber==2.0"])
    assert {has["fiber"] for has in packages(run).values()} == {"2.0"}
    assert verdicts(run)["3.12 3.0"] == "fiber 2.0 has wheels for other Pythons, and none for Python 3.12"
    refused = lab.matrix("--python 3.9 hub=2.0,3.0", ["fiber==2.0"])
    assert verdicts(refused)["3.0"] == "hub 3.0 requires fiber>=3, and you pin 2.0"


def test_a_pin_that_came_with_the_users_own_release_goes_with_it(lab):
    run = lab.matrix("--python 3.7 python=3.7,3.9 hub=1.0..3.0", ["hub==2.0", "fiber==3.0"])
    found = {values: has["fiber"] for values, has in packages(run).items()}
    assert found == {"3.7 1.0": "1.0", "3.7 2.0": "3.0", "3.9 2.0": "3.0", "3.9 3.0": "3.0"}


def test_a_pin_that_must_move_to_another_python_is_not_its_first_wheel(lab):
    run = lab.matrix("--python 3.7 python=3.7,3.12 hub=1.0,3.0", ["hub==1.0", "fiber==1.0"])
    assert packages(run)["3.12 3.0"]["fiber"] == "3.1"


def test_on_a_newer_python_pure_companions_come_from_its_day(lab):
    found = packages(lab.matrix("python=3.7,3.12 client=2.0"))
    assert (found["3.7 2.0"]["names"], found["3.12 2.0"]["names"]) == ("1.5", "2.0")


def test_a_companion_of_two_values_is_one_that_both_accept(lab):
    lab.index.add("other 1.0", "2023-02-01", "names>=1.5")
    lab.index.add("other 2.0", "2023-03-01", "names>=2")
    run = lab.matrix("--python 3.7 client=1.0 other=1.0,2.0")
    assert packages(run)["1.0 1.0"]["names"] == "1.5"
    assert "client 1.0 requires names<2 and other 2.0 requires names>=2" in verdicts(run)["1.0 2.0"]


def test_the_extras_of_a_varied_package_are_kept(lab):
    assert packages(lab.matrix("--python 3.7 client=1.0", ["client[more]==2.0"]))["1.0"]["names"] == "1.5"


def test_a_conflict_among_the_users_own_pins_makes_no_cell_impossible(lab):
    run = lab.matrix("--python 3.7 hub=1.0,2.0", ["client==1.0", "pool==2.0"])
    assert set(verdicts(run).values()) == {"concurrent"}


def test_the_users_own_releases_stand_as_written_though_they_conflict(lab):
    run = lab.matrix("--python 3.7 client=1.0,2.0", ["client==1.0", "pool==1.5", "names==1.0"])
    assert packages(run)["1.0"]["pool"] == "1.5" and "Your own cell is concurrent." in run.prose
    both = lab.matrix("--python 3.7 client=1.0 pool=1.5,2.0", ["client==1.0", "pool==1.5"])
    assert verdicts(both) == {
        "1.0 1.5": "concurrent",
        "1.0 2.0": "client 1.0 requires pool<1.5, and the cell has 2.0",
    }


def test_a_replaced_pin_is_named_beside_the_rule_and_the_nearest_cell(lab):
    lab.behave = lambda has: SERIAL if has["fiber"] == "3.0" else CONCURRENT
    said = lab.matrix("--python 3.7 hub=1.0,2.0", ["hub==2.0", "fiber==3.0"]).prose
    assert "With hub 1.0, other releases replace your pins of fiber" in said
    assert "has hub 1.0 (you have 2.0). It also has fiber 1.0 (you have 3.0)." in said


def test_a_cell_with_other_companions_than_repro_takes_is_not_called_the_users_own(lab):
    said = lab.matrix("--python 3.7 hub=1.0,2.0", ["hub==1.0", "names==2.0"]).prose
    assert "but it has fiber 1.0 (you have 2.0)" in said and "Your own cell" not in said


def test_an_unpinned_package_gets_a_release_that_supports_the_python(lab):
    lab.index.add("setuptools 58.1.0", "2018-01-01")
    assert packages(lab.matrix("python=2.7 pool=1.0", ["hub"]))["2.7 1.0"]["hub"] == "2.0"
    add_compiled(lab.index, "fiber 4.0", "2024-06-01", "3.12")
    assert packages(lab.matrix("python=3.9 pool=1.0", ["fiber"]))["3.9 1.0"]["fiber"] == "3.1"


def test_a_python_with_no_build_for_an_openssl_is_impossible(lab):
    run = lab.matrix("python=2.7,3.9 openssl=1.1.1..3.0")
    assert verdicts(run)["2.7 3.0"] == "conda-forge has no build of Python 2.7 for OpenSSL 3.0"
    assert {(has["python"], has["openssl"]) for has in lab.made} == {
        *(("2.7", "1.1.1w"), ("3.9", "1.1.1w"), ("3.9", "3.0.20"))
    }


@pytest.mark.parametrize(
    ("axis", "values"),
    [
        ("pool=2.0..1", ["1", "1.5", "2.0"]),
        ("pool=2.0,NONE,1.0..1.5,2", ["none", "1.0", "1.5", "2.0"]),
        ("python=3.7..3.9", ["3.7", "3.8", "3.9"]),
        ("python=3.8.20..3.9", ["3.8.20", "3.9.1", "3.9.23"]),
        ("python=3.12,3.9,3.9.1", ["3.9.1", "3.9", "3.12"]),
    ],
)
def test_values_are_expanded_and_ordered(lab, axis, values):
    assert list(verdicts(lab.matrix(f"--python 3.7 --budget 0 {axis}"))) == values


def test_with_no_axes_it_varies_the_interpreter_and_the_clients_that_are_installed(lab):
    for minor in range(10):
        lab.index.add(f"urllib3 1.{minor}.0", f"201{minor}-01-01")
        lab.index.add(f"urllib3 1.{minor}.1", f"201{minor}-02-01")
    lab.index.add("pyopenssl 19.0.0", "2019-01-01")
    run = lab.matrix("--python 3.8 --budget 0", ["urllib3==1.3.0", "pyopenssl==19.0.0", "pool==1.0"])
    axes = {axis["name"]: axis["values"] for axis in run.results["matrix"]["axes"]}
    assert axes == {
        "python": ["3.7", "3.8", "3.9", "3.12"],
        "openssl": ["1.1.1", "3.0", "3.5"],
        "pyopenssl": ["none", "19.0.0"],
        "urllib3": ["1.2.1", "1.3.0", "1.5.1", "1.7.1", "1.9.1"],
    }


def test_the_default_pythons_are_those_that_the_script_is_for(lab):
    write(
        lab.folder / "inline.py",
        '# /// script\n# requires-python = ">=3.8,<3.10"\n# dependencies = []\n# ///\n',
    )
    assert (
        "--vary python=3.8,3.9 " in lab.tlslab("matrix", "inline.py", "--python", "3.8", "--budget", "0").err
    )


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("--python 3.7 poool=1.0", "the package index has no project 'poool'"),
        ("--python 3.7 pool=1.0..1.7", "pool has no release 1.7. The nearest are 1.0, 1.5, 2.0."),
        ("python=3.7,3.99", "conda-forge has no Python 3.99"),
        ("python=3.7..3.99", "conda-forge has no Python 3.99. Its series are 2.7, 3.7"),
        ("pool=1.0", "matrix needs --python V"),
        ("--python 3.7 pool=1.0 --skip pool", "pool is left out"),
        ("--python 3.7 pool=1.0 --shard 1/2", "--shard needs --all"),
        ("--python 3.7 server=tls1O", "The nearest are: tls10"),
        ("--python 3.7 variant=a", "goes with a STAGE"),
    ],
)
def test_bad_axes_are_refused_before_any_run(lab, line, said):
    assert said in lab.matrix(line, status=2).err and not lab.made


def test_a_grid_with_no_possible_cell_says_why(lab):
    run = lab.matrix("python=3.9,3.12 hub=1.0", status=2)
    assert "No cell is possible" in run.prose and "hub 1.0 has wheels for other" in run.prose
