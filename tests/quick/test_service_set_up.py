"""Where a workload looks for its databases, what a set-up leaves, and what a command is named."""

import json
import random
import shlex
import shutil
import subprocess
import sys
from urllib.parse import quote

import pytest

from replay import tlslab
from support import ROOT, write
from tlslab.spec.cell import Service, Workload
from tlslab.spec.program_name import name_of
from tlslab.spec.services import Address, access_of, stand_ins


def access(kind, folder=None, **variables):
    files = tuple((path.name, path) for path in folder.iterdir()) if folder else ()
    workload = Workload(command=("serve",), files=files, settings=tuple(variables.items()))
    return access_of(Service(kind), workload)


def test_with_no_variable_of_the_users_the_lab_sets_the_url():
    assert access("redis").variables == (("REDIS_URL", "redis://127.0.0.1:6379/0"),)
    postgres = dict(access("postgres").variables)
    assert postgres["DATABASE_URL"] == "postgresql://postgres@127.0.0.1:5432/postgres"


@pytest.mark.parametrize("seed", range(20))
def test_any_url_of_the_users_leads_to_the_server_and_stays_as_it_is(seed):
    pick = random.Random(seed)
    user, password, name = ("".join(pick.choices("aZ9_-é @/:#?%", k=pick.randint(1, 8))) for _ in range(3))
    scheme = pick.choice(["postgres", "postgresql", "postgresql+psycopg2", "db+postgresql"])
    host, port = pick.choice(["db", "pg.shop.example"]), pick.randint(1024, 65535)
    url = "{}://{}:{}@{}:{}/{}?sslmode=require".format(
        scheme, quote(user, safe=""), quote(password, safe=""), host, port, quote(name, safe="")
    )
    found = access("postgres", DATABASE_URL=url)
    assert found.main == Address(host, port, user, password, name) and found.names == (host,)
    assert "DATABASE_URL" not in dict(found.variables)


@pytest.mark.parametrize(
    ("given", "used"),
    [
        ("postgres://me:a/b@10.1.2.3:5433/shop", "postgres://me:a/b@127.0.0.1:5433/shop"),
        ("postgres://me@[fd00::1]/shop", "postgres://me@127.0.0.1/shop"),
        ("postgresql:///shop?host=/run/postgresql", "postgresql:///shop?host=127.0.0.1"),
    ],
)
def test_a_host_that_no_name_server_can_redirect_becomes_loopback(given, used):
    assert dict(access("postgres", DATABASE_URL=given).variables)["DATABASE_URL"] == used


def test_the_parts_of_an_address_come_from_the_env_file_and_further_names_from_the_source(tmp_path):
    write(tmp_path / ".env", "WHO=shop\nPOSTGRES_SERVER=db\nPOSTGRES_USER=${WHO}\nPOSTGRES_DB=app\n")
    write(tmp_path / "app.py", 'A = "postgres://ro@replica.test/reports"\nB = "postgres://x@far.test:1/y"\n')
    found = access("postgres", tmp_path)
    assert (found.names, found.users) == (("db", "replica.test"), ("shop", "ro"))
    assert dict(found.variables)["DATABASE_URL"] == "postgresql://shop@db:5432/app"


def test_a_stand_in_tells_nothing_but_the_scheme_and_redis_s_number():
    variables = {"BROKER": "rediss://me:walrus@cache.corp.example:6380/3", "REDIS_HOST": "corp", "A": "b"}
    assert dict(stand_ins(Service("redis"), variables)) == {
        "BROKER": "rediss://127.0.0.1/3",
        "REDIS_HOST": "127.0.0.1",
    }


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--service postgress", "Did you mean postgres?"),
        ("--service mysql", "use --compose"),
        ("--service redis=latest", "should look like 16 or 7.2"),
        ("--service redis=7 --service redis=8", "names redis twice"),
        ("--service postgres --env DATABASE_URL=mysql://db.test/a", "is no URL of PostgreSQL"),
        ("--service redis --network host", "it could meet your own databases"),
        ("--setup ' '", "--setup is empty"),
        ("--drive true --load localhost:8000/", "Give one of them"),
        ("""--load localhost:8000/ --json '{"a": "bare-token"}'""", "To send JSON, give it with -d"),
        ("-d a=1", "they need --load URL"),
        ("--load localhost:8000/ -X 'PO ST'", "-X should be a method"),
        ("--load localhost:8000/ -H a:b -H bare-token-1234", "-H number 2 should be one line"),
        ("--load localhost:8000/ -d @absent.json", "cannot read absent.json"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_is_built(tmp_path, words, message):
    """A replay fails on a build that was not recorded, and Python 3.4 never was."""
    run = tlslab("repro", "--python", "3.4", *shlex.split(words), "--", "serve", cwd=tmp_path, status=2)
    assert message in " ".join(run.err.split()) and "bare-token" not in run.err


@pytest.mark.parametrize(
    ("command", "name"),
    [
        ("uvicorn api:app", "uvicorn"),
        ("bash -c 'cd app && alembic upgrade head && exec gunicorn app:app | tee log'", "gunicorn"),
        ("env A=1 poetry run celery -A tasks worker", "celery"),
        ("sh -ec 'python -m shop.worker & wait'", "shop.worker"),
        ("python3.12 -u src/manage.py runserver", "manage.py"),
        ("python -c 'import a.py'", "python"),
        ("bash start.sh", "hypercorn"),
        ("./start.sh", "hypercorn"),
        ("bash absent.sh", "bash"),
    ],
)
def test_a_command_is_named_by_its_program(tmp_path, monkeypatch, command, name):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "start.sh", "#!/bin/sh\nset -e\necho it's up\nexec hypercorn \\\n  api:app\n")
    assert name_of(shlex.split(command)) == name


def test_a_run_gets_what_the_set_up_made_changed_and_removed_but_for_its_own_edits(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    for name in ("same", "changed", "edited", "gone/below"):
        write(first / name, "old")
    shutil.copytree(first, second)

    def step(name, folder, ignored=()):
        plan = {"archive": tmp_path / "left.tar", "folders": [folder], "places": [["work", folder]]}
        path = write(tmp_path / "plan", json.dumps(plan | {"ignored": ignored, "changed": []}, default=str))
        subprocess.run([sys.executable, "-SB", ROOT / "probe/left_files.py", name, path], check=True)

    step("list", first)
    script = (
        "rm -r gone; mkdir -p a/b; echo new | tee changed edited a/b/run; chmod 700 a/b/run; ln -s same link"
    )
    subprocess.run(script, shell=True, cwd=first, check=True)
    step("pack", first)
    step("unpack", second, [second / "edited"])
    files = {str(path.relative_to(second)): path.read_text() for path in second.rglob("*") if path.is_file()}
    assert files == {"same": "old", "link": "old", "edited": "old", "changed": "new\n", "a/b/run": "new\n"}
    assert (second / "a/b/run").stat().st_mode & 0o777 == 0o700 and (second / "link").is_symlink()
