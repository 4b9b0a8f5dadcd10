"""From the probe's events to the pictures in the terminal and on the page."""

import re

import pytest

from pictured import CONTROL, FIXED, SUBJECT, activity, cells, report_of
from tlslab.analysis.activity import MOST_LANES, activity_in, without_unused
from tlslab.execution.observation import Observation
from tlslab.reports import html, merge, text_picture
from tlslab.results.model import CellResult, Results


def page(*files):
    return html.html(merge.shared(files, "/nowhere"))


def test_the_work_begins_after_the_imports_and_turns_read_as_a_staircase():
    seen = activity(report_of("main 0r0 900o0 1300", "greenlet 900t 1100b1 1300", "greenlet 900b1 1100"))
    assert seen.seconds == 0.4
    assert [(lane.name, [(span.start, span.state) for span in lane.spans]) for lane in seen.lanes] == [
        ("main", [(0, "others")]),
        ("greenlet 1", [(0, "blocking")]),
        ("greenlet 2", [(0, "turn"), (0.2, "blocking")]),
    ]


def test_workers_share_the_lanes_and_only_their_last_reports_count():
    many = ["thread 0n1 500"] * 12
    reports = [report_of("thread 0n1 100"), report_of(*many), report_of(*many, pid=2, left_out=3)]
    seen = activity(*reports)
    assert [lane.name.partition(":")[0] for lane in seen.lanes] == ["process 1"] * 8 + ["process 2"] * 8
    assert (len(seen.lanes), seen.lanes_left_out) == (MOST_LANES, 11)


@pytest.mark.parametrize("lanes", [[], ["main 0r0 500"], ["", "task x 5q99 1"]])
def test_a_run_without_work_has_no_picture(lanes):
    assert activity_in(Observation(events=[report_of(*lanes)]), None) is None


def test_the_chain_says_who_patched_each_link_and_who_left_one_alone():
    assert text_picture.parts(SUBJECT, None, 200)[1] == [
        "From app.py:9 through client down to the wait",
        "  > client.tls.Wrapped, patched in by client/__init__.py:4",
        "  > tls.Connection",
        "  > select.poll, left unpatched by app.py:2 (select=False), keeps the thread",
    ]
    assert [link.origin for link in FIXED.activity.chain] == [""] * 5  # its run had no timeline of patches


def test_before_and_after_have_one_scale_and_one_delay():
    lanes, chain = text_picture.parts(SUBJECT, FIXED, 40, [CONTROL])
    assert lanes[0] == "Timeline of a watched run, from 0 to 0.60 s, with a delay of 0.2 s"
    assert [line for line in lanes if "|" in line] == [
        "   1 |####        |    1 |~~~~        |",
        "   2 |----####    |    2 |~~~~        |",
        "   3 |--------####|    3 |~~~~        |",
    ]
    assert chain[-1] == "  after the fix: gevent.select.poll, hands the thread to gevent"


def test_without_a_run_of_the_same_delay_the_subject_is_drawn_alone():
    lanes, _ = text_picture.parts(SUBJECT, FIXED, None)
    assert lanes[0].endswith("from 0 to 3.0 s") and "after" not in "".join(lanes)


def test_only_fixes_that_worked_keep_their_lanes():
    failed = FIXED.model_copy(update={"id": "app.py/another"})
    assert [bool(cell.activity) for cell in without_unused([*cells(), failed])] == [True, True, True, False]


def test_the_page_compares_the_fix_with_the_control_and_sets_code_as_code():
    text = page(Results(format=1, cells=cells()))
    assert re.findall(r"ends at (.*?)<", text) == ["0.60 s", "0.20 s"]
    assert re.findall(r"selected>(\S+)", text) == [CONTROL.id, FIXED.id]
    assert "<code>get(&lt;url&gt;)</code>" in text and "`get" not in text


def test_a_fix_that_was_not_watched_is_compared_from_the_servers_side():
    text = page(Results(format=1, cells=[SUBJECT, CONTROL, FIXED.model_copy(update={"activity": None})]))
    pictures = text.partition('id="timelines"')[2].partition("</section>")[0]
    assert re.findall(r'data-seconds="(.*?)"', pictures) == ["0.6", "0.6"] and "ends at 3.0 s" in pictures


def test_two_commands_with_one_name_have_a_row_each():
    files = [
        Results(format=1, command=f"tlslab repro {name}", cells=[CellResult(id="bash/py3.12", verdict=name)])
        for name in ("ok", "hang")
    ]
    assert re.findall(r'<th scope="row">(.*?)<', page(*files)) == ["bash (1)", "bash (2)"]


def test_a_file_with_odd_spans_still_renders():
    spans = [{"start": 2, "end": 1, "state": '"><img>', "place": 7}, {"start": 0, "end": 0, "state": "turn"}]
    odd = {"lanes": [{"name": "<img>", "spans": spans}], "places": [{}], "chain": [{"kind": "", "name": ""}]}
    cell = CellResult.model_validate({"id": "app.py", "verdict": "ok", "timeline": [], "activity": odd})
    assert "<img>" not in page(Results(format=1, cells=[cell])) and text_picture.parts(cell, None, 1)
