"""psycopg2's wait callback, and the cautions for a database's connection that several callers use."""

import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest

from edit_examples import context_of
from judgements import judgement
from tlslab.fixes import cautions
from tlslab.fixes.cautions import throttles
from tlslab.fixes.cure import Cure
from tlslab.fixes.edits.faulty_run import FaultyRun
from tlslab.fixes.project_files import Contents, ProjectFiles
from tlslab.fixes.rules import unblock, wait_callback
from tlslab.reports import conclusion
from tlslab.results.model import CellResult
from tlslab.spec.cell import Cell, Label, Recipe, Workload

HEAD = """\
import celery, functools, pandas, psycopg2, psycopg2.pool, requests, sqlalchemy
from django.db import models, transaction
from sqlalchemy.orm import scoped_session, sessionmaker

engine, seen = None, {}
engine = sqlalchemy.create_engine(URL)
Session = sessionmaker(engine)

class Account(models.Model):
    pass
"""
OWN = "conn = psycopg2.connect(URL); cur = conn.cursor(); "
SLOW = "cur.execute('SELECT pg_sleep(1)')  # 1"
PATCHED = [{"name": "socket.socket", "old": "socket.socket", "new": "gevent._socket3.socket"}]


def program(body, above="", other="pass", kind="def"):
    def lines(text, indent):
        return "".join(f"{indent}{line}\n" for line in text.replace("> ", "    ").split("; "))

    tasks = (
        f"\n@app.task\n{kind} {name}(key):\n{lines(text, '    ')}"
        for name, text in [("job", body), ("other", other)]
    )
    return HEAD + lines(above, "") + "".join(tasks)


def fault_of(text, scheduler="gevent", unused=(), modules=("psycopg2",)):
    at = [mark for mark in ("# 1", "# 2") if mark in text]
    finding = {"kind": "blocking", "scheduler": scheduler, "at": at}
    result = {
        "modules": list(modules),
    }
    fault = context_of({"findings": [finding], "result": result, "timeline": PATCHED}, {"app.py": text})
    return replace(fault, nearby=ProjectFiles(lambda: Contents(dict(unused))))


def cautions_of(fault, rule=wait_callback, options=("-c", "20")):
    candidate = next(rule.propose(FaultyRun(fault)))
    if candidate.refused:
        return [candidate.refused]
    edits = tuple((change.file, change.after) for change in candidate.changes)
    workload = Workload(command=("celery", "worker", *options), edits=edits)
    cell = Cell(Label("app"), Recipe("3.12"), workload)
    return cautions.of(Cure(fault, candidate.changes, cell, judgement(verdict="concurrent")))


def bound(body, base):
    return program(body, base).replace("task\ndef job(key)", "task(base=Base, bind=True)\ndef job(self, key)")


LAZY_BASE = (
    "class Base(celery.Task):; > _db = None; > @property; > def db(self):; > > if self._db is None:; "
    "> > > self._db = psycopg2.connect(URL); > > return self._db"
)
EAGER_BASE = "class Base(celery.Task):; > def before_start(self, *args):; > > self.db = Session()"
SAFE = [
    program(OWN + SLOW, other=OWN + "pandas.read_sql(key, conn)"),
    bound(
        OWN + "tries = self.request.retries; " + SLOW + "; self.update_state(meta=(tries, self.limit))",
        "class Base(celery.Task):; > limit = 3",
    ),
    program(
        OWN + SLOW, other="one = Account.objects.get(key); one.state = 'on'; one.save(); print(one.name)"
    ),
    program(OWN + SLOW + "; requests.get(URL)"),
    program(OWN + "cur.execute('INSERT INTO log VALUES (1)'); " + SLOW + "; conn.commit(); conn.close()"),
    program(
        OWN + "cur.execute('SELECT a FROM job')  # 1; requests.get(URL); cur.execute('UPDATE job SET a = 1')"
    ),
    program(
        OWN + "cur.execute('SELECT n FROM stock FOR UPDATE')  # 1; cur.execute('UPDATE stock SET n = 1')"
    ),
    program(OWN + SLOW + "; cur.execute('UPDATE stock SET n = n - 1'); conn.commit()"),
    program("with Session() as session:; > session.execute(QUERY)  # 1; > session.commit()"),
    program("with engine.begin() as conn:; > conn.execute(QUERY)  # 1"),
    program("db.execute(QUERY)  # 1; db.commit()", "db = scoped_session(Session)"),
    program("cur = pool.getconn().cursor(); " + SLOW, "pool = psycopg2.pool.ThreadedConnectionPool(1, 20)"),
    program(OWN + SLOW, other="Account.objects.create(key=key)"),
    program(
        OWN + SLOW,
        other="with transaction.atomic():; > one = Account.objects.select_for_update().get(key=key); "
        "> one.left -= 1; > one.save()",
    ),
]
UNSAFE = [
    (bound("cur = self.db.cursor(); " + SLOW, LAZY_BASE), "`self.db` serves one caller"),
    (bound("self.db.execute(QUERY)  # 1", EAGER_BASE), "`self.db` serves one caller"),
    (
        program("cur = conn.cursor(); " + SLOW).replace("job(key)", "job(key, conn=psycopg2.connect(URL))"),
        "`conn` serves one caller",
    ),
    (
        program("cur = seen['db'].cursor(); " + SLOW, "def start():; > seen['db'] = psycopg2.connect(URL)"),
        "`seen` serves one caller",
    ),
    (program(OWN + SLOW, "db = psycopg2.connect(URL)", "pandas.read_sql(key, db)"), "`db` serves one caller"),
    (
        program(OWN + SLOW, other="if not Account.objects.filter(key).exists():; > Account.objects.create()"),
        "is read at",
    ),
    (program(OWN + SLOW, other=OWN + "cur.copy_expert(QUERY, key)"), "uses COPY"),
    (program(OWN + SLOW, other=OWN + "conn.lobject(key).read()"), "large objects"),
    (program(OWN.replace("URL", "URL, connect_timeout=3") + SLOW), "connect_timeout"),
    (program(OWN + SLOW, "db = psycopg2.connect(URL)", "db.cursor().execute(QUERY)"), "one caller at a time"),
    (program("cur = db.cursor(); " + SLOW, "db = psycopg2.connect(URL)"), "one caller at a time"),
    (program(SLOW, "cur = psycopg2.connect(URL).cursor()"), "one caller at a time"),
    (program(OWN + SLOW, "db = Session()", "return db.query(Account).all()"), "one caller at a time"),
    (program(OWN + SLOW, "db = engine.connect()", "db.execute(QUERY)"), "one caller at a time"),
    (
        program(
            "cur = db().cursor(); " + SLOW, "@functools.cache; def db():; > return psycopg2.connect(URL)"
        ),
        "one caller at a time",
    ),
    (
        program(
            OWN + SLOW,
            other=OWN + "cur.execute('SELECT n FROM stock'); cur.execute('UPDATE stock SET n = 1')",
        ),
        "The table stock is read",
    ),
    (program(OWN + "if key not in seen:; > " + SLOW + "; > seen[key] = 1"), "`seen`"),
    (
        program(OWN + SLOW, other="one = Account.objects.get(key=key); one.left -= 1; one.save()"),
        "is read at",
    ),
    (
        program(OWN + SLOW, other="s = Session(); one = s.get(Account, key); one.left -= 1; s.commit()"),
        "is read at",
    ),
    (
        program("cur = pool.getconn().cursor(); " + SLOW, "pool = psycopg2.pool.SimpleConnectionPool(1, 5)"),
        "PoolError",
    ),
]


@pytest.mark.parametrize("text", SAFE, ids=range(len(SAFE)))
def test_a_callback_is_safe_where_each_task_has_its_own_connection(text):
    assert not cautions_of(fault_of(text))


@pytest.mark.parametrize(("text", "words"), UNSAFE, ids=range(len(UNSAFE)))
def test_a_callback_is_unsafe_where_it_does_harm(text, words):
    assert words in " ".join(cautions_of(fault_of(text)))


def test_copy_counts_in_a_file_that_the_run_did_not_load():
    unused = {"export.py": b"def dump(cursor, file):\n    cursor.copy_to(file, 'orders')\n"}
    assert "export.py:2 uses COPY" in cautions_of(fault_of(SAFE[2], unused=unused))[0]


@pytest.mark.parametrize(
    ("options", "setting", "is_safe"),
    [
        (["-c", "20"], "worker_concurrency = 50", True),
        ([], "worker_concurrency = 20", True),
        ([], "CELERY_WORKER_CONCURRENCY = 50", False),
        ([], "", False),
    ],
)
def test_a_pool_must_be_known_to_have_a_connection_for_each_greenlet(options, setting, is_safe):
    text = program(
        "cur = pool.getconn().cursor(); " + SLOW, "pool = psycopg2.pool.SimpleConnectionPool(1, 20)"
    )
    fault = fault_of(text, unused={"config.py": setting.encode()})
    assert (not cautions_of(fault, options=options)) == is_safe


def test_more_greenlets_than_a_server_takes_connections_need_a_pool():
    many = ["--concurrency=500"]
    assert "500 can now wait" in cautions_of(fault_of(program(OWN + SLOW)), options=many)[0]
    assert not cautions_of(fault_of(program("with Session() as db:; > db.execute(QUERY)  # 1")), options=many)


def test_a_sleep_in_the_text_of_a_query_is_no_throttle():
    def run(*starts):
        spans = [{"start": start, "end": start + 0.2} for start in starts]
        found = fault.result.findings[0].model_copy(update={"seconds": 4.0, "count": 4})
        return judgement(verdict="serial", server={"spans": spans}).but(findings=[found])

    fault = fault_of(program(OWN + SLOW + "; requests.get(URL)"))
    cell = Cell(Label("app"), Recipe("3.12"), Workload(command=("celery",)))
    assert not list(throttles.find(Cure(replace(fault, result=run(0, 1, 2, 3)), (), cell, run(0, 0, 0, 0))))


def test_only_psycopg2_on_a_hub_gets_a_callback():
    for fault in (fault_of(SAFE[0], "asyncio"), fault_of(program("sleep(1)  # 1"))):
        assert not list(wait_callback.propose(FaultyRun(fault)))


@pytest.mark.parametrize("library", ["gevent", "eventlet"])
def test_the_patched_file_needs_no_green_library(library, monkeypatch):
    fault = fault_of("def job(cur):\n\tcur.execute('SELECT 1')  # 1\n\treturn 7\n", library)
    for name in ("gevent", "gevent.monkey", "eventlet", "eventlet.patcher", "psycopg2"):
        monkeypatch.setitem(sys.modules, name, None)
    at_import, in_the_function = wait_callback.propose(FaultyRun(fault))
    for candidate in (at_import, in_the_function):
        exec(candidate.changes[0].after, names := {})
        assert names["job"](SimpleNamespace(execute=str)) == 7


@pytest.mark.parametrize(
    ("above", "body"),
    [
        ("db = psycopg2.connect(URL)", "with db.cursor() as cur:; > " + SLOW),
        ("db = engine.connect()", "db.execute(QUERY)  # 1"),
        ("db = Session()", "db.execute(QUERY)  # 1"),
        ("db = Session()", "db.query(Account).filter(key).all()  # 1"),
        ("db = scoped_session(Session)", "db.execute(QUERY)  # 1"),
        ("def load(key):; > return db.execute(QUERY)  # 2; db = Session()", "load(key)  # 1"),
    ],
)
def test_a_thread_is_unsafe_for_a_shared_connection_or_session(above, body):
    assert cautions_of(fault_of(program(body, above, kind="async def"), "asyncio"), unblock)


@pytest.mark.parametrize("body", [OWN + SLOW, "with Session() as db:; > db.execute(QUERY)  # 1"])
def test_a_thread_is_safe_for_a_requests_own_connection(body):
    assert not cautions_of(fault_of(program(body, kind="async def"), "asyncio"), unblock)


@pytest.mark.parametrize(("verdict", "is_said"), [("concurrent", True), ("error", False)])
def test_a_cure_that_breaks_a_working_program_is_warned_of(verdict, is_said):
    fix = {
        "name": "a callback",
        "verdict": "error",
        "worked": False,
        "detail": "ProgrammingError: re-entered",
    }
    found = [{"kind": "blocking", "text": "A query blocked."}]
    said = conclusion.closing(CellResult(id="app", verdict=verdict, fixes=[fix], findings=found))
    assert ('"a callback" made it fail: ProgrammingError: re-entered.' in said) == is_said
