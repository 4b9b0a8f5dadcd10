"""Which caught errors become findings, from the probe's events and from printed tracebacks."""

import traceback

from tlslab.analysis.findings.handled_error import HandledError
from tlslab.analysis.judgement import Judgement
from tlslab.analysis.typed_finding import Evidence
from tlslab.execution.observation import Observation
from tlslab.spec.cell import Cell, Host, Label

CELL = Cell(Label("app.py"), Host(None))


def texts(output="", events=()):
    seen = Observation(output=output, events=list(events))
    result = Judgement(verdict="ok")
    return [finding.text for finding in HandledError.find(Evidence(CELL, result, seen))]


def printed(error, cause=None):
    try:
        if cause:
            try:
                raise cause
            except Exception:
                raise error from cause
        raise error
    except BaseException:
        return traceback.format_exc()


def caught(text):
    return {"kind": "error", "source": "request", "text": text, "stack": [], "pid": 7}


def test_a_chain_of_exceptions_is_one_finding():
    (text,) = texts(printed(KeyError("price"), cause=OSError("two\nlines")))
    assert "KeyError" in text and "OSError" not in text


def test_separate_tracebacks_are_separate_findings():
    first, second = texts(printed(ValueError()) + printed(KeyError("price"), cause=OSError()))
    assert "ValueError" in first and "KeyError" in second


def test_the_standard_library_of_a_free_threaded_python_is_not_the_users():
    output = printed(ValueError()).replace(__file__, "/usr/lib/python3.13t/ssl.py")
    (finding,) = HandledError.find(Evidence(CELL, Judgement(verdict="ok"), Observation(output=output)))
    assert [(frame.owner, frame.file) for frame in finding.stack] == [("stdlib", "ssl.py")]


def test_a_finalizer_and_an_interrupt_are_no_errors_of_the_script():
    ignored = "Exception ignored in: <function remove at 0x1>\n" + printed(RuntimeError("finalized"))
    assert texts(ignored + printed(KeyboardInterrupt())) == []


def test_a_caught_error_that_is_also_logged_counts_once():
    found = texts(printed(TimeoutError("slow")) + printed(KeyError("price")), [caught("TimeoutError: slow")])
    assert [text.split()[0] for text in found] == ["1", "The"] and "KeyError" in found[1]


def test_a_count_that_the_probe_cut_short_is_a_lower_bound():
    assert texts(events=[caught("OSError")] * 19)[0].startswith("19 requests")
    assert texts(events=[caught("OSError")] * 20)[0].startswith("At least 20 requests")


def test_an_error_beside_an_uncaught_one_is_not_said_to_be_caught():
    last = caught("AttributeError: closing") | {"source": "script"}
    assert texts(events=[caught("RuntimeError"), last]) == ["1 request also raised RuntimeError."]
