"""The agent tells which files a command wrote, on the oldest Python and on this one."""

import json
import subprocess
import sys
import textwrap

import pytest

from support import ROOT, write
from tlslab.engine.session import Session
from tlslab.spec.cell import Cell, Label
from watched import RECIPES


@pytest.fixture(scope="module", params=["this", "2.6"])
def python(request):
    if request.param == "this":
        return sys.executable
    with Session("local") as session:
        built = session.builder.build(Cell(Label("app"), RECIPES[request.param]))
    return str(built.environment.interpreter / "bin/python")


@pytest.fixture
def written_by(python, tmp_path):
    """Runs code in a new folder, under an agent of `python`. `before` is run there first."""

    def run(code, before=""):
        root = tmp_path / str(len(list(tmp_path.iterdir())))
        work, home = (write(root / name / ".keep", "").parent for name in ("work", "home"))
        if before:
            subprocess.run([python, "-c", textwrap.dedent(before)], cwd=work, check=True)
        named = [(work, ""), (home, "~/"), (root, "/lab/")]
        command = {"run": [python, "-c", textwrap.dedent(code)], "cwd": work, "events": root / "events"}
        requests = [
            {"probe": ROOT / "probe", "files": 0},
            {"list_files": {"folders": [root], "named": named, "ignored": [home / ".cache"]}},
            command | {"env": {"HOME": home, "PATH": "/usr/bin:/bin"}},
        ]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([python, "-ES", ROOT / "images/agent.py"], **pipes) as agent:

            def ask(requests, answer):
                for request in requests:
                    print(json.dumps(request, default=str), file=agent.stdin, flush=True)
                output = ""
                while answer not in (message := json.loads(agent.stdout.readline())):
                    output += message.get("output", "")
                assert not output
                return message[answer]

            assert ask(requests, "exit")["status"] == 0
            return ask([{"written": []}], "written")

    return run


def shell(lines):
    return f"import os; assert not os.system({textwrap.dedent(lines)!r})"


def test_reading_is_not_writing(written_by):
    before = "import sqlite3; sqlite3.connect('a.db').execute('create table t (x)')"
    assert written_by("import sqlite3; sqlite3.connect('a.db').execute('select * from t')", before) == {}


def test_each_kind_of_change_is_named(written_by):
    before = shell("mkdir old; for name in kept log gone old/job; do echo 1 > $name; done")
    lines = r"""
        echo 2 >> log; rm -r gone old; mkdir -p new/deep; echo $PWD/app.py > new/deep/where
        ln -s $HOME/note link; echo hello > ~/note; printf '\0\1' > ../blob
        printf 'caf\351' > $(printf 'caf\303\251')
    """
    assert written_by(shell(lines), before) == {
        "log": "1\n2\n",
        "gone": "[deleted]",
        "old/job": "[deleted]",
        "new/deep/where": "./app.py\n",
        "link": "[link to ~/note]",
        "~/note": "hello\n",
        "/lab/blob": "[2 bytes]\n[digest b413f47d13ee2fe6]\n",
        "café": "café",
    }


def test_caches_bytecode_and_pipes_are_left_out(written_by):
    lines = """
        mkdir -p ~/.cache/lib __pycache__ tagged/inner; mkfifo pipe; touch old.pyc __pycache__/x
        touch ~/.cache/lib/index tagged/CACHEDIR.TAG tagged/inner/x
    """
    assert written_by(shell(lines)) == {}


def test_only_the_end_of_a_long_file_that_grew_is_told(written_by):
    found = written_by(shell("echo paid >> log; seq 2 9001 > new"), shell("seq 9000 | tee new > log"))
    assert found["log"] == "[after 43893 bytes]\npaid\n"
    assert found["new"].startswith("2\n3\n")


def test_a_long_text_is_equal_whatever_the_order_of_its_lines(written_by):
    found = written_by(shell("seq 30000 > up; seq 30000 -1 1 > down; seq 30000 | tr 1 2 > other"))
    assert found["up"] == found["down"] != found["other"]
    assert found["up"].startswith("[30000 lines]\n")


def test_many_files_stay_within_the_bounds(written_by):
    code = "for n in range(300): open('%03d' % n, 'w').write('x' * 9000 + {!r} * (n == 299))"
    first, second = (written_by(code.format(end)) for end in "ab")
    assert len(first) == 201 and sum(map(len, first.values())) < 540_000
    assert [name for name in first if first[name] != second[name]] == ["[further files]"]


def test_an_archive_is_its_content(written_by):
    code = """
        import gzip, zipfile
        file = gzip.open("a.gz", "wb")
        file.write(b"one\\n"), file.close()
        open("damaged.gz", "wb").write(b"\\x1f\\x8b" + b"\\0" * 20)
        archive = zipfile.ZipFile("a.zip", "w")
        archive.writestr("b", "two"), archive.writestr("a", "three"), archive.close()
    """
    found = written_by(code)
    assert found["a.gz"] == "[gzip]\none\n"
    assert found["a.zip"] == "[zip member a]\nthree\n[zip member b]\ntwo\n"
    assert found["damaged.gz"].startswith("[22 bytes]")


ORDERS = """
    import os, sqlite3
    db = sqlite3.connect("shop.db", isolation_level=None)
    db.execute("pragma journal_mode = wal")
    db.execute("create table customer (id integer primary key autoincrement, name)")
    db.execute("create table paid (id integer primary key, who references customer (id), sum)")
    db.execute("create table stock (number integer primary key, note)")
    db.execute("insert into stock values (70, x'00'), (90, 'a' || char(10))")
    for name, amount in {}:
        who = db.execute("insert into customer (name) values (?)", [name]).lastrowid
        db.execute("insert into paid (who, sum) values (?, ?)", [who, amount])
    os._exit(0)
"""


def test_a_database_is_its_rows_whatever_their_order(written_by):
    payments = [("Ann", 1.5), ("Bo", None)]
    first, second = (written_by(ORDERS.format(each)) for each in (payments, payments[::-1]))
    assert first == second and list(first) == ["shop.db"]
    assert first["shop.db"].splitlines() == [
        *("[table customer: 2 rows]", "customer: name='Ann'", "customer: name='Bo'"),
        *("[table paid: 2 rows]", "paid: who=('Ann'), sum=1.5", "paid: who=('Bo'), sum=NULL"),
        "[table stock: 2 rows]",
        "stock: number=70, note=[1 bytes, digest 6e340b9cffb37a98]",
        "stock: number=90, note='a\\n'",
    ]


def test_a_change_that_is_only_in_the_log_of_a_large_database_is_seen(written_by):
    before = """
        import sqlite3
        db = sqlite3.connect("a.db")
        db.executescript("pragma journal_mode = wal; create table big (x); create table small (x);")
        db.executemany("insert into big values (?)", [[n] for n in range(11000)])
        db.commit(), db.close()
    """
    code = """
        import os, sqlite3
        db = sqlite3.connect("a.db")
        db.executescript("insert into small values (1);"), os._exit(0)
    """
    rows = "[table big: 11000 rows]\n[table small: 1 rows]\nsmall: x=1\n"
    assert written_by(code, before) == {"a.db": rows}
