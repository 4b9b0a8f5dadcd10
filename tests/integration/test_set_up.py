"""`make setup` and the Makefile's knobs, with an index on loopback."""

import hashlib
import re
import shutil
import subprocess

import pytest

from support import ROOT, environment, freeze, make_venv, wheel, write


def test_set_up_asks_pips_index_and_refuses_a_file_with_another_hash(tmp_path, mirror):
    checkout = tmp_path / "checkout"
    shutil.copytree(ROOT / "requirements", checkout / "requirements")
    for name in ("Makefile", "pyproject.toml"):
        shutil.copy(ROOT / name, checkout)
    (version,) = re.findall(r"^uv==(\S+)", (ROOT / "requirements/run.txt").read_text(), re.MULTILINE)
    mirror.add(wheel(tmp_path, "uv", version))
    env = environment(**mirror.variables, PIP_FIND_LINKS=None, PIP_EXTRA_INDEX_URL=None)
    done = subprocess.run(["make", "setup"], cwd=checkout, env=env, capture_output=True, text=True)
    assert done.returncode and "DO NOT MATCH THE HASHES" in done.stderr and "/simple/uv/" in mirror.asked
    assert not (checkout / ".venv/ready").exists()


def test_uv_is_given_pips_index_and_password_and_checks_hashes(tmp_path, mirror, monkeypatch, capfd):
    mirror.add(path := wheel(tmp_path, "tlslab_private", "1.0"))
    mirror.password = "secret"
    config = write(
        tmp_path / "pip.conf", f"[install]\nindex-url = {mirror.url}/simple".replace("//", "//me:secret@")
    )
    monkeypatch.delenv("PIP_INDEX_URL", raising=False)
    monkeypatch.setenv("PIP_CONFIG_FILE", str(config))
    monkeypatch.setenv("no_proxy", "*")

    def install(content):
        pin = f"tlslab-private==1.0 --hash=sha256:{hashlib.sha256(content).hexdigest()}"
        make_venv(tmp_path / "venv", "--no-cache", "--require-hashes", "-r", freeze(tmp_path, pin))

    with pytest.raises(subprocess.CalledProcessError):
        install(b"another file")
    assert "hash mismatch" in capfd.readouterr().err.lower()
    install(path.read_bytes())
    subprocess.run([tmp_path / "venv/bin/python", "-c", "import tlslab_private"], check=True)


def test_a_knob_stays_text(tmp_path):
    done = subprocess.run(
        ["make", "stage-2", f'COUNT=1"; touch {tmp_path}/ran; "'], cwd=ROOT, capture_output=True
    )
    assert done.returncode and b"--count" in done.stderr and not (tmp_path / "ran").exists()
