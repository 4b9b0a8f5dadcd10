"""The cause where a finding explains the fault, and the line that asked for a patch."""

import pytest

from judgements import judgement
from tlslab.analysis.causes import cause_of
from tlslab.analysis.patch_authors import asking_line
from tlslab.results.model import Frame


def at(place, code="", **more):
    file, line = place.split(":")
    owner = "script" if file == "app.py" else "package" if "/" in file else "stdlib"
    return Frame(file=file, line=int(line), code=code, owner=owner, **more)


BY_A_WORKER = [at("bin/serve:8"), at("serve/worker.py:39", "monkey.patch_all()"), at("gevent/monkey.py:294")]
NO_SELECT = {
    "name": "select.poll",
    "value": "select.poll",
    "option": "select=False",
    "stack": [at("app.py:2")],
}


def blocked(*stack, scheduler="gevent"):
    return {"kind": "blocking", "text": "It blocked.", "stack": stack, "scheduler": scheduler}


@pytest.mark.parametrize(
    ("stack", "line"),
    [
        (BY_A_WORKER, "serve/worker.py:39"),
        ([at("app.py:3"), *BY_A_WORKER], "app.py:3"),
        (
            [at("runpy.py:1"), at("gevent/monkey.py:1300"), at("gevent/monkey.py:294")],
            "gevent/monkey.py:1300",
        ),
        ([], "None"),
    ],
)
def test_the_line_that_asked_for_a_patch(stack, line):
    assert str(asking_line(stack)) == line


def test_a_launcher_that_imports_before_a_worker_patches():
    recursing = [at("app.py:8"), *[at("ssl.py:720", "super(SSLContext, SSLContext).x")] * 3]
    stale = {
        "kind": "stale-reference",
        "text": "",
        "holder": "client.SSLContext",
        "name": "ssl.SSLContext",
        "met_replacement": True,
        "stack": [at("tracer/sitecustomize.py:4"), at("tracer/http.py:9", "import client")],
        "used_stack": recursing,
        "patch_stack": BY_A_WORKER,
    }
    cause = cause_of(judgement(verdict="error", error="RecursionError", findings=[stale]))
    assert cause.text.startswith(
        "gevent replaced ssl.SSLContext at serve/worker.py:39, but tracer/http.py:9, imported from its "
        "sitecustomize.py, had bound `client.SSLContext` before that"
    )
    assert "calls itself without end. Neither line is in your code" in cause.text
    assert cause.stack == recursing


def test_an_unpatched_function_is_named_only_where_the_call_waited_in_it():
    def said(*stack):
        return cause_of(judgement(verdict="serial", findings=[blocked(*stack)], unpatched=[NO_SELECT])).text

    assert said(at("app.py:6"), at("client/wait.py:1", "poller.poll(t)")) == (
        "It blocked. select.poll stayed unpatched: app.py:2 passes select=False."
    )
    assert said(at("app.py:6", "cursor.execute(query)")) == "It blocked."


def test_a_patch_that_put_a_class_in_the_way_is_named():
    stack = [at("app.py:1"), at("client/__init__.py:96"), at("wrap/tls.py:5")]
    step = {"name": "ssl.SSLContext", "old": "ssl.SSLContext", "new": "wrap.tls.Context", "stack": stack}
    run = judgement(
        verdict="serial", findings=[blocked(at("app.py:6"), at("wrap/tls.py:30"))], timeline=[step]
    )
    assert cause_of(run).text.endswith("goes through wrap.tls, which client/__init__.py:96 put in.")


def test_slowness_is_not_put_down_to_a_caught_error():
    caught = {"kind": "handled-error", "text": "It raised."}
    stack = [at("app.py:6", function="fetch", coroutine=True)]
    run = judgement(verdict="serial", findings=[caught, blocked(*stack, scheduler="asyncio")])
    assert cause_of(run).text.startswith("It blocked. The wait is in a call that `async def fetch`")


def test_a_healthy_run_has_no_cause():
    remark = {"kind": "queueing", "text": "Some queued.", "remark": True}
    assert cause_of(judgement(verdict="concurrent", findings=[remark])) is None
