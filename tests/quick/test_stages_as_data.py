import re

import pytest

from support import FIXTURES, ROOT, stage, tlslab
from tlslab.base.errors import UsageError
from tlslab.commands.lock import outdated
from tlslab.engine.concurrency_limits import most_in_flight
from tlslab.environments.lock_format import read_lock, write_lock
from tlslab.spec import stage_lookup
from tlslab.spec.expand import Choices, cells_of, subjects_of
from tlslab.spec.remedies import Symptoms, applicable, known
from tlslab.spec.shard import shard

EVERY_CELL = cells_of(stage_lookup.all_stages(), Choices(pythons="all"))


def test_the_matrix_is_stages_1_to_4_on_their_default_pythons():
    ids = [cell.id for cell in cells_of(stage_lookup.select([]), Choices())]
    assert (len(ids), ids[0], ids[-1]) == (8, "1-plain/py2.7", "4-recv-into/py3.7")


@pytest.mark.parametrize("word", ["2", "pyopenssl", "2-pyopenssl", str(ROOT / "stages" / "2-pyopenssl")])
def test_a_stage_by_number_name_or_folder(word):
    assert stage_lookup.find(word).name == "2-pyopenssl"


def test_an_expectation_is_for_the_stages_own_protocol():
    two = [stage_lookup.find("2")]
    assert cells_of(two, Choices(count=7))[0].remarks.expect == "serial"
    assert cells_of(two, Choices(proto="http"))[0].remarks.expect is None


def test_explain_takes_the_cell_that_shows_the_fault():
    chosen = [subjects_of(stage_lookup.find(word), Choices())[0].id for word in ("3", "7", "9")]
    assert chosen == ["3-gevent-openssl/py3.7", "7-sni/py2.6/stdlib", "9-httpx-context/py3.10/new-3.0.2"]


@pytest.mark.parametrize("parts", [1, 2, 3, 7, 12])
def test_shards_hold_each_cell_once_and_with_its_baseline(parts):
    shards = [shard(EVERY_CELL, f"{part}/{parts}") for part in range(1, parts + 1)]
    assert sorted(cell.id for cells in shards for cell in cells) == sorted(cell.id for cell in EVERY_CELL)
    for cells in shards:
        assert {cell.sampling.baseline for cell in cells} <= {None, *(cell.id for cell in cells)}


def test_cells_in_flight_are_bounded_by_cores_and_by_memory():
    assert [most_in_flight(2, 64 * 2**30), most_in_flight(64, 2 * 2**30), most_in_flight(1, 1)] == [16, 4, 1]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("colour = 1", "colour: unknown key. The keys here are version, openssl"),
        ("count = 0", "count: Input should be greater than or equal to 1, not 0"),
        ('expect = "fast"', "'concurrent', 'partial'"),
        ('default_pythons = ["2.7"]', "default_pythons has '2.7'; the choices are 3.7"),
        ('setup = ["absent.py"]', "names 'absent.py', which is not in its folder"),
        ("count = ", "is not valid TOML"),
    ],
)
def test_a_broken_stage_names_the_cause(tmp_path, keys, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        cells_of([stage_lookup.find(str(stage(tmp_path, "", keys)))], Choices())


def test_a_stage_that_notepad_saved_reads_the_same(tmp_path):
    clean = stage_lookup.find(str(stage(tmp_path, ""))).data
    path = tmp_path / "stage.toml"
    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert stage_lookup.find(str(tmp_path)).data == clean


def test_every_environment_has_its_lock_and_no_lock_has_a_url():
    assert list(outdated(stage_lookup.all_stages())) == []
    locks = [*ROOT.glob("stages/*/locks/*"), *ROOT.glob("images/locks/*"), *ROOT.glob("requirements/*.txt")]
    assert locks and [path for path in locks if "://" in path.read_text()] == []


def test_a_locks_hash_is_of_its_files_alone(tmp_path):
    lock = read_lock(ROOT / "stages/2-pyopenssl/locks/py3.7.toml")
    write_lock(tmp_path / "other.toml", lock.model_copy(update={"request": "x", "notes": ("a note",)}))
    assert (
        read_lock(tmp_path / "other.toml").id
        == lock.id
        == lock.model_copy(update={"pypi": lock.pypi[::-1]}).id
    )
    assert lock.model_copy(update={"pypi": lock.pypi[1:]}).id != lock.id


def test_a_format_1_stage_still_finds_its_lock():
    saved = stage_lookup.find(str(FIXTURES / "format-1" / "saved-stage"))
    assert list(outdated([saved])) == []
    assert read_lock(saved.folder / "locks" / "py3.7.toml").id == (
        "sha256:0583f544d0ae0a839c6e12d245a4929d3adc33f567719474d005be2d039f303e"
    )


def test_the_committed_compose_file_is_current():
    assert (ROOT / "docker-compose.yml").read_text() == tlslab("compose").out, "run `make generated`"


def test_remedies_apply_by_symptom_and_the_least_invasive_comes_first():
    modules = ["gevent", "grequests", "OpenSSL", "urllib3.contrib.pyopenssl"]
    names = [
        r.name for r in applicable(Symptoms(["blocking"], modules, ["pyopenssl", "requests"], "3.7.2", ""))
    ]
    assert (names[0], names[-3:]) == (
        "patch select",
        ["remove pyOpenSSL", "gevent-openssl", "upgrade requests"],
    )
    late = applicable(Symptoms(["blocking"], modules, ["pyopenssl", "requests"], "3.7.2", "", True))
    assert {remedy.name for remedy in late} - set(names) == {"import grequests first"}
    assert applicable(Symptoms([], modules, ["requests"], "3.7.2", "")) == []
    assert all(compile(remedy.code, remedy.name, "exec") for remedy in known())
