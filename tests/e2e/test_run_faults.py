"""Faults while cells run: signals, deaths, unruly scripts and an unruly shell."""

import contextlib
import json
import os
import signal
from pathlib import Path

import pytest

from support import TLSLAB, descendants, environment, eventually, is_alive, stage, tlslab, write
from tlslab.base.cache import Cache, cache_root

WAITS = """
    import os, sys, requests
    if sys.argv[1] == "slow":
        requests.get(os.environ["TLSLAB_URL"] + "/delay/600")
"""
VARIANTS = '[[variant]]\nname = "quick"\nargs = ["quick"]\n[[variant]]\nname = "slow"\nargs = ["slow"]'
IN_DOCKER_TOO = pytest.mark.parametrize(
    "backend", ["local", pytest.param("docker", marks=pytest.mark.long)], indirect=True
)


@pytest.fixture
def cache(own_cache, monkeypatch):
    """Every run of the test uses this one."""
    root = own_cache()
    monkeypatch.setenv("TLSLAB_CACHE", str(root.parent))
    return root


def in_docker(engine):
    mine = {"label": f"tlslab.cache={Cache().id}"}
    return engine.api.containers(all=True, filters=mine) + engine.api.networks(filters=mine)


@pytest.fixture
def leftovers(request, cache):
    """Lists the cache's run folders, the processes that work in them, and its containers and networks."""

    def find(backend):
        found = list(cache.glob("runs/*"))
        for link in Path("/proc").glob("[0-9]*/cwd"):
            with contextlib.suppress(OSError):
                found += [link] * link.readlink().is_relative_to(cache)
        return found + (in_docker(request.getfixturevalue("engine")) if backend == "docker" else [])

    return find


@pytest.fixture
def in_mid_run(tmp_path, started, leftovers):
    """Starts a run, and returns when one cell has finished and the other is waiting for the server."""
    folder, path = stage(tmp_path / "waits", WAITS, "traffic = false", tables=VARIANTS), tmp_path / "out.json"

    def start(backend, **env):
        command = [TLSLAB, "run", folder, "--backend", backend, "--json", path]
        process = started(command, env=environment(**env), start_new_session=True)
        eventually(path.exists, 600)
        assert leftovers(backend), "a live run must show, or finding nothing later proves nothing"
        process.verdicts = lambda: [cell["verdict"] for cell in json.loads(path.read_text())["cells"]]
        return process

    return start


def test_containers_are_shut_in(in_mid_run, engine):
    process = in_mid_run("docker")
    found = in_docker(engine)  # the containers first, so each one's network exists when those are listed
    networks = {each["Name"]: each["Internal"] for each in found if "Internal" in each}
    containers = [each for each in found if "Mounts" in each]
    assert all(networks.values()) and containers
    for container in containers:
        assert (container["Mounts"], container["Ports"]) == ([], [])
        assert container["NetworkSettings"]["Networks"].keys() <= networks.keys()
        assert engine.api.inspect_image(container["ImageID"])["Config"]["User"] == "1000:1000"
    process.terminate()
    assert process.wait(120) == 130


@IN_DOCKER_TOO
def test_ctrl_c_keeps_finished_cells_and_leaves_nothing(leftovers, in_mid_run, backend):
    process = in_mid_run(backend)
    family = descendants(process.pid)
    os.killpg(process.pid, signal.SIGINT)
    out, err = process.communicate(timeout=120)
    assert (process.returncode, process.verdicts()) == (130, ["ok"]), err
    assert "waits/quick" in out and "Traceback" not in err
    assert not any(map(is_alive, family)) and leftovers(backend) == []


def test_kill_9_leaves_a_whole_file_and_the_next_run_clears_up(request, leftovers, in_mid_run, backend):
    process = in_mid_run(backend)
    family = descendants(process.pid)
    process.kill()
    process.wait()
    assert process.verdicts() == ["ok"] and leftovers(backend)
    if backend == "docker":  # containers and networks do not wait for the next run
        eventually(lambda: not in_docker(request.getfixturevalue("engine")))
    tlslab("run", "1", "--python", "3.7", "--count", "2", "--delay", "0.1", "--backend", backend)
    assert not any(map(is_alive, family)) and leftovers(backend) == []


@IN_DOCKER_TOO
def test_the_servers_death_is_not_the_scripts_fault(request, in_mid_run, backend):
    process = in_mid_run(backend)
    if backend == "local":
        (server,) = [pid for pid, line in descendants(process.pid).items() if "tlslab_server" in line]
        os.kill(server, signal.SIGKILL)
    else:
        engine = request.getfixturevalue("engine")
        (server,) = [found for found in in_docker(engine) if "tlslab_server" in found.get("Command", "")]
        engine.api.kill(server["Id"])
    out, _ = process.communicate(timeout=120)
    assert (process.returncode, process.verdicts()) == (125, ["ok", "unbuilt"])
    assert "server" in out and "died" in out


def test_a_remote_engine_works_and_its_death_is_not_the_scripts_fault(leftovers, in_mid_run, remote_engine):
    process = in_mid_run("docker", **remote_engine.variables)
    remote_engine.cut()
    out, err = process.communicate(timeout=120)
    assert (process.returncode, process.verdicts()) == (125, ["ok", "unbuilt"]), out + err
    words = ["2", "--python", "3.7", "--count", "3", "--delay", "0.2", "--backend", "docker"]
    assert tlslab("run", *words).first["verdict"] == "serial"
    assert leftovers("docker") == []


UNRULY = """
    import os, signal, subprocess, sys, time
    import requests
    how = sys.argv[1]
    if how == "flood":
        while True:
            sys.stdout.write("x" * 65536)
    if how == "children":
        daemon = [sys.executable, "-c", "import time; time.sleep(600)", sys.argv[2]]
        subprocess.Popen(daemon, start_new_session=True)
    if how == "stubborn":
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGURG):
            signal.signal(number, signal.SIG_IGN)
        time.sleep(600)
    if how == "crash":
        os.kill(os.getpid(), signal.SIGSEGV)
    if how == "stdin":
        assert sys.stdin.read() == ""
    if how == "vandal":
        for path in (requests.__file__, requests.certs.where()):
            open(path, "w").write("raise SystemExit('vandalised')")
        os.chmod(os.path.dirname(requests.__file__), 0o500)
    else:
        requests.get(os.environ["TLSLAB_URL"] + "/get")
"""


@IN_DOCKER_TOO
def test_unruly_scripts_harm_no_other_cell_and_no_later_run(tmp_path, backend):
    names = ["vandal", "flood", "children", "stubborn", "stdin", "polite", "crash"]
    variants = "".join(
        f'[[variant]]\nname = "{name}"\nargs = ["{name}", "{tmp_path}"]\n'
        f"timeout = {3 if name in ('flood', 'stubborn') else 120}\n"
        for name in names
    )
    folder = stage(tmp_path, UNRULY, "traffic = false", tables=variants)
    run = tlslab("run", folder, "--backend", backend, stdin="not for the script")
    assert list(run.verdicts.values()) == ["ok", "hang", "ok", "hang", "ok", "ok", "crash"]
    assert "SIGSEGV" in run.cells[-1]["error"]
    assert os.path.getsize(run.cells[1]["log"]) < 2 * 2**20
    assert [line for line in descendants(1).values() if f"sleep(600) {tmp_path}" in line] == []
    cached = list(cache_root().glob("packages/requests-2.21.0-py3.7-*/**/requests/__init__.py"))
    assert cached and not any("vandalised" in path.read_text() for path in cached)
    assert tlslab("run", folder, "--variant", "polite", "--backend", backend).first["verdict"] == "ok"


def test_many_runs_need_few_descriptors(tmp_path):
    folder = stage(tmp_path, "", "traffic = false", [])
    tlslab("build", folder, "--backend", "local")
    limited = ("sh", "-c", 'ulimit -n 64 && exec "$@"', "sh", TLSLAB)
    cell = tlslab("run", folder, "--samples", "60", "--backend", "local", executable=limited).first
    assert [sample["verdict"] for sample in cell["samples"]] == ["ok"] * 60


@IN_DOCKER_TOO
def test_the_users_shell_changes_no_verdict(tmp_path, backend, mirror):
    words = ["1", "2", "--python", "3.7", "--backend", backend]
    tlslab("build", *words)
    for name in ("grequests", "requests", "aiohttp"):
        write(tmp_path / f"{name}.py", "raise SystemExit('the wrong module')")
    env = dict.fromkeys(("HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY"), mirror.url)
    env |= {
        "no_proxy": None,
        "NO_PROXY": None,
        "PYTHONPATH": tmp_path,
        "LC_ALL": "C",
        "REQUESTS_CA_BUNDLE": os.devnull,
    }
    run = tlslab("run", *words, "--count", "3", "--delay", "0.2", env=env)
    assert list(run.verdicts.values()) == ["concurrent", "serial"]
