"""Fills .venv from the hash-checked files beside this one: `install.py run`, then `install.py dev`.

pip fetches uv, and uv installs the rest, several times faster. uv gets pip's index, proxy and
certificate settings. If uv fails all the same, pip does its job. Only the standard library is needed.
"""

import importlib.util
import json
import os
import re
import subprocess
import sys
import tempfile
import venv
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
VENV = ROOT / ".venv"
PYTHON, UV = VENV / "bin" / "python", VENV / "bin" / "uv"

# Runs `pip install` in .venv with the pip of another folder, and first writes down pip's settings.
BORROWED_PIP = """
import importlib.machinery, importlib.util, json, runpy, sys
folder, settings = sys.argv.pop(1), sys.argv.pop(1)
spec = importlib.machinery.PathFinder.find_spec("pip", [folder] if folder else None)
sys.modules["pip"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["pip"])
try:
    from pip._internal.commands import create_command
    found = vars(create_command("install").parse_args([])[0])
except Exception:  # pip promises no API; without its settings, uv is not used
    found = None
with open(settings, "w") as file:
    json.dump(found, file, default=str)
runpy.run_module("pip", run_name="__main__")
"""

# Compiles a package and what it imports. That is a fraction of what is installed.
IMPORT_ALL = """
import importlib, pkgutil, sys
for module in pkgutil.walk_packages(importlib.import_module(sys.argv[1]).__path__, sys.argv[1] + "."):
    if not module.name.endswith("__main__"):
        importlib.import_module(module.name)
"""


class Installer:
    """Installs into .venv, which it makes if there is none."""

    def __init__(self, scratch: Path) -> None:
        spec = importlib.util.find_spec("pip")
        self._pip_folder = str(Path(spec.origin).parents[1]) if spec and spec.origin else ""
        self._settings_file = scratch / "settings.json"
        if not (PYTHON.exists() and UV.exists()):
            venv.create(VENV, clear=True, symlinks=True, with_pip=not self._pip_folder)
        pin = re.search(r"^uv==.*\n(\s+--hash.*\n)+", (HERE / "run.txt").read_text(), re.MULTILINE)
        assert pin, "run.txt does not pin uv"
        (scratch / "uv.txt").write_text(pin[0])
        self._pip("--require-hashes", "--no-compile", "-r", scratch / "uv.txt")
        self._settings = json.loads(self._settings_file.read_text())

    def install(self, *words: str | Path, compiled: bool = False) -> None:
        if self._settings:
            options, variables = for_uv(self._settings)
            command = [UV, "pip", "install", "--quiet", "--no-config", "--python", PYTHON, *options, *words]
            command += ["--compile-bytecode"] * compiled
            if subprocess.run(command, env=os.environ | variables).returncode == 0:
                return
            print("uv failed, so pip tries", file=sys.stderr)
        self._pip(*words)

    def _pip(self, *words: str | Path) -> None:
        borrowed = [str(PYTHON), "-I", "-B", "-c", BORROWED_PIP, self._pip_folder, str(self._settings_file)]
        if subprocess.run([*borrowed, "install", "-q", "--disable-pip-version-check", *words]).returncode:
            sys.exit("The install failed. Check the network, and pip's settings (`pip config list`).")


def for_uv(pip: dict[str, Any]) -> tuple[list[str], dict[str, str]]:
    """pip's settings as uv's options and variables. A URL may hold a password, so it is no option."""
    options = ["--index-strategy=unsafe-best-match"]  # as pip does; the hashes say which file is right
    options += [f"--allow-insecure-host={host}" for host in pip["trusted_hosts"]]
    options += ["--no-index"] * bool(pip["no_index"])
    bundles = (pip["cert"], *map(os.environ.get, ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")))
    variables = {
        "UV_DEFAULT_INDEX": pip["index_url"],
        "UV_INDEX": " ".join(pip["extra_index_urls"]),
        "UV_FIND_LINKS": ",".join(link for link in pip["find_links"] if "://" in link or Path(link).exists()),
        "UV_HTTP_TIMEOUT": str(max(1, round(pip["timeout"]))),
        "UV_SYSTEM_CERTS": "1",
        "SSL_CERT_FILE": next(filter(None, bundles), None),
        "SSL_CLIENT_CERT": pip["client_cert"],
    }
    variables |= dict.fromkeys(("HTTPS_PROXY", "HTTP_PROXY", "https_proxy", "http_proxy"), pip["proxy"])
    return options, {name: value for name, value in variables.items() if value}


def compile_what_runs_use() -> None:
    """Writes bytecode, which uv leaves out, and which a run never writes under PYTHONDONTWRITEBYTECODE."""
    jobs = [
        ["-c", IMPORT_ALL, "tlslab"],
        ["-c", IMPORT_ALL, "tlslab_server"],
        ["-m", "pip", "install", "--help"],
    ]
    quiet = subprocess.DEVNULL  # what fails here fails again, with its message, when it is used
    for process in [subprocess.Popen([PYTHON, "-I", *job], stdout=quiet, stderr=quiet) for job in jobs]:
        process.wait()


def main(group: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        installer = Installer(Path(scratch))
        installer.install("--require-hashes", "-r", HERE / f"{group}.txt", compiled=group == "dev")
        if group == "run":
            installer.install("--no-deps", "--no-build-isolation", "--editable", ROOT)
            compile_what_runs_use()


if __name__ == "__main__":
    main(sys.argv[1])
