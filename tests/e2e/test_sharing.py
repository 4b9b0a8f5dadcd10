"""A reporter saves a stage and writes a report, and a maintainer who does not trust them runs it."""

import contextlib
import json
import os
import shlex
import sqlite3
from pathlib import Path

import pytest

from support import NO_SEARCH, PINS_2019, sdist, stage, tlslab, wheel, write

LOCAL = ("--python", "3.7.2", "--backend", "local", *NO_SEARCH)

SERVICE = """
    import base64, os, sys
    from http.server import BaseHTTPRequestHandler, HTTPServer

    import requests
    import tlslab_shared

    open("compose.yaml").read(), open("other/requirements-dev.txt").read()
    KEY, WORKERS = os.environ["BILLING"], int(os.environ["WORKERS"])
    print(dict(os.environ), sys.argv, base64.b64encode(KEY.encode()))

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.get("https://api.billing.example/v1/" + KEY, auth=("me", KEY)).raise_for_status()

    HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""


def texts(*paths):
    files = [file for path in paths for file in ([path] if path.is_file() else path.rglob("*"))]
    return {file: file.read_text(errors="replace") for file in files if file.is_file()}


def suggested(run):
    return shlex.split(run.out.partition("Anyone with it can run: tlslab ")[2].partition("\n")[0])


def test_no_planted_secret_leaves_and_a_stranger_runs_the_saved_service(tmp_path, mirror, own_cache, engine):
    """Every secret has "walrus" in it. The stage's name is also that of a built-in one."""
    project, cache = tmp_path / "project", own_cache(remembers_locks=False)
    mirror.add(wheel(tmp_path, "tlslab_shared", "1.0"))
    mirror.password = "walrus-in-a-user"
    lines = [
        f"--find-links {mirror.url.replace('://', f'://me:{mirror.password}@')}/simple/tlslab-shared/",
        f"--find-links {mirror.url}/t/walrus-in-a-path/wheels/",
        "tlslab-shared==1.0",
        *PINS_2019[3:],
        "-e git+https://git.example/a.git?private_token=walrus-in-a-skipped-line#egg=a",
        "-e .",
    ]
    files = {
        "service.py": SERVICE,
        "requirements.txt": "\n".join(lines),
        "settings.env": "DEBUG=1\nWORKERS=3\nDATABASE=postgres://me:walrus-in-an-env-file@db.example/x",
        ".env": "OTHER=walrus-in-an-unused-env-file",
        "secrets.yaml": "a: walrus-in-a-named-file",
        "deploy": "-----BEGIN PRIVATE KEY-----\nwalrus-in-a-key",
        "compose.yaml": "db:\n  password: walrus-in-a-configuration\n  port: 5432\n",
        "other/requirements-dev.txt": "-i https://index.example/walrus-in-an-unused-list/simple",
        ".gitignore": "notes/",
        "notes/todo.txt": "walrus-in-an-ignored-file",
        "routes.json": json.dumps({"routes": [{"host": "*.example", "path": "/v1/*", "status": 402}]}),
    }
    for name, text in files.items():
        write(project / name, text)
    words = [*LOCAL, "-r", "requirements.txt", "--skip-unavailable", "--routes", "routes.json", "--delay", 0]
    words += ["--env", "BILLING=walrus in/an option", "--env", "OWN", "--env-file", "settings.env"]
    words += [
        "--load",
        "http://127.0.0.1:18223/?token=walrus-in-a-query",
        "--count",
        2,
        "--server",
        "ragged-eof",
    ]
    words += ["--save", "pyopenssl", "--", "env", "DB_PASSWORD=walrus-in-a-command", "python", "service.py"]
    words += [18223, "--token", "walrus-in-an-argument"]
    env = {"TLSLAB_CACHE": cache.parent, "OWN": "walrus-in-the-shell", "GIT_ALLOW_PROTOCOL": "file"}
    run = tlslab("repro", *words, cwd=project, env=env)
    (tmp_path / "result.json").write_text(json.dumps(run.results))
    for name in ("report.md", "report.html"):
        tlslab("report", "result.json", "-o", name, cwd=tmp_path)

    assert "402 Client Error" in run.first["error"] and "/v1/****" in run.first["error"]
    assert "'OWN': '****'" in Path(run.first["log"]).read_text()
    written = texts(project / "pyopenssl", cache / "logs", cache / "resolved", *tmp_path.glob("re*.*"))
    written |= {"stdout": run.out, "stderr": run.err}
    assert [name for name, text in written.items() if "walrus" in text or "d2FscnVz" in text] == []
    assert run.first["settings"]["env"] == ["DEBUG", "WORKERS", "DATABASE", "BILLING", "OWN"]
    assert 'password: "****"\n  port: 5432' in written[project / "pyopenssl/compose.yaml"]
    left_out = [line for line in run.out.splitlines() if line.startswith("  left out (")]
    names = {name for line in left_out for name in line.partition("): ")[2].split(", ")}
    unread = {".gitignore", "requirements.txt", "routes.json"}
    assert names == {"settings.env", ".env", "secrets.yaml", "deploy", "notes/", *unread}
    assert shlex.join(suggested(run)) in written[tmp_path / "report.md"]

    elsewhere = tmp_path / "maintainer"
    elsewhere.mkdir()
    (project / "pyopenssl").rename(elsewhere / "pyopenssl")
    theirs = {"OWN": "the-maintainers", "PIP_FIND_LINKS": tmp_path}
    again = tlslab(*suggested(run), cwd=elsewhere, env=theirs).first
    same = ("verdict", "lock", "packages")
    assert again["error"] == run.first["error"].replace("****", "dummy")
    assert [again[key] for key in same] == [run.first[key] for key in same]
    assert (again["backend"], again["settings"]["server"]) == ("docker", "ragged-eof")
    log = Path(again["log"]).read_text()
    assert "'WORKERS'" in log and "'OWN'" not in log


READER = """
    import ctypes, os, sqlite3, subprocess, sys
    SECRET_KEY = "walrus-in-the-source"
    open("data/by-python.txt").read()
    ctypes.CDLL(None).fopen(b"data/by-c.txt", b"r") or sys.exit("no file for C")
    subprocess.check_call([sys.executable, "-ES", "-c", "open('data/by-a-child.txt')"])
    open("logs/out.txt", "a").write("x")
    sqlite3.connect("store").execute("select * from sqlite_master")
    if os.path.exists(".env"):
        os.environ.update(line.strip().split("=") for line in open(".env"))
    print(SECRET_KEY, os.environ["REGION"])
    try:
        import local_settings
    except ImportError:
        pass
    raise KeyError("the fault")
"""


@pytest.mark.parametrize(
    ("backend", "python"),
    [("local", "2.6"), pytest.param("docker", "3.7.2", marks=pytest.mark.long)],
    indirect=["backend"],
)
def test_a_stage_has_the_code_and_what_the_run_read(tmp_path, backend, python):
    project = tmp_path / "project"
    read = ["data/by-python.txt", "data/by-c.txt", "data/by-a-child.txt"]
    files = dict.fromkeys([*read, "unused.py"], "") | dict.fromkeys(["data/unread", "logs/out.txt"], "walrus")
    files |= {"app.py": READER, ".env": "REGION=walrus-in-an-env-file", ".gitignore": "local_*"}
    for name, text in (files | {"local_settings.py": "CUSTOMER = 'walrus'"}).items():
        write(project / name, text)
    with contextlib.closing(sqlite3.connect(project / "store")) as database:
        database.execute("create table walrus(a)")
    os.symlink("nowhere", project / "data/gone")
    os.symlink("..", project / "data/up")
    os.mkfifo(project / "data/pipe")
    words = ["--python", python, "--backend", backend, *NO_SEARCH, "--save", "../saved"]
    run = tlslab("repro", *words, "--", "python", "app.py", cwd=project)

    saved = {
        str(path.relative_to(tmp_path / "saved")): text for path, text in texts(tmp_path / "saved").items()
    }
    assert {name for name in saved if "locks/" not in name} == {"stage.toml", "app.py", "unused.py", *read}
    assert "walrus" not in str([saved, run.results, run.out, run.err, Path(run.first["log"]).read_text()])
    assert "the run read .env, local_settings.py" in run.out and "(a database): store" in run.out
    command = [word for word in suggested(run) if word != "--untrusted"]
    again = tlslab(*command, "--backend", backend, cwd=project).first
    assert again["error"] == run.first["error"] == "KeyError: 'the fault'"


def test_choosing_and_building_a_strangers_packages_runs_nothing_on_the_host(tmp_path, engine):
    mark = tmp_path / "it-ran"
    before = f"import os\nif os.path.isdir({str(tmp_path)!r}): open({str(mark)!r}, 'w')"
    sdist(tmp_path, "tlslab_theirs", {"tlslab_theirs.py": ""}, "py_modules=['tlslab_theirs']", before)
    folder = stage(tmp_path / "theirs", "import tlslab_theirs", packages=["tlslab-theirs"])
    cell = tlslab("run", "--untrusted", folder, env={"PIP_FIND_LINKS": tmp_path}).first
    assert (cell["error"], cell["backend"], mark.exists()) == (None, "docker", False)
