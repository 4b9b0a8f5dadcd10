"""Benchmarks of building. Those "by hand" need micromamba on the PATH, and start with empty caches too."""

import json
import random
import statistics
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from meter import LOCAL, ROOT, TLSLAB, Row, Unmeasured, measured, ratio, tlslab
from tlslab.environments.lock_format import Lock, read_lock
from wheels import write_wheel

MATRIX = [read_lock(path) for path in sorted(ROOT.glob("stages/[1-4]-*/locks/py?.7.toml"))]


def _by_hand(lock: Lock, prefix: Path) -> float:
    env = {"MAMBA_ROOT_PREFIX": prefix.parent / "mamba", "PIP_CACHE_DIR": prefix.parent / "pip"}
    env |= {"CONDA_PKGS_DIRS": prefix.parent / "mamba" / "pkgs"}
    specs = [f"python={lock.python}", f"openssl={lock.conda_version('openssl')}", "pip"]
    create = measured("micromamba", "create", "-qy", "-c", "conda-forge", "-p", prefix, *specs, env=env)
    pins = [file.pin for file in lock.pypi]
    install = (
        measured(prefix / "bin/python", "-m", "pip", "install", "-q", "--no-deps", *pins, env=env)
        if pins
        else None
    )
    return create.seconds + (install.seconds if install else 0)


def cold() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        ours = measured(TLSLAB, "build", *LOCAL, env={"TLSLAB_CACHE": folder}).seconds
        theirs = sum(_by_hand(lock, Path(folder, f"env-{number}")) for number, lock in enumerate(MATRIX))
    yield ratio(f"cold build of {len(MATRIX)} environments / by hand", ours, theirs, 0.5)


def first_verdict() -> Iterator[Row]:
    lock = read_lock(ROOT / "stages/3-gevent-openssl/locks/py3.7.toml")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "freeze.txt").write_text("\n".join(file.pin for file in lock.pypi))
        (folder / "app.py").write_text("import grequests")
        words, env = (folder / "app.py", "--python", lock.python, *LOCAL), {"TLSLAB_CACHE": folder}
        tlslab("repro", *words, env=env)  # each side caches its interpreter
        _by_hand(lock.model_copy(update={"pypi": ()}), folder / "warm")
        ours = tlslab("repro", *words, "-r", folder / "freeze.txt", env=env).first_output
        theirs = (
            _by_hand(lock, folder / "env") + measured(folder / "env/bin/python", folder / "app.py").seconds
        )
    yield ratio(f"first verdict for {len(lock.pypi)} packages / by hand", ours, theirs, 1)


def compiled() -> Iterator[Row]:
    """psycopg2 has only a source release, and psycopg2-binary is the same code as a wheel."""
    with tempfile.TemporaryDirectory() as name:
        script, freeze = Path(name, "app.py"), Path(name, "freeze.txt")
        script.write_text("import psycopg2")

        def seconds(package: str) -> float:
            freeze.write_text(f"{package}==2.9.9")
            run = tlslab("repro", script, "-r", freeze, "--python", "3.9", *LOCAL)
            if run.cells[0]["exit_status"] != 0:
                raise Unmeasured(f"{package} does not import:\n{run.out}")
            return run.seconds

        _, *pairs = [(seconds("psycopg2"), seconds("psycopg2-binary")) for _ in range(8)]  # the first builds
    source, wheel = (statistics.median(side) for side in zip(*pairs, strict=True))
    yield ratio("a second run with a compiled package / with a wheel", source, wheel, 1.1)


def _megabytes(folder: Path) -> float:
    return int(subprocess.check_output(["du", "-sk", folder]).split()[0]) / 1024


def _wheel(folder: Path, name: str) -> None:
    dice = random.Random(name)
    modules = {
        f"{name}/m{module}.py": "".join(f"def f{n}(): return {dice.random()}\n" for n in range(100))
        for module in range(20)
    }
    write_wheel(folder, name, "1.0", modules)


def big_freeze() -> Iterator[Row]:
    """Generated wheels of one size, so that ten times the packages is ten times the downloads."""
    seconds, disk = [], []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "app.py").touch()
        words = (folder / "app.py", "--python", "3.7.2", *LOCAL)
        env = {"TLSLAB_CACHE": folder / "cache", "PIP_NO_INDEX": 1, "PIP_FIND_LINKS": folder}
        tlslab("repro", *words, env=env)
        for count in (20, 200):
            names = [f"made{count}_{number}" for number in range(count)]
            for package in names:
                _wheel(folder, package)
            (folder / "freeze.txt").write_text("".join(f"{package}==1.0\n" for package in names))
            before = _megabytes(folder / "cache")
            seconds.append(tlslab("repro", *words, "-r", folder / "freeze.txt", env=env).first_output)
            disk.append(_megabytes(folder / "cache") - before)
    yield ratio("200 packages / 20: time to the verdict", seconds[1], seconds[0], 10)
    yield ratio("200 packages / 20: disk", disk[1], disk[0], 10.1, "MB")


def image_disk() -> Iterator[Row]:
    tags = measured(TLSLAB, "build", 1, 2, 3, 4, "--compose", "--python", "2.7,3.7").out.split()[1:]
    layers: dict[str, int] = {}
    unshared = 0
    for tag in tags:
        history = subprocess.check_output(
            ["docker", "history", "--human=false", "--no-trunc", "--format", "{{json .}}", tag]
        )
        sizes = {step["ID"]: int(step["Size"]) for step in map(json.loads, history.splitlines())}
        layers |= sizes
        unshared += sum(sizes.values())
    yield ratio(
        f"disk for {len(tags)} images / with no shared layers",
        sum(layers.values()) / 1e6,
        unshared / 1e6,
        0.4,
        "MB",
    )
