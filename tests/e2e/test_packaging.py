"""The lab as others get it: a wheel, a git URL, a checkout in an awkward place, and Compose."""

import os
import re
import shutil
import subprocess
import sys
import uuid

import pytest

from support import NO_SEARCH, ROOT, environment, freeze, make_venv, tlslab, wheel, write

LOCKED = ("--constraints", ROOT / "requirements/run.txt")
"""An install takes the dependencies that the package declares, at the releases that the checkout locks."""


def call(*words, **options):
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def checkout(tmp_path):
    """The working tree as a repository of its own, on a path with a space and an accent."""
    folder = tmp_path / "my café" / "tlslab"
    for name in call("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).splitlines():
        if (ROOT / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    for words in ("init -q", "add .", "-c user.name=test -c user.email=test@example.invalid commit -qm test"):
        call("git", *words.split(), cwd=folder)
    return folder


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.long)])
def test_an_install_works_outside_the_checkout(checkout, tmp_path, source, own_cache, mirror):
    what = f"git+{checkout.as_uri()}"
    if source == "wheel":
        call(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=checkout)
        (what,) = tmp_path.glob("*.whl")
    make_venv(tmp_path / "venv", *LOCKED, what, compiled=False)
    shutil.rmtree(checkout)
    tlslab("build", "2", "--backend", "local")
    # With no network and no remembered lock, only the locks that were installed can serve.
    env = mirror.variables | {"TLSLAB_CACHE": own_cache(remembers_locks=False).parent}
    env |= {"PYTHONDONTWRITEBYTECODE": None}
    installed = {"executable": [tmp_path / "venv/bin/tlslab"], "cwd": tmp_path, "env": env}
    run = tlslab("run", "2", "--count", "3", "--delay", "0.2", "--backend", "local", **installed)
    assert list(run.verdicts.values()) == ["serial", "serial"] and mirror.asked == []
    script, pins = write(tmp_path / "app.py", "import tlslab_own"), freeze(tmp_path, "tlslab-own==1.0")
    mirror.add(wheel(tmp_path, "tlslab_own", "1.0"))
    env |= {"TLSLAB_CONDA_MIRROR": os.environ.get("TLSLAB_CONDA_MIRROR")}
    words = [
        script,
        "-r",
        pins,
        "--python",
        "3.7.2",
        "--skip",
        "setuptools",
        "--backend",
        "local",
        *NO_SEARCH,
    ]
    assert tlslab("repro", *words, **installed).first["exit_status"] == 0
    assert (
        "<svg"
        in tlslab("report", ROOT / "tests/fixtures/format-1/run.json", "--format", "html", **installed).out
    )


def test_make_sets_everything_up_and_a_change_to_the_probe_rebuilds_one_layer(checkout, engine, own_cache):
    tlslab("build", "2", "--backend", "docker")
    with (checkout / "probe/launch.py").open("a") as probe:
        probe.write(f"# {uuid.uuid4()}\n")
    knobs = ["COUNT=3", "DELAY=0.2", "PYVERSIONS=2.7 3.7", "SOCKET_CLASS=1", "PROFILE=0"]
    cache = own_cache()
    env = environment(TLSLAB_CACHE=cache.parent)
    done = subprocess.run(["make", "stage-2", *knobs], cwd=checkout, env=env, capture_output=True, text=True)
    built = [record.read_text() for record in cache.glob("images/*")]
    for tag in built:
        engine.api.remove_image(tag)
    assert done.returncode == 0, done.stderr
    assert (
        done.stdout.count("1/3") == 2
        and "request 3: urllib3" in done.stdout
        and "own time" not in done.stdout
    )
    assert [tag.partition(":")[0] for tag in built] == ["tlslab/environment"] * 2
    assert "serial" in call("make", "stage-2", *knobs, "BACKEND=local", cwd=checkout)


def test_compose_shows_the_slowdown(engine, program):
    tlslab("build", "2", "4", "--compose", "--python", "2.7")
    compose = [program("docker-compose"), "--project-name", f"tlslab-test-{uuid.uuid4().hex[:8]}"]
    options = {"cwd": ROOT, "env": environment(COUNT=3, DELAY=0.3)}
    try:
        slow, cured = (call(*compose, "run", "--rm", "-T", f"stage-{n}-py27", **options) for n in (2, 4))
    finally:
        call(*compose, "down", "--volumes", **options)
    assert "3 of 3 requests" in slow and "WrappedSocket" in slow and "gevent_openssl.SSL.Connection" in cured
    seconds = next(float(line.split()[1]) for line in slow.splitlines() if line.startswith("time"))
    assert seconds >= 3 * 0.3  # the server's delays add up; no machine is fast enough to hide that


@pytest.mark.long
def test_the_ci_example_works_in_another_repository(checkout, tmp_path):
    """uv stands in for pipx. The other steps run as they are written."""
    docs = "".join(path.read_text() for path in sorted(ROOT.glob("docs/*.md")))
    install, check, report = re.findall(r"run: (.*)", re.search(r"```yaml\n(jobs:.*?)```", docs, re.S)[1])
    assert install.startswith('pipx install "git+')
    make_venv(tmp_path / "venv", *LOCKED, f"git+{checkout.as_uri()}", compiled=False)
    shutil.rmtree(checkout)
    theirs, summary = tmp_path / "theirs", tmp_path / "summary.md"
    write(theirs / "requirements.txt", "requests==2.32.3\n")
    env = environment(PATH=f"{tmp_path}/venv/bin:/usr/bin:/bin", GITHUB_STEP_SUMMARY=summary)
    for code, status in (("requests.get(os.environ['TLSLAB_URL'] + '/get')", 0), ("{}['absent']", 1)):
        write(theirs / "app.py", f"import os, requests\n{code}\n")
        assert subprocess.run(check, shell=True, cwd=theirs, env=env).returncode == status
        call("sh", "-c", report, cwd=theirs, env=env)
    assert "KeyError: 'absent'" in summary.read_text()
