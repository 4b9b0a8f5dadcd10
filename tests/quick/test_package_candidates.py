"""Which changes of packages the search proposes, and in what order, from a made-up index."""

import itertools
import random
import re
from dataclasses import replace
from datetime import date, timedelta

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from judgements import judgement
from tlslab.environments.dependencies import dependency_of
from tlslab.fixes.candidate import FaultContext
from tlslab.fixes.priority import Tier
from tlslab.fixes.project_files import ProjectFiles
from tlslab.fixes.versions import add_or_remove, interpreters, other_releases, suspect_interpreter
from tlslab.results.model import Frame
from tlslab.spec.cell import Cell, Label, Recipe
from tlslab.spec.change import OtherOpenSSL, OtherPython, Pin, applied
from tlslab.spec.release import Hooks, Listing, Package

CELL = Cell(Label("app.py"), Recipe("3.9"))


class Catalog:
    def __init__(self):
        self.packages, self.code, self.asked = {}, {}, set()

    def add(self, release, day, *requires, code="", extra=None, modules=()):
        name, version = release.split()
        needs = [dependency_of(Requirement(text)) for text in requires]
        needs += [dependency_of(Requirement(text), key) for key, text in (extra or {}).items()]
        modules = frozenset([name, *modules])
        package = Package(Version(version), date.fromisoformat(day), name, tuple(needs), modules)
        self.packages[name, package.version] = package
        self.code[name, package.version] = code

    def releases(self, name):
        self.asked.add(name)
        return sorted((p for p in self.packages.values() if p.name == name), key=lambda p: p.version)

    def package(self, name, version):
        return self.packages.get((name, version))

    def installed(self, pins):
        self.last_installed = {name: self.packages[name, Version(version)] for name, version in pins.items()}
        return self.last_installed

    def history(self, name):
        return [Listing(one.version, one.day) for one in self.releases(name)]

    def locked(self):
        return self.last_installed

    def hooks(self, name, version):
        return Hooks()

    def vulnerabilities(self, name, version):
        return []

    def contains(self, name, version, files, patterns):
        code = self.code[name, version]
        return re.search(files, f"{name}/__init__.py") and all(re.search(one, code) for one in patterns)

    def interpreters(self):
        return {"3.8.5": ["1.1.1w"], "3.9.0": ["1.1.1w", "3.0.9"], "3.10.2": ["3.0.9"], "3.11.1": ["3.0.9"]}

    def installs_on(self, python, pins):
        return python != "3.11.1"


@pytest.fixture
def catalog():
    made = Catalog()
    made.add("client 1.0", "2021-01-01", "wire", extra={"fast": "speedup", "test": "pytest"})
    made.add("client 1.1", "2023-02-01", "wire")
    made.add("client 2.0", "2024-01-01", "wire>=2")
    for version, day in [("1.0", "2020-12-01"), ("1.1", "2021-06-01"), ("1.2", "2022-01-01")]:
        made.add(
            f"wire {version}",
            day,
            code="class Pool:\n def get(self, a=(), retry=1): pass\n size = 1\nOLD = 1",
        )
    made.add("wire 2.0", "2023-01-01", code="class Pool:\n def get(self): retry = 1")
    made.add("wire 2.1", "2023-06-01", code="class Pool:\n def get(self): pass")
    for version, day in [("1.0", "2021-01-01"), ("2.0", "2023-01-01")]:
        made.add(f"idle {version}", day)
    return made


def context(catalog, pins, error="ValueError: no", stack=("client",), source=b"import client", **more):
    frames = [Frame(file=f"{name}/__init__.py", line=1, owner="package") for name in stack]
    keys = {"python": "3.9.0", "packages": dict(pin.split("==") for pin in pins.split())} | more
    result = judgement(verdict="error", error=error, error_stack=frames, **keys)
    return FaultContext(CELL, result, {"app.py": source}, "app.py", catalog)


def names(source, given, count=None):
    return [candidate.name for candidate in itertools.islice(source.propose(given), count)]


def neighbours(given, count=None):
    return [candidate.name for candidate in itertools.islice(interpreters.neighbours(given), count)]


def move_to(pin, given):
    return next(one for one in other_releases.propose(given) if one.name.split()[0] == pin)


def first_of(name, given):
    return next(one for one in other_releases.propose(given) if one.name.startswith(name))


def test_the_older_package_goes_on_and_then_the_newer_goes_back_as_far_as_is_safe(catalog):
    given = context(catalog, "client==1.0 wire==2.0 idle==1.0", modules=["client", "wire"])
    assert names(other_releases, given, 3) == ["client==2.0", "client==1.1", "wire==1.2"]
    assert "idle" not in " ".join(names(other_releases, given)) and "idle" not in catalog.asked


def test_a_move_says_what_points_at_its_package(catalog):
    given = context(catalog, "client==1.0 wire==2.0")
    assert first_of("client", given).observation == "client raised the error"
    assert first_of("wire", given).observation.endswith("error, and wire has a declared link to it")


def test_a_linked_package_stays_unless_its_dates_make_it_a_suspect(catalog):
    assert "wire" not in " ".join(names(other_releases, context(catalog, "client==1.1 wire==2.0")))


def test_the_maker_of_an_object_on_the_failing_line_is_a_suspect(catalog):
    source = b"import client, idle\npool = idle.Pool()\npool.get(1)\n"
    given = context(catalog, "client==1.0 idle==1.0", "TypeError: no arguments", (), source)
    line = Frame(file="app.py", line=3, code="pool.get(1)", owner="script")
    given = replace(given, result=given.result.but(error_stack=[line]))
    assert [(one.name, one.observation) for one in other_releases.propose(given)] == [
        ("idle==2.0", "the line of the fault uses idle")
    ]


def test_ordinary_output_points_at_no_package(catalog):
    given = context(catalog, "client==1.0 idle==1.0", stack=(), output="3 workers are idle")
    assert names(other_releases, given) == names(add_or_remove, given) == []


def test_a_package_is_given_up_after_a_few_releases_with_the_same_fault(catalog):
    for number in range(30):
        catalog.add(f"solo {number // 10}.{number % 10}", str(date(2021, 1, 1) + timedelta(days=60 * number)))
    fruitless = []
    given = replace(context(catalog, "solo==1.5", stack=("solo",)), fruitless=fruitless)
    fruitless.extend(other_releases.propose(given))
    assert 4 <= len(fruitless) <= 8 < len(names(other_releases, replace(given, fruitless=())))
    assert {"solo==2.9", "solo==1.4"} <= {one.name for one in fruitless}


def test_a_move_brings_the_smaller_ones_nearest_first_and_only_those_as_safe_as_itself(catalog):
    catalog.add("wire 0.9", "2020-06-01")
    given = context(catalog, "client==1.0 wire==2.1", stack=("client", "wire"))
    safe, unsafe = move_to("wire==1.2", given), move_to("wire==0.9", given)
    assert [(one.name, one.safety.is_safe) for one in safe.lesser_moves()] == [("wire==2.0", True)]
    assert safe.safety.is_safe and safe.priority.chance > unsafe.priority.chance
    assert [one.name for one in unsafe.lesser_moves()] == ["wire==1.1", "wire==1.0"]
    for one in (unsafe, *unsafe.lesser_moves()):
        (caution,) = one.safety.cautions
        assert f"back from 2.1 to {one.name.removeprefix('wire==')}," in caution


def test_after_a_first_step_no_caution_is_declared_since_the_move_may_only_undo_a_part_of_it(catalog):
    given = context(catalog, "client==1.0 wire==2.1")
    given = replace(given, cell=Pin("wire==2.1").apply(CELL))
    assert all(one.safety.is_safe for one in other_releases.propose(given))


@pytest.mark.parametrize(
    "error",
    [
        "ImportError: cannot import name 'OLD' from 'wire' (/a/idle/site-packages/wire/__init__.py)",
        "ImportError: cannot import name OLD",
        "AttributeError: module 'wire' has no attribute 'OLD'",
        "AttributeError: 'Pool' object has no attribute 'size'",
        "TypeError: Pool.get() got an unexpected keyword argument 'retry'",
        "TypeError: get() got an unexpected keyword argument 'retry'",
    ],
)
def test_the_nearest_release_with_a_missing_name_is_the_first_of_its_package(catalog, error):
    first = first_of("wire", context(catalog, "client==1.0 wire==2.1 idle==1.0", error))
    assert (first.name, list(first.lesser_moves())) == ("wire==1.2", [])


def test_a_name_that_only_prose_mentions_is_still_missing(catalog):
    catalog.code["wire", Version("2.1")] = '"""Use it as OLD was used."""'
    given = context(catalog, "client==1.0 wire==2.1", "AttributeError: module 'wire' has no attribute 'OLD'")
    assert first_of("wire", given).note == "its code has `OLD`"


def test_smaller_moves_bring_their_dependents_too(catalog):
    catalog.add("wire 0.9", "2020-06-01")
    move = move_to("wire==0.9", context(catalog, "client==2.0 wire==2.1", stack=("client", "wire")))
    assert [step.name for step in move.lesser_moves()] == ["wire==1.1 client==1.0", "wire==1.0 client==1.0"]


def test_the_least_of_a_move_is_what_it_takes_back_of_another_package(catalog):
    catalog.add("client 1.2", "2024-02-01", "wire<2")
    move = move_to("client==1.2", context(catalog, "client==1.1 wire==2.0"))
    assert [move.name, *(one.name for one in move.lesser_moves())] == ["client==1.2 wire==1.2", "wire==1.2"]


def test_a_declared_conflict_is_ended_first(catalog):
    assert names(other_releases, context(catalog, "client==2.0 wire==1.0"), 1) == ["wire==2.0"]


def test_what_the_failing_package_refuses_moves_before_that_package_does(catalog):
    catalog.add("client 0.9", "2020-12-15", "wire<2")
    assert names(other_releases, context(catalog, "client==0.9 wire==2.1"), 1) == ["wire==1.2"]


def test_a_package_older_than_its_python_is_upgraded_first(catalog):
    assert names(other_releases, context(catalog, "client==1.0 wire==1.0", python="3.11.1"), 1) == [
        "client==1.1"
    ]


def test_a_dependent_that_refuses_a_move_goes_with_it_as_one_change(catalog):
    given = context(catalog, "client==2.0 wire==2.1", "AttributeError: module 'wire' has no attribute 'OLD'")
    move = next(
        candidate for candidate in other_releases.propose(given) if candidate.name.startswith("wire==1.2")
    )
    assert len(move.changes) == 1
    assert applied(CELL, move.changes).environment.install == ("wire==1.2", "client==1.0")


@pytest.mark.parametrize("seed", range(25))
def test_candidates_are_distinct_real_and_ordered_and_bundled_pins_accept_each_other(seed):
    chance, catalog, letters = random.Random(seed), Catalog(), "abcde"
    for at, name in enumerate(letters):
        for major in range(1, 6):
            day = date(2018, 1, 1) + timedelta(days=365 * major + chance.randrange(300))
            below = chance.sample(letters[at + 1 :], min(2, 4 - at))
            needs = [
                f"{other}>={chance.randint(1, min(major, 3))},<={chance.randint(3, 5)}" for other in below
            ]
            catalog.add(f"{name} {major}", str(day), *needs)
    pins = dict.fromkeys(letters, "3")
    given = context(catalog, " ".join(f"{name}==3" for name in letters), stack=chance.sample(letters, 2))
    found = list(other_releases.propose(given))
    keys = [candidate.priority.key for candidate in found]
    assert len({candidate.name for candidate in found}) == len(found) > 5
    assert keys == sorted(keys) and keys[0] >= other_releases.BEST.key
    for candidate in found:
        moved = dict(pin.split("==") for pin in applied(CELL, candidate.changes).environment.install)
        after = catalog.installed(pins | moved)
        assert "3" not in moved.values()
        if len(candidate.changes) == 1 < len(moved):
            assert all(
                one.accepts(other.name, other.version) for one in after.values() for other in after.values()
            )


def test_what_the_script_needs_is_not_removed(catalog):
    found = names(
        add_or_remove, context(catalog, "client==1.0 wire==1.0 idle==1.0", stack=("client", "idle"))
    )
    assert [name for name in found if name.startswith("remove")] == ["remove idle"] == found[:1]


def test_the_removal_of_what_another_file_imports_comes_later_and_says_why(catalog):
    given = context(catalog, "client==1.0 wire==1.0 idle==1.0", stack=("client", "idle"))
    shared = replace(given, nearby=ProjectFiles(edits={"nightly.py": b"import idle"}))
    alone, beside = (
        next(c for c in add_or_remove.propose(one) if "idle" in c.name) for one in (given, shared)
    )
    assert beside.safety.cautions == ("it removes idle, which nightly.py:1 imports",)
    assert alone.safety.is_safe and beside.priority.chance < alone.priority.chance


def test_a_removal_takes_along_what_would_bring_the_package_back(catalog):
    catalog.add("plugin 1.0", "2021-01-01", "idle")
    given = context(catalog, "client==1.0 wire==1.0 idle==1.0 plugin==1.0", stack=("client", "idle"))
    (change,) = next(one for one in add_or_remove.propose(given) if "idle" in one.name).changes
    assert change.apply(CELL).environment.remove == ("idle", "plugin")


def test_an_optional_package_outside_its_declared_range_is_moved_into_it(catalog):
    catalog.add("client 3.0", "2021-01-01", extra={"fast": "idle>=2"})
    assert names(other_releases, context(catalog, "client==3.0 idle==1.0"), 3).count("idle==2.0") == 1


def test_only_a_declared_package_is_added_and_never_the_name_in_an_import(catalog):
    for module in ("speedup", "stranger"):
        catalog.add(f"{module} 1.0", "2021-01-01")
    given = context(catalog, "client==1.0 wire==1.0", "ImportError: No module named 'stranger'")
    assert names(add_or_remove, given) == []


@pytest.mark.parametrize(
    "error",
    [
        "ImportError: No module named 'speedup'",
        "AttributeError: 'Lock' object has no attribute '_speedup_lock'",
        "RuntimeError: install 'client[fast]'",
    ],
)
def test_an_extra_is_added_if_the_run_names_it(catalog, error):
    (added,) = add_or_remove.propose(context(catalog, "client==1.0 wire==1.0", error))
    assert added.changes[0].requirement == "client[fast]==1.0" and "not installed" in added.observation


def test_an_extra_for_developers_is_never_added_whatever_its_name(catalog):
    catalog.add("client 3.0", "2021-01-01", extra={"all": "mypy", "test": "mock"})
    for module in ("mypy", "mock"):
        assert names(add_or_remove, context(catalog, "client==3.0", f"No module named '{module}'")) == []


def test_setuptools_is_added_at_a_release_that_has_the_missing_module(catalog):
    catalog.add("setuptools 50.0", "2020-09-01", modules=["pkg_resources"])
    catalog.add("setuptools 60.0", "2022-01-01", modules=["pkg_resources"])
    catalog.add("setuptools 90.0", "2023-01-01")
    given = context(catalog, "client==2.0 wire==2.0", "ModuleNotFoundError: No module named 'pkg_resources'")
    assert names(add_or_remove, given) == ["setuptools==60.0"]


def test_other_interpreters_keep_the_rest_where_they_can_and_need_the_packages_to_install(catalog):
    given = context(catalog, "wire==1.0", openssl="OpenSSL 1.1.1w  11 Sep 2023")
    assert neighbours(given) == ["Python 3.8.5", "Python 3.10.2 with OpenSSL 3.0.9", "OpenSSL 3.0.9"]
    given = replace(given, result=given.result.but(error="SSLError: unsupported protocol"))
    assert neighbours(given, 1) == ["OpenSSL 3.0.9"]


@pytest.mark.parametrize(
    ("error", "stack", "tier"),
    [
        ("AttributeError: module 'ssl' has no attribute 'wrap_socket'", (), Tier.WEAK),
        ("AttributeError: module 'ssl' has no attribute 'wrap_socket'", ("wire",), Tier.LAST_RESORT),
        ("SSLError: [SSL: DH_KEY_TOO_SMALL] dh key too small", ("wire",), Tier.WEAK),
        ("ZeroDivisionError: division by zero", (), None),
        ("ValueError: no", ("wire",), None),
    ],
)
def test_an_interpreter_is_tried_only_if_the_fault_points_at_it(catalog, error, stack, tier):
    given = context(catalog, "wire==1.0", error, stack, openssl="OpenSSL 1.1.1w")
    assert {one.priority.tier for one in suspect_interpreter.propose(given)} == {tier} - {None}


def test_a_name_that_the_ssl_module_lost_points_at_python_before_openssl(catalog):
    error = "AttributeError: module 'ssl' has no attribute 'wrap_socket'"
    given = context(catalog, "wire==1.0", error, (), openssl="OpenSSL 1.1.1w")
    assert neighbours(given, 1) == ["Python 3.8.5"]


@pytest.mark.parametrize(
    ("change", "is_older"),
    [
        (OtherPython("3.8.20"), True),
        (OtherPython("3.9"), False),
        (OtherPython("3.10.2"), False),
        (OtherOpenSSL("1.1.1d"), True),
        (OtherOpenSSL("1.1.1"), False),
        (OtherOpenSSL("3.0.9"), False),
    ],
)
def test_an_older_interpreter_is_unsafe(change, is_older):
    before = judgement(verdict="error", python="3.9.7", openssl="OpenSSL 1.1.1w  11 Sep 2023")
    assert bool(list(interpreters.cautions(before, [change]))) == is_older
