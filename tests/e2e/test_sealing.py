"""The user's code acts on real files and services once at most, and sealed runs leave no trace."""

import contextlib
import os
import socket
import sqlite3
import threading
from dataclasses import replace
from types import SimpleNamespace

import docker
import pytest

from support import AMPLE_BUDGET, NO_SEARCH, TLSLAB, listing, make_venv, stage, tlslab, write
from tlslab.backends.docker import dns_forwarding
from tlslab.backends.docker.lab_networks import LabNetwork
from tlslab.engine.diagnosis import Diagnosis, DiagnosisOptions
from tlslab.engine.scheduler import run_cells
from tlslab.engine.session import Session
from tlslab.spec.cell import Cell, Label, Recipe, Workload

PYTHON = ("--python", "3.7.2", "--openssl", "1.1.1")
ACTS = """
import contextlib, glob, os, socket, sqlite3, subprocess

for path in sorted(glob.glob("{folder}/*.job"))[:1]:
    os.remove(path)
with contextlib.suppress(sqlite3.Error), sqlite3.connect("{folder}/bank.db") as bank:
    bank.execute("update account set balance = balance - 10")
with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX) as daemon:
    daemon.connect("{folder}/daemon")
    daemon.recv(1)
subprocess.call(["curl", "-s", "--noproxy", "*", "-d", "x", "http://127.0.0.1:{port}/"])
"""
BLOCKS = """
import asyncio, ssl, urllib.request
context = ssl.create_default_context(cafile=os.environ["TLSLAB_CA"])

async def fetch():
    return urllib.request.urlopen(os.environ["TLSLAB_URL"] + "/delay/0.6", context=context)

async def main():
    await asyncio.gather(fetch(), fetch(), fetch())

asyncio.run(main())
"""


@contextlib.contextmanager
def counting(listener):
    """Counts a listener's connections, before it closes each."""
    accepted = []

    def accept():
        with contextlib.suppress(OSError):
            while True:
                accepted.append(listener.accept()[0])
                accepted[-1].close()

    with listener:
        threading.Thread(target=accept, daemon=True).start()
        yield accepted
        listener.shutdown(socket.SHUT_RDWR)


@pytest.fixture
def world(tmp_path_factory, program):
    """Files, a database, a Unix socket and a server, with a script that acts on each once."""
    program("curl")
    folder = tmp_path_factory.mktemp("w")
    for number in range(30):
        (folder / f"{number}.job").touch()
    bank = sqlite3.connect(folder / "bank.db")
    bank.executescript("create table account (balance); insert into account values (0)")
    web, daemon = socket.create_server(("127.0.0.1", 0)), socket.socket(socket.AF_UNIX)
    daemon.bind(str(folder / "daemon"))
    daemon.listen()

    def effects():
        ((balance,),) = bank.execute("select balance from account").fetchall()
        return [30 - len(list(folder.glob("*.job"))), balance // -10, len(messages), len(posts)]

    with contextlib.closing(bank), counting(web) as posts, counting(daemon) as messages:
        script = ACTS.format(folder=folder, port=web.getsockname()[1])
        yield SimpleNamespace(script=script, effects=effects)


@pytest.fixture
def bare(once):
    return once("a bare venv for sealing", make_venv)


@pytest.fixture
def unprivileged(program):
    """The command, for a user who is not the machine's root."""
    return program("unshare"), "--user", "--map-user=1000", "--map-group=1000", TLSLAB


@pytest.fixture
def without_namespaces(program):
    forbid = 'echo 0 > /proc/sys/user/max_user_namespaces && exec "$@"'
    return program("unshare"), "-Ur", "sh", "-c", forbid, "sh", TLSLAB


def test_each_effect_happens_once_and_an_edit_is_proven_where_the_file_lies(world, bare, tmp_path):
    in_place = f"import settings\nassert (os.getcwd(), __file__) == {str(tmp_path), f'{tmp_path}/app.py'}\n"
    script = write(tmp_path / "app.py", world.script + in_place + "raise KeyError\n")
    write(tmp_path / "settings.py", "")  # so a run that wrote bytecode would show
    last = len(script.read_text().splitlines())
    write(
        tmp_path / "idea.diff", f"--- a/app.py\n+++ b/app.py\n@@ -{last} +{last} @@\n-raise KeyError\n+pass\n"
    )
    before = listing(tmp_path)
    words = ("app.py", "--interpreter", bare, "--try", "idea.diff")
    run = tlslab("doctor", *AMPLE_BUDGET, *words, cwd=tmp_path, env={"PYTHONDONTWRITEBYTECODE": None})
    assert world.effects() == [1] * 4
    assert run.fixes == ["idea.diff"] and listing(tmp_path) == before
    assert run.results["sealing"]["unsealed_runs"] == 1 and run.results["sealing"]["sealed_runs"] > 14
    assert "ran unsealed once" in run.prose


def test_repeats_and_a_saved_stage_are_sealed_too(world, tmp_path, unprivileged):
    folder = stage(tmp_path / "own", world.script, "traffic = false", [])
    run = tlslab("run", folder, "--samples", "4", "--backend", "local", executable=unprivileged)
    assert [sample["verdict"] for sample in run.first["samples"]] == ["ok"] * 4
    assert world.effects() == [1] * 4


def test_no_fix_is_sought_for_the_seals_own_error(world, tmp_path):
    write(tmp_path / "app.py", world.script.replace("contextlib.suppress(OSError), ", ""))
    run = tlslab("repro", "app.py", *PYTHON, "--backend", "local", "--network", "lab", cwd=tmp_path)
    assert (run.first["search"]["ended"], run.first["search"]["tried"]) == ("side-effects", 0)
    assert "daemon, which a sealed run cannot" in run.prose and world.effects() == [0] * 4
    assert run.results["sealing"]["unsealed_runs"] == 0 and "ran unsealed 0 times" in run.prose


def test_allowed_side_effects_are_counted_and_take_turns(bare, tmp_path):
    script = (
        "import os, time; os.mkdir('busy'); time.sleep(0.1); os.rmdir('busy')\nopen('runs', 'a').write('.')\n"
    )
    write(tmp_path / "app.py", script + "raise ImportError\n")  # its own error would get no further run
    words = ("app.py", "--interpreter", bare, "--allow-side-effects", *NO_SEARCH)
    run = tlslab("doctor", *words, cwd=tmp_path)
    assert run.results["sealing"]["unsealed_runs"] == len((tmp_path / "runs").read_text()) > 3
    assert run.first["error"] == "ImportError" and not run.results["sealing"]["sealed_runs"]


def test_a_system_that_cannot_seal_runs_the_code_once(world, bare, tmp_path, without_namespaces):
    write(tmp_path / "app.py", world.script + BLOCKS)
    run = tlslab("doctor", "app.py", "--interpreter", bare, cwd=tmp_path, executable=without_namespaces)
    assert world.effects() == [1] * 4
    assert (run.first["verdict"], run.first["findings"][0]["kind"], run.fixes) == ("serial", "blocking", [])
    assert "Docker" in run.prose and "--allow-side-effects" in run.prose
    words = ("run", "2", "--python", "3.7", "--count", "3", "--delay", "0.2", "--backend", "local")
    assert tlslab(*words, executable=without_namespaces).first["verdict"] == "serial"


ESCAPES = """
    import os, signal, socket, subprocess, sys, tempfile
    folder, pid = sys.argv[1], int(sys.argv[2])

    def fails(action, *args):
        try:
            action(*args)
        except OSError:
            return True

    assert open(folder + "/kept").read() == "real"
    for place in (folder, "/var/tmp", "/dev/shm"):
        open(os.path.join(place, os.path.basename(folder)), "x").close()  # no earlier run left it
    open(folder + "/kept", "w").write("changed")
    subprocess.check_call(["rm", "-r", folder + "/tree"])
    assert fails(os.kill, pid, signal.SIGTERM) and fails(os.listdir, "/proc/%d/root" % pid)
    assert fails(os.open, folder + "/pipe", os.O_WRONLY | os.O_NONBLOCK)
    assert fails(socket.socket(socket.AF_UNIX).connect, "\\0" + folder)
    assert fails(open, "/proc/sys/kernel/hostname", "a")
    assert len(os.listdir(os.path.dirname(os.path.dirname(os.environ["TLSLAB_CA"])))) == 1
    os.openpty(), tempfile.mkdtemp()
"""


@pytest.mark.parametrize("as_root", [False, pytest.param(True, marks=pytest.mark.long)])
def test_a_sealed_run_reads_the_host_and_changes_nothing(tmp_path, started, unprivileged, as_root):
    folder = tmp_path / f"data, {os.getpid()}: {as_root}"
    write(folder / "kept", "real")
    write(folder / "tree/leaf", "")
    os.mkfifo(folder / "pipe")
    reader = os.open(folder / "pipe", os.O_RDONLY | os.O_NONBLOCK)
    service = started(["sleep", "600"])
    before = listing(folder)
    with socket.socket(socket.AF_UNIX) as abstract:
        abstract.bind(f"\0{folder}")
        abstract.listen()
        words = (*PYTHON, "--backend", "local", "--network", "lab", "--repeat", "3", *NO_SEARCH)
        script = write(tmp_path / "app.py", ESCAPES)
        executable = (TLSLAB,) if as_root else unprivileged
        run = tlslab("repro", script, *words, "--", folder, service.pid, executable=executable)
    os.close(reader)
    assert [sample["error"] for sample in run.first["samples"]] == [None] * 3, run.out
    assert listing(folder) == before and service.poll() is None


NEIGHBOURS = """
    import socket, urllib.request
    own = socket.create_connection((socket.gethostbyname("api.example"), 80)).getsockname()[0]
    listener = socket.socket()
    listener.bind(("", 7000))
    listener.listen()
    urllib.request.urlopen("http://api.example/")
    start, _, last = own.rpartition(".")
    for other in {int(last) - 1, int(last) + 1}:
        with socket.socket() as client:
            client.settimeout(0.2)
            assert client.connect_ex(("%s.%d" % (start, other), 7000))
    urllib.request.urlopen("http://api.example/")
"""


def test_sealed_containers_do_not_see_each_other(engine, tmp_path):
    words = (*PYTHON, "--backend", "docker", "--repeat", "5", *NO_SEARCH)
    run = tlslab("repro", write(tmp_path / "app.py", NEIGHBOURS), *words)
    assert [sample["error"] for sample in run.first["samples"]] == [None] * 5, run.out


LAUNCHERS = {
    "a new PYTHONPATH": "PYTHONPATH=. python app.py",
    "isolated mode": "python -I app.py",
    "no variables": 'env -i "$(command -v python)" app.py',
    "its own sitecustomize": "PYTHONPATH=boot:$PYTHONPATH python app.py && test -e booted",
}


@pytest.mark.parametrize("where", ["doctor", "docker", pytest.param("local", marks=pytest.mark.long)])
def test_the_probe_survives_launchers(request, bare, tmp_path, where):
    """One command starts a Python in each way, and each of them loads the CAs three times."""
    write(tmp_path / "app.py", "import ssl\nfor _ in range(3): ssl.SSLContext().load_default_certs()\n")
    write(tmp_path / "boot/sitecustomize.py", "open('booted', 'w').close()\n")
    before = listing(bare)
    words = ("doctor", "--interpreter", bare)
    if where == "docker":
        request.getfixturevalue("engine")
    if where != "doctor":
        words = ("repro", *PYTHON, "--backend", where, *NO_SEARCH)
    run = tlslab(
        *words, "--", "sh", "-c", " && ".join(f"({line})" for line in LAUNCHERS.values()), cwd=tmp_path
    )
    assert (run.first["exit_status"], run.first["ca_loads"]) == (0, 3 * len(LAUNCHERS)), run.out
    assert listing(bare) == before


def test_an_engine_that_forwards_no_look_ups_still_leads_names_to_the_lab(engine, tmp_path, monkeypatch):
    """The engine is given a resolver that answers nothing, as if it dropped each query."""
    for_cell = LabNetwork.for_cell
    monkeypatch.setattr(dns_forwarding, "drops_look_ups", lambda _: True)
    monkeypatch.setattr(
        LabNetwork, "for_cell", lambda *args: replace(for_cell(*args), host_config={"dns": ["127.0.0.2"]})
    )
    script = write(
        tmp_path / "app.py", "import urllib.request\nurllib.request.urlopen('https://api.example/')"
    )
    with Session("docker") as session:
        (result,) = run_cells(session, [Cell(Label("app"), Recipe("3.7.2", "1.1.1"), Workload(script))])
    assert result.server.hosts == {"api.example": 1}, result.error


def test_an_engine_whose_networks_reach_its_host_cannot_seal(engine, tmp_path, monkeypatch):
    """The option is dropped on its way to the engine, as Podman drops it."""
    create = docker.APIClient.create_network
    monkeypatch.setattr(
        docker.APIClient, "create_network", lambda *args, options, **others: create(*args, **others)
    )
    cell = Cell(
        Label("app"), Recipe("3.7.2", "1.1.1"), Workload(write(tmp_path / "app.py", "raise KeyError"))
    )
    with Session("docker") as session:
        result = Diagnosis(session, cell, DiagnosisOptions()).run()
    record = session.log.results.sealing
    assert (result.error, record.unsealed_runs, record.sealed_runs) == ("KeyError", 1, 0)
    assert "Podman" in record.obstacle
