"""`bisect` and `blame`, with environments that are really built."""

import subprocess

from support import freeze, tlslab, wheel, write


def answer(run):
    return run.results["last_good"], run.results["first_bad"]


def test_the_release_that_stopped_injecting_pyopenssl(example):
    run = example(".venv/bin/tlslab bisect requests --good 2.25.1 --bad 2.21.0 2 --python 3.7")
    assert answer(run) == ("2.24.0", "2.23.0")
    assert "tlslab bisect requests --good 2.25.1 --bad 2.21.0 2 --python 3.7" in run.out


def test_releases_that_cannot_be_built_leave_a_range(tmp_path):
    for version, tag in (("1", "py3"), ("2", "py3"), ("3", "py2"), ("4", "py3")):
        wheel(tmp_path, "tlslab_steps", version, f"assert {version} < 3", tag)
    script = write(tmp_path / "app.py", "import tlslab_steps")
    words = [script, "-r", freeze(tmp_path, "--find-links ."), "--python", "3.7.2"]
    run = tlslab("bisect", "tlslab-steps", "--good", "1", "--bad", "4", *words, "--backend", "local")
    assert answer(run) == ("2", "4") and run.results["bisection"]["undecided"] == ["3"]
    assert "a range and not a pair" in run.prose


def test_blame_names_both_culprits_and_not_the_pin_that_only_moved(tmp_path, mirror):
    """The second culprit is hidden by the first."""
    for version in ("1.0", "4.0"):
        mirror.add(wheel(tmp_path, "first", version, "import gone_one" if version == "1.0" else ""))
        mirror.add(wheel(tmp_path, "second", version, "None.missing" if version == "4.0" else ""))
        mirror.add(wheel(tmp_path, "harmless", version))
    project = write(tmp_path / "app/app.py", "import harmless\nimport first\nimport second").parent
    pins = f"--index-url {mirror.url}/simple\nfirst=={{}}  # ours\nharmless=={{}}\nsecond=={{}}\n"
    write(project / "good.txt", pins.format("4.0", "1.0", "1.0"))
    write(project / "requirements.txt", pins.format("1.0", "4.0", "4.0"))
    ends = ["--good", "good.txt", "--bad", "requirements.txt", "--write-fix", "fix.diff"]
    run = tlslab("blame", "app.py", *ends, "--python", "3.7.2", "--backend", "local", cwd=project)
    assert run.results["culprits"] == [
        {"name": "first", "good": "4.0", "bad": "1.0"},
        {"name": "second", "good": "1.0", "bad": "4.0"},
    ]
    subprocess.run(["git", "apply", "fix.diff"], cwd=project, check=True)
    assert (project / "requirements.txt").read_text() == pins.format("4.0", "4.0", "1.0")
