"""Which faults end the search among packages at once, and which must not."""

import pytest

from fake_runner import CELL
from judgements import judgement
from tlslab.fixes import triage
from tlslab.fixes.candidate import FaultContext

SOURCE = b"""\
import wire
class Order: pass
def total(a): pass
open("rates.csv")
try:
    wire.get()
except Exception:
    raise Failed()
"""
ANSWERED = {"requests": 1, "answered": 1, "connections": 1}


def own(code="work()", line=1, **more):
    return {"file": "app.py", "line": line, "code": code, "owner": "script"} | more


def package(file="wire/pool.py", function="get", **more):
    return {"file": file, "line": 1, "function": function, "owner": "package"} | more


def stdlib(file, function="f"):
    return package(file, function, owner="stdlib")


def reason(verdict, **fields):
    result = judgement(verdict=verdict, **{"server": ANSWERED} | fields)
    return triage.reason_of(FaultContext(CELL, result, {"app.py": SOURCE}, "app.py"))


def check(said, words):
    assert (words in said and said.endswith(".")) if words else said == ""


@pytest.mark.parametrize(
    ("error", "stack", "words"),
    [
        ("Sold: out", [own("raise Sold('out')")], "own code"),
        ("AssertionError", [own("assert a == b")], "own code"),
        ("KeyError: 'a'", [package(), own()], "own code"),
        ("KeyError: 'etag'", [own(), package(function="__getitem__")], "own code"),
        ("json.decoder.JSONDecodeError: no", [own(), stdlib("json/decoder.py")], "own code"),
        ("TypeError: unsupported operand type(s) for +", [own()], "own code"),
        ("AttributeError: 'Order' object has no attribute 'sum'", [own()], "own code"),
        ("TypeError: total() missing 1 required positional argument", [own()], "own code"),
        ("KeyError: 'a'", [own(), package()], ""),
        ("TypeError: get() got an unexpected keyword argument 'a'", [own()], ""),
        ("AttributeError: 'Reply' object has no attribute 'strict'", [own()], ""),
        ("AttributeError: module 'ssl' has no attribute 'wrap_socket'", [own()], ""),
        ("ImportError: cannot import name 'a' from 'wire'", [own("from wire import a")], ""),
        ("pycurl.error: (35, 'no')", [own()], ""),
        ("RecursionError: deep", [own(), stdlib("ssl.py")], ""),
        ("Failed", [own("raise Failed()", 8)], ""),
        ("OperationalError: Connection refused", [own()], "database"),
        ("gaierror: Name or service not known", [own(), package()], "--network lab"),
        ("FileNotFoundError: No such file or directory: 'a'", [own()], "--with"),
        ("FileNotFoundError: No such file or directory: 'rates.csv'", [own(), package()], "--with"),
        ("FileNotFoundError: No such file or directory: '/x/cacert.pem'", [own(), package()], ""),
        ("OSError: No such file or directory", [own(), stdlib("subprocess.py", "_execute_child")], "program"),
        ("KeyError: 'TOKEN'", [own("os.environ['TOKEN']"), stdlib("<frozen os>", "__getitem__")], "--env"),
        ("sdk.NoCredentialsError: Unable to locate credentials", [own(), package()], "credentials"),
        ("KeyError: 'credential_provider'", [own(), package()], ""),
        ("TclError: no display name and no $DISPLAY environment variable", [own()], "display"),
        ("ModuleNotFoundError: No module named 'billing'", [own("import billing")], "--with"),
        ("ModuleNotFoundError: No module named 'six'", [own("import wire"), package()], ""),
        ("ModuleNotFoundError: No module named 'pkg_resources'", [own("import pkg_resources")], ""),
        ("ModuleNotFoundError: No module named 'wire.old'", [own("import wire.old")], ""),
        ("ImportError: No module named old", [own("import wire.old")], ""),
    ],
)
def test_an_error(error, stack, words):
    check(reason("error", error=error, error_stack=stack), words)


@pytest.mark.parametrize(
    "sign",
    [
        {"findings": [{"kind": "handled-error", "text": ""}]},
        {"attempts": 2, "server": {}},
        {"server": {"connections": 1}},
        {"output": '  File "/site-packages/a.py", line 1, in f\n    g()\nOSError: no\nTraceback (most'},
    ],
)
def test_an_error_that_may_follow_a_librarys_is_not_the_users_own(sign):
    assert reason("error", error="AssertionError", error_stack=[own("assert ok")], **sign) == ""


def test_a_path_that_the_labs_server_lacks_points_at_routes():
    server = ANSWERED | {"errors": {"404 for GET /v1/orders": 1}}
    check(reason("error", error="HTTPError: 404", error_stack=[own(), package()], server=server), "--routes")


def waiting(kind, *below, **fields):
    stack = [own(), *below]
    return {"kind": kind, "who": "a thread", "stack": stack, "caller": stack[-1], **fields}


@pytest.mark.parametrize(
    ("waits", "words"),
    [
        ([waiting("queue")], "own code waits"),
        ([waiting("sleep")], "own code waits"),
        ([waiting("lock"), waiting("join")], "own code waits"),
        ([waiting("sleep", package("wire/retry.py"))], "before a retry"),
        ([waiting("queue"), waiting("pool", package())], ""),
        ([waiting("")], ""),
        ([waiting("read")], ""),
    ],
)
def test_a_hang(waits, words):
    check(reason("hang", awaited=waits, hang_stacks=[one["stack"] for one in waits]), words)


@pytest.mark.parametrize(
    ("kind", "stack", "figures", "words"),
    [
        ("queueing", [own(), package("gevent/lock.py")], {}, "of your own"),
        ("queueing", [own(), package()], {"setting": "maxsize", "value": 2}, "a limit"),
        ("queueing", [own(), package()], {}, ""),
        ("blocking", [own()], {"scheduler": "gevent"}, "Your own code"),
        ("blocking", [own(), package()], {"scheduler": "gevent"}, ""),
        ("blocking", [own(coroutine=True), package()], {"scheduler": "asyncio"}, "synchronous"),
        ("blocking", [own(coroutine=True), package(coroutine=True)], {"scheduler": "asyncio"}, ""),
        ("ca-loads", [own(), package(function="__init__"), package()], {}, "own account"),
        ("ca-loads", [own(), package(function="connect")], {}, ""),
        ("connections", [own(), package()], {"count": 40, "peak": 30}, "own account"),
        ("connections", [own(), package()], {"count": 40, "peak": 1}, ""),
    ],
)
def test_a_wait_or_a_cost(kind, stack, figures, words):
    check(reason("ok", findings=[{"kind": kind, "text": "", "stack": stack} | figures]), words)


def test_sequential_code():
    check(reason("serial", settings={"overlap": True}), "one after another")


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (b"import wire\nwire.sign('a').decode()\n", ""),
        (b"from wire import sign\ntoken = sign('a')\ntoken.decode()\n", ""),
        (b"import json\njson.dumps('a').decode()\n", "own code"),
        (b"token = 'a'\ntoken.decode()\n", "own code"),
    ],
)
def test_a_value_from_a_package_may_have_changed_its_type(source, words):
    error, stack = "AttributeError: 'str' object has no attribute 'decode'", [own("", source.count(b"\n"))]
    result = judgement(verdict="error", error=error, error_stack=stack, server=ANSWERED)
    check(triage.reason_of(FaultContext(CELL, result, {"app.py": source}, "app.py")), words)


@pytest.mark.parametrize(("maker", "words"), [(own(line=4), "made at app.py:4"), (package(), "")])
def test_a_shared_connection_is_the_users_only_if_their_line_made_it(maker, words):
    stack = [own(), package()]
    shared = {"kind": "shared-object", "text": "", "stack": stack, "made_stack": [maker]}
    check(reason("error", error="wire.NotReady", error_stack=stack, findings=[shared]), words)
