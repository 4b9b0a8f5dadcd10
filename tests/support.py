"""Running the real command, and writing the stages and scripts that tests give it."""

import json
import os
import subprocess
import sys
import tarfile
import tempfile
import textwrap
import time
import zipfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import jsonschema

ROOT = Path(__file__).resolve().parents[1]
FIXTURES = ROOT / "tests" / "fixtures"
TLSLAB = str(Path(sys.executable).with_name("tlslab"))
SCHEMA = ROOT / "docs" / "result.schema.json"
WRITE_RESULTS = ("run", "explain", "repro", "doctor", "matrix", "bisect", "blame")
NO_SEARCH = ("--budget", "0")
"""Options for a diagnosis whose test needs no more than the listed remedies."""
AMPLE_BUDGET = ("--budget", "1000")
"""Options for a search that must reach its fix, however busy the machine is."""

PINS_2019 = [
    *("gevent==1.4.0", "greenlet==0.4.15", "grequests==0.3.0", "requests==2.21.0", "urllib3==1.24.1"),
    *("certifi==2019.3.9", "chardet==3.0.4", "idna==2.8"),
]
PYOPENSSL_2019 = [
    *("pyOpenSSL==19.0.0", "cryptography==2.6.1", "cffi==1.12.2", "asn1crypto==0.24.0", "pycparser==2.19"),
    "six==1.12.0",
]


@cache
def _schema():
    return jsonschema.Draft202012Validator(json.loads(SCHEMA.read_text()))


@dataclass
class Run:
    status: int
    out: str
    err: str
    results: dict | None

    def check(self, status=0):
        """Check the exit status, that there is no traceback, and the result file against the schema."""
        assert "Traceback" not in self.err, self.err
        assert status is None or self.status == status, self.out + self.err
        if self.results:
            _schema().validate(self.results)
        return self

    @property
    def cells(self):
        assert self.results, self.err
        return self.results["cells"]

    @property
    def first(self):
        return self.cells[0]

    @property
    def by_id(self):
        return {cell["id"]: cell for cell in self.cells}

    @property
    def verdicts(self):
        return {cell["id"]: cell["verdict"] for cell in self.cells}

    @property
    def prose(self):
        return " ".join(self.out.split())

    @property
    def fixes(self):
        return [fix["name"] for fix in self.first["fixes"] if fix["worked"]]


def untimed_lines(stderr):
    """Return the lines less those that break a silence, whose number depends on the machine's speed."""
    return [line for line in stderr.splitlines() if not line.startswith("still ")]


def environment(**changes):
    merged = {name: value for name, value in os.environ.items() if name != "COLUMNS"} | changes
    return {name: str(value) for name, value in merged.items() if value is not None}


def completed(command, results_file, stdin="", **options):
    done = subprocess.run(
        command, capture_output=True, encoding="utf-8", errors="replace", input=stdin, timeout=3000, **options
    )
    results = json.loads(results_file.read_text()) if results_file.exists() else None
    return Run(done.returncode, done.stdout, done.stderr, results)


def tlslab(command, *words, status=0, cwd=None, env=None, stdin="", executable=(TLSLAB,), check=True):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "results.json")
        line = [*executable, command, *(["--json", path] if command in WRITE_RESULTS else []), *words]
        run = completed([str(word) for word in line], path, stdin, cwd=cwd, env=environment(**env or {}))
    return run.check(status) if check else run


def make_venv(folder, *requirements, compiled=True, python=sys.executable):
    """Make a virtual environment, filled by uv with pip's settings."""
    from pip._internal.commands import create_command

    import install

    subprocess.run([python, "-Bm", "venv", "--without-pip", folder], check=True)
    if requirements:
        options, variables = install.for_uv(vars(create_command("install").parse_args([])[0]))
        command = [Path(TLSLAB).with_name("uv"), "pip", "install", "-q", "--no-config", *options]
        command += ["--python", folder / "bin/python", *["--compile-bytecode"] * compiled, *requirements]
        subprocess.run(command, env=environment(**variables), check=True)
    return folder


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
    return path


def freeze(folder, *pins):
    return write(folder / "freeze.txt", "\n".join(pins) + "\n")


def stage(folder, script, keys="", packages=PINS_2019, tables=""):
    """Write a stage on Python 3.7.2, which the lab's own stages have built already."""
    write(folder / "app.py", script)
    lines = ["format = 1", 'title = "a test"', 'script = "app.py"', textwrap.dedent(keys), '[python."3.7"]']
    lines += ['version = "3.7.2"', 'openssl = "1.1.1"', f"packages = {json.dumps(list(packages))}"]
    write(folder / "stage.toml", "\n".join([*lines, textwrap.dedent(tables)]))
    return folder


def wheel(folder, name, version, code="", python="py3"):
    path = folder / f"{name}-{version}-{python}-none-any.whl"
    about = f"{name}-{version}.dist-info"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{name}.py", code)
        archive.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
        archive.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        archive.writestr(f"{about}/RECORD", "")
    return path


def sdist(folder, name, files, setup="", before=""):
    project = folder / f"{name}-1.0"
    write(project / "PKG-INFO", f"Metadata-Version: 1.1\nName: {name}\nVersion: 1.0\n")
    lines = [
        "from setuptools import Extension, setup",
        before,
        f"setup(name={name!r}, version='1.0', {setup})",
    ]
    write(project / "setup.py", "\n".join(lines))
    for path, text in files.items():
        write(project / path, text)
    with tarfile.open(f"{project}.tar.gz", "w:gz") as archive:
        archive.add(project, project.name)


def listing(*folders):
    """Return every path below the folders, with what a write or a rebuild would change."""
    found = {path: path.lstat() for folder in folders for path in folder.rglob("*")}
    assert found, f"nothing is in {folders}"
    return {path: (status.st_ino, status.st_mtime_ns) for path, status in found.items()}


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def descendants(pid):
    """Return each live process below this one, with its command line."""
    parents, commands = {}, {}
    for entry in Path("/proc").glob("[0-9]*"):
        try:
            parents[int(entry.name)] = int((entry / "stat").read_text().rsplit(")", 1)[1].split()[1])
            commands[int(entry.name)] = (entry / "cmdline").read_bytes().replace(b"\0", b" ").decode()
        except OSError:
            parents.pop(int(entry.name), None)
    found = {pid}
    while more := {child for child, parent in parents.items() if parent in found} - found:
        found |= more
    return {child: commands[child] for child in found - {pid}}


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] != "Z"
    except OSError:
        return False
