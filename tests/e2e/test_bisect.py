from support import PINS_2019, freeze, tlslab, wheel, write


def bisect(*words, **options):
    return tlslab("bisect", *words, "--backend", "local", **options)


def answer(run):
    return run.results["last_good"], run.results["first_bad"]


def test_the_release_that_stopped_injecting_pyopenssl(example):
    run = example(".venv/bin/tlslab bisect requests --good 2.25.1 --bad 2.21.0 2 --python 3.7")
    assert answer(run) == ("2.24.0", "2.23.0")
    assert "tlslab bisect requests --good 2.25.1 --bad 2.21.0 2 --python 3.7" in run.out


def test_a_step_in_the_cost_of_a_ca_load():
    run = bisect("openssl", "--good", "1.1.1w", "--bad", "3.0.2", "11", "--count", "5")
    assert answer(run) == ("1.1.1w", "3.0.0") and run.results["bisection"]["criterion"] == "CPU time"


def test_a_fault_that_comes_back():
    run = bisect("requests", "--good", "2.32.3", "--bad", "2.32.5", "10", "--all", "--count", "5")
    assert answer(run) == ("2.32.4", "2.32.5") and "CA loads" in run.results["bisection"]["criterion"]
    assert [step["side"] for step in run.results["bisection"]["steps"]] == ["good", "good", "bad"]


def test_python_itself(tmp_path):
    script = write(tmp_path / "app.py", "import sys\nassert sys.version_info < (3, 7, 2)")
    assert answer(bisect("python", "--good", "3.7.0", "--bad", "3.7.2", script)) == ("3.7.1", "3.7.2")


def test_releases_that_cannot_be_built_leave_a_range(tmp_path):
    for version, tag in (("1", "py3"), ("2", "py3"), ("3", "py2"), ("4", "py3")):
        wheel(tmp_path, "tlslab_steps", version, f"assert {version} < 3", tag)
    script = write(tmp_path / "app.py", "import tlslab_steps")
    words = [script, "-r", freeze(tmp_path, "--find-links ."), "--python", "3.7.2"]
    run = bisect("tlslab-steps", "--good", "1", "--bad", "4", *words)
    assert answer(run) == ("2", "4") and run.results["bisection"]["undecided"] == ["3"]
    assert "a range and not a pair" in run.prose


def test_ends_that_do_not_differ(tmp_path):
    words = [write(tmp_path / "app.py", "1 / 0"), "-r", freeze(tmp_path, *PINS_2019), "--python", "3.7.2"]
    run = bisect("idna", "--good", "2.7", "--bad", "2.8", *words, status=1)
    assert "do not differ" in run.out and answer(run) == (None, None)


def test_a_release_that_does_not_exist():
    assert "The nearest are" in bisect("requests", "--good", "2.25.9", "--bad", "2.21.0", "2", status=2).err
