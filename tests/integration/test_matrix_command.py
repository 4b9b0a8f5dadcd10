"""`tlslab matrix` from its arguments to its reports, with a function in place of the runs."""

import re
import shlex
import signal
import threading

import pytest

from fake_grid import CONCURRENT, SERIAL, FakeLab, verdicts
from fake_runner import UNBUILT, result
from package_index import Index
from support import write

LARGE = "--python 3.7 python=2.7,3.7,3.9 hub=1..5 tls=none,1,2 client=1..6"
SMALL = "--python 3.7 tls=none,1,2 client=1..6"
OWN = ["hub==2", "tls==1", "client==2"]
RULE = "serial when tls is installed and client is 3 or earlier"


def is_serial(has):
    return has.get("tls", "none") != "none" and int(has["client"]) <= 3


@pytest.fixture
def lab(tmp_path):
    with Index(tmp_path / "index") as index:
        for name, count in (("hub", 5), ("tls", 2), ("client", 6)):
            for number in range(1, count + 1):
                index.add(f"{name} {number}", f"201{number}-01-01")
        made = FakeLab(tmp_path, index)
        made.behave = lambda has: SERIAL if is_serial(has) else CONCURRENT
        yield made


def texts(run):
    return [rule["text"] for rule in run.results["rules"]]


def is_true(run):
    return all((cell["verdict"] == "serial") == is_serial(cell["values"]) for cell in run.results["grid"])


def test_a_large_grid_is_inferred_from_few_cells_and_is_not_called_exact(lab):
    run = lab.matrix(LARGE, OWN)
    ran = sum(cell["ran"] for cell in run.results["grid"])
    assert texts(run) == [RULE] and is_true(run) and ran < 270 / 2
    assert run.results["rules"][0]["ranges"] == {"tls": ["1", "2"], "client": ["1", "2", "3"]}
    assert f"{ran} of the 270 possible cells ran, and {270 - ran} are inferred." in run.prose
    assert "No difference came from Python or hub." in run.prose and "exact" not in run.out


def test_the_nearest_healthy_cell_is_an_upgrade_and_was_run(lab):
    run = lab.matrix(LARGE, OWN)
    assert "Your own cell is serial. The nearest healthy one has client 4 (you have 2)." in run.prose
    nearest = run.results["matrix"]["nearest_healthy"]
    assert next(cell["ran"] for cell in run.results["grid"] if cell["values"] == nearest)


def test_a_small_grid_is_run_whole_and_is_exact(lab):
    run = lab.matrix(SMALL, OWN)
    assert texts(run) == [RULE.replace("when", "exactly when")]
    assert all(cell["ran"] for cell in run.results["grid"]) and len(run.cells) == 18


def test_a_run_that_went_wrong_by_chance_is_repeated_and_nothing_is_exact(lab):
    steady, chances = lab.behave, [result("error", "OSError: by chance")]
    lab.behave = lambda has: chances.pop() if chances and has["client"] == "6" else steady(has)
    run = lab.matrix(f"{SMALL} --fail-on any", OWN, status=1)
    assert texts(run) == [RULE] and "In 1 cell the runs disagreed" in run.prose
    assert "The others were error (OSError)." in run.prose


def test_one_verdict_with_two_causes_is_two_rules(lab):
    def behave(has):
        if has["client"] == "1":
            return result("error", f"ImportError: No module named 'six' in /tmp/{len(lab.made)}")
        wording = f"RuntimeError: maximum recursion depth exceeded{' in cmp' * ('tls' in has)}"
        return result("error", wording) if int(has["client"]) > 4 else CONCURRENT

    lab.behave = behave
    assert sorted(texts(lab.matrix(SMALL))) == [
        "error (RecursionError) exactly when client is 5 or later",
        "error (no module six) exactly when client is 1",
    ]


def test_a_cost_in_the_users_own_cell_is_mapped_too(lab):
    costly = result("ok", findings=[{"kind": "ca-loads", "text": "It loads them again.", "count": 50}])
    lab.behave = lambda has: costly if has["watched"] and has["client"] != "5" else result("ok")
    run = lab.matrix(SMALL, OWN)
    assert {rule["cause"] for rule in run.results["rules"]} == {"ca-loads"}
    assert "The nearest healthy one has client 5" in run.prose
    lab.matrix(f"{SMALL} --fail-on ca-loads", OWN, status=1)


def test_the_server_is_an_axis(lab):
    lab.behave = lambda has: result("error", "OSError") if has["server"] in ("tls10", "pha") else CONCURRENT
    assert texts(lab.matrix("--python 3.7 server=all")) == [
        "error (OSError) exactly when the server is tls10 or pha"
    ]


def test_a_repeated_command_runs_nothing_until_something_changes(lab):
    first = lab.matrix(SMALL, OWN)
    assert lab.matrix(SMALL, OWN).results["grid"] == first.results["grid"] and not lab.made
    for more in ("--refresh", "--delay 0.5", "--env=A=one", "--env=A=two", "--repeat 2"):
        lab.matrix(f"{SMALL} {more}", OWN)
        assert len(lab.made) >= 18, more
    write(lab.folder / "app.py", "print('another script')\n")
    lab.matrix(SMALL, OWN)
    assert len(lab.made) >= 18


def test_a_change_to_code_that_is_read_in_place_is_noticed(lab, tmp_path):
    write(lab.folder / "app.py", f"import sys\nsys.path.append('{tmp_path}/elsewhere')\n")
    for text, runs_again in (("a = 1", True), (None, False), ("a = 22", True)):
        if text:
            write(tmp_path / "elsewhere" / "package" / "helper.py", text)
        lab.matrix("--python 3.7 tls=1,2 client=1")
        assert bool(lab.made) == runs_again


def test_what_is_cached_does_not_change_which_cells_count(lab):
    first = lab.matrix(LARGE, OWN)
    lab.matrix(f"{LARGE} --all", OWN)
    assert lab.matrix(LARGE, OWN).results["grid"] == first.results["grid"]


def test_a_cell_that_was_not_built_is_a_failure_of_the_lab_and_is_not_remembered(lab):
    steady = lab.behave
    lab.behave = lambda has: UNBUILT if has["client"] == "6" else steady(has)
    assert "unbuilt exactly when client is 6" in texts(lab.matrix(SMALL, OWN, status=125))
    lab.behave = steady
    assert is_true(lab.matrix(SMALL, OWN))


def test_ctrl_c_keeps_what_was_learned_and_the_next_command_goes_on(lab):
    steady, once, over = lab.behave, threading.Lock(), threading.Event()

    def behave(has):
        if len(lab.made) > 30:
            if once.acquire(blocking=False):
                signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            over.wait()
        return steady(has)

    lab.behave = behave
    try:
        cut = lab.matrix(LARGE, OWN, status=130)
    finally:
        over.set()
    assert cut.results["interrupted"] and "It was interrupted before the rules were settled" in cut.prose
    ran = sum(cell["ran"] for cell in cut.results["grid"])
    lab.behave = steady
    again = lab.matrix(LARGE, OWN)
    assert 24 <= ran <= int(re.search(r"reused (\d+) runs", again.err)[1]) and texts(again) == [RULE]


def test_a_budget_of_nothing_lays_the_grid_out_and_meets_no_expectation(lab):
    run = lab.matrix(f"{SMALL} --budget 0")
    assert set(verdicts(run).values()) == {"skipped"} and not lab.made and "The budget ended" in run.prose
    lab.matrix(f"{SMALL} --budget 0 --expect concurrent", status=125)
    lab.matrix(f"{SMALL} --expect concurrent", status=1)


def test_shards_cover_each_cell_once_and_report_states_the_rule(lab):
    parts = [lab.matrix(f"{SMALL} --all --shard {k}/3", OWN, json=f"{k}.json") for k in (1, 2, 3)]
    ran = [[cell["ran"] for cell in part.results["grid"]] for part in parts]
    assert set(map(sum, zip(*ran, strict=True))) == {1} and not any(map(texts, parts))
    whole = lab.tlslab("report", "3.json", "1.json", "2.json", "1.json").prose
    assert "Serial exactly when tls is installed and client is 3 or earlier" in whole
    partial = lab.tlslab("report", "1.json", "2.json").prose
    assert "12 of the 18 possible cells ran" in partial and "exact" not in partial
    assert "only a guess" in partial and "No cell has run with: client 3, client 6." in partial


def test_shards_of_different_code_are_not_joined(lab):
    for part in (1, 2):
        write(lab.folder / "helper.py", f"print({part})\n")
        lab.matrix(f"{SMALL} --with helper.py --all --shard {part}/2", json=f"{part}.json")
    assert lab.tlslab("report", "1.json", "2.json").prose.count("9 of the 18 possible cells ran") == 2


def test_the_command_in_a_report_runs_that_cell_again(lab):
    lab.matrix(f"{SMALL} --all --budget 100", OWN)
    command = re.search(r"^tlslab matrix --vary .*", lab.tlslab("report", "results.json").out, re.MULTILINE)[
        0
    ]
    for _ in range(2):
        run = lab.tlslab(*shlex.split(command)[1:])
        assert lab.made and all(map(is_serial, lab.made)) and "client==2 hub==2 tls==1" in run.prose


def test_a_secret_is_in_no_result_and_no_remembered_run(lab):
    secret = "Zq8_very_private_77"
    lab.behave = lambda has: result("error", f"AttributeError: it has no attribute '{secret}'", output=secret)
    run = lab.matrix(f"{SMALL} --env=TOKEN={secret}")
    kept = list((lab.folder.parent / "cache").glob("*/grid-runs/*"))
    assert kept and secret not in run.out + str(run.results) + "".join(path.read_text() for path in kept)


def test_code_that_cannot_be_sealed_is_not_run(lab):
    lab.obstacle = "no namespaces"
    assert "--allow-side-effects" in lab.matrix(SMALL, status=125).err and not lab.made
