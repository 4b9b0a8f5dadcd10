import json

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from replay import tlslab
from support import FIXTURES, SCHEMA
from tlslab.base.masking.secrets import redact
from tlslab.results import file
from tlslab.results.model import CellResult, Fix, Frame, Ledger, Results, Sample, Span

VALIDATOR = jsonschema.Draft202012Validator(Results.model_json_schema())
# Writing masks what looks like a secret.
text = st.text(max_size=20).filter(lambda drawn: redact(drawn) == drawn == redact(drawn, is_quoted=True))
number = st.floats(0, 1e9)
cells = st.builds(
    CellResult,
    id=text,
    verdict=text,
    error=st.none() | text,
    seconds=st.none() | number,
    packages=st.dictionaries(text, text, max_size=2),
    notes=st.dictionaries(text, text | number, max_size=2),
    server=st.builds(Ledger, spans=st.lists(st.builds(Span, start=number, end=number), max_size=2)),
    samples=st.lists(st.builds(Sample, verdict=text, seconds=number), max_size=2),
    fixes=st.lists(st.builds(Fix, name=text, verdict=text, outcome=st.just("proven")), max_size=2),
    error_stack=st.lists(st.builds(Frame, file=text, line=st.integers(0, 9999)), max_size=2),
    a_later_key=st.lists(st.integers(), max_size=2),
)


@settings(max_examples=40)
@given(st.lists(cells, max_size=3))
def test_round_trip(tmp_path_factory, cells):
    path = tmp_path_factory.getbasetemp() / "round-trip.json"
    results = Results(format=1, cells=cells)
    file.write(path, results)
    assert file.read(path) == results
    VALIDATOR.validate(json.loads(path.read_text()))


def test_the_committed_schema_is_current():
    assert SCHEMA.read_text() == file.schema(), "run `make generated`"
    VALIDATOR.check_schema(json.loads(SCHEMA.read_text()))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"format": 1, "cells": [{"id": "2-py', "cut short"),
        ("", "cut short"),
        ('{"format": 2, "rows": []}', "has format 2, and this tlslab reads format 1. Upgrade"),
        ('{"format": 1, "cells": [{"id": "a"}]}', "cells.0.verdict"),
        ("[]", "is not valid"),
    ],
)
def test_a_bad_file_gets_a_clear_message_and_no_report(tmp_path, content, message):
    (tmp_path / "bad.json").write_text(content)
    (tmp_path / "out.html").write_text("the last report")
    run = tlslab("report", tmp_path / "bad.json", "-o", tmp_path / "out.html", status=2)
    assert message in run.err and "bad.json" in run.err
    assert (tmp_path / "out.html").read_text() == "the last report"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_windows_saved_reads_the_same(tmp_path, encoding):
    source = FIXTURES / "format-1" / "minimal.json"
    (tmp_path / "saved.json").write_text(source.read_text(), encoding=encoding, newline="\r\n")
    assert file.read(tmp_path / "saved.json") == file.read(source)
