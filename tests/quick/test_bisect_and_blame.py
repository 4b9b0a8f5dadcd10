"""`bisect` and `blame`, on recorded runs."""

from replay import tlslab
from support import PINS_2019, freeze, write


def answer(run):
    return run.results["last_good"], run.results["first_bad"]


def test_a_step_in_the_cost_of_a_ca_load():
    run = tlslab("bisect", "openssl", "--good", "1.1.1w", "--bad", "3.0.2", "11", "--count", "5", repeats=4)
    assert answer(run) == ("1.1.1w", "3.0.0") and run.results["bisection"]["criterion"] == "CPU time"


def test_a_fault_that_comes_back():
    run = tlslab("bisect", "requests", "--good", "2.32.3", "--bad", "2.32.5", "10", "--all", "--count", "5")
    assert answer(run) == ("2.32.4", "2.32.5") and "CA loads" in run.results["bisection"]["criterion"]
    assert [step["side"] for step in run.results["bisection"]["steps"]] == ["good", "good", "bad"]


def test_python_itself(tmp_path):
    script = write(tmp_path / "app.py", "import sys\nassert sys.version_info < (3, 7, 2)")
    assert answer(tlslab("bisect", "python", "--good", "3.7.0", "--bad", "3.7.2", script)) == (
        "3.7.1",
        "3.7.2",
    )


def test_ends_that_do_not_differ(tmp_path):
    words = [write(tmp_path / "app.py", "1 / 0"), "-r", freeze(tmp_path, *PINS_2019), "--python", "3.7.2"]
    run = tlslab("bisect", "idna", "--good", "2.7", "--bad", "2.8", *words, status=1)
    assert "do not differ" in run.out and answer(run) == (None, None)


def test_a_release_that_does_not_exist():
    run = tlslab("bisect", "requests", "--good", "2.25.9", "--bad", "2.21.0", "2", status=2)
    assert "The nearest are" in run.err


def test_blame_checks_both_ends_first(tmp_path):
    good, bad = write(tmp_path / "good.txt", "idna==2.7"), write(tmp_path / "bad.txt", "idna==2.8")
    script = write(tmp_path / "app.py", "1 / 0")
    run = tlslab("blame", script, "--good", good, "--bad", bad, "--python", "3.7.2", status=1)
    assert (run.results["culprits"], [cell["verdict"] for cell in run.cells]) == (None, ["error", "error"])
