"""Benchmarks of building. Those "by hand" need micromamba on the PATH, and start with empty caches too."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

from meter import LOCAL, ROOT, TLSLAB, Row, measured, ratio, tlslab
from tlslab.environments.lock_format import Lock, read_lock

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
