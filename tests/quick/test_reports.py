from html.parser import HTMLParser

import pytest

from support import FIXTURES
from tlslab.cli.printing import repeating_command
from tlslab.reports import culprits, terminal
from tlslab.reports.explanation import account, lead, proven_line
from tlslab.reports.html import html
from tlslab.reports.markdown import markdown
from tlslab.reports.merge import shared
from tlslab.reports.waterfall import waterfalls
from tlslab.results import file
from tlslab.results.model import CellResult, Culprit, Finding, Fix, Frame, Ledger, Results, Span
from tlslab.results.upgrade import upgrade

RUN = file.read(FIXTURES / "format-1" / "run.json")
NASTY = "<script>alert(1)</script> | `x` ``` [a](b) \x1b[2J\n# @someone"


def report_of(*cells):
    return shared([Results(format=1, command="tlslab run 2", cells=list(cells))], "/srv/me")


def nasty():
    frame = Frame(file=NASTY, line=1, function=NASTY, code=NASTY, owner="script")
    fix = Fix(name=NASTY, verdict=NASTY, worked=True, outcome="proven", change=NASTY, detail=NASTY)
    return CellResult(
        id=NASTY,
        variant=NASTY,
        verdict="error",
        error=NASTY,
        output=NASTY,
        packages={NASTY: NASTY},
        fixes=[fix, *(Fix(name=NASTY, verdict="error", outcome=o, detail=NASTY) for o in ("no fix", NASTY))],
        findings=[Finding(kind=NASTY, text=NASTY, stack=[frame], opened_stack=[frame], extra=NASTY + "!")],
    )


def test_the_table_fits_80_columns_and_cuts_no_name():
    text = terminal.summary(RUN.cells, 80)
    assert max(len(line) for line in text.splitlines() if "log:" not in line) <= 80
    assert "urllib3.contrib.pyopenssl.WrappedSocket" in text


def test_in_a_pipe_each_cell_is_one_line():
    lines = terminal.summary(RUN.cells, None).splitlines()
    assert any(
        all(word in line for word in ("2-pyopenssl", "3.7.2", "WrappedSocket", "serial")) for line in lines
    )


def test_a_staircase_and_a_block():
    def cell(name, starts):
        return CellResult(
            id=name, verdict="", server=Ledger(delayed=2, spans=[Span(start=s, end=s + 1) for s in starts])
        )

    assert waterfalls([cell("stairs", [0, 1]), cell("block", [0, 0])], 80)[2:] == [
        "stairs                  block",
        "|##########             |##########",
        "|          ##########   |##########",
    ]


def test_a_scripts_text_cannot_steer_the_terminal():
    assert "\x1b" not in terminal.summary([nasty()], 80) + account(nasty(), 80)


def test_a_scripts_text_stays_text_in_the_page():
    tags = []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append(tag)
    page = html(report_of(nasty()))
    parser.feed(page)
    assert tags.count("script") == 1
    assert "&lt;script&gt;alert(1)" in page


def test_a_scripts_text_stays_text_in_markdown():
    text = markdown(report_of(nasty()))
    prose = "".join(text.split("````")[::2])
    assert "<script>" not in prose and "[a](b)" not in prose and "@someone" not in prose
    head, _, row = [line.replace("\\|", "") for line in prose.splitlines() if line.startswith("|")][:3]
    assert row.count("|") == head.count("|")


def test_both_reports_show_the_error_the_command_and_no_home_folder():
    error = (
        "OSError: /home/ada/a.py /Users/ada/b.py /root/c.py /srv/me/d.py, not /rooted or https://x/home/page"
    )
    report = report_of(CellResult(id="a", verdict="error", error=error, output=error))
    assert report.cells[0].error == "OSError: ~/a.py ~/b.py ~/c.py ~/d.py, not /rooted or https://x/home/page"
    for text in (html(report), markdown(report)):
        assert "OSError" in text and "tlslab run 2" in text and "/ada" not in text


def test_joined_files_keep_each_cell_once_in_stage_order():
    early, late = (RUN.model_copy(update={"cells": cells}) for cells in (RUN.cells[:2], RUN.cells[2:]))
    assert [cell.id for cell in shared([late, early, late], "").cells] == [cell.id for cell in RUN.cells]


def test_the_repeating_command_is_quoted_and_has_no_output_file():
    words = ["repro", "my app.py", "--json", "out.json", "--save=x", "--python", "2.7"]
    assert repeating_command(words) == "tlslab repro 'my app.py' --python 2.7"


OWN = Frame(file="app.py", line=7, code="session.get(url)", owner="script")
PATCH = "--- a/app.py\n+++ b/app.py\n@@ -1 +1,2 @@\n+monkey.patch_select()\n import grequests\n"
PROVEN = Fix(
    name="patch select",
    verdict="concurrent",
    worked=True,
    outcome="proven",
    runs=9,
    control_runs=8,
    control_failures=8,
    detail="the requests overlapped",
    change=PATCH,
    delay=0.2,
)


def cell_of(verdict, **keys):
    ran = {"id": "app.py", "timeline": [], "ca_loads": 1, "attempts": 10, "exit_status": 0}
    return CellResult(**ran | keys, verdict=verdict)


def serial(**keys):
    server = Ledger(requests=10, answered=10, delayed=10, peak_in_flight=1, timed_peak=1, seconds=4.2)
    return cell_of("serial", server=server, seconds=32.2, settings={"delay": 1}, **keys)


def flat(text):
    return " ".join(text.split())


def told(cell):
    return flat(account(cell, 80))


def test_the_lead_has_the_requests_time_the_counts_and_their_delay():
    assert flat(lead(serial(fixes=[PROVEN]))) == (
        "app.py is serial: 10 requests took 4.2 s, one at a time. Fix: patch select. With only that change, "
        "the requests overlapped in 9 of 9 runs; without it, the fault showed in 8 of 8. "
        "Those runs had a delay of 0.2 s."
    )


def test_a_fix_that_weakens_says_so_wherever_it_is_named():
    fix = PROVEN.model_copy(update={"weakens": "it allows TLS 1.0"})
    assert all("it allows TLS 1.0" in flat(text) for text in (proven_line(fix), lead(serial(fixes=[fix]))))


def test_a_finding_leads_a_healthy_verdict_and_a_remark_never_does():
    remark = Finding(kind="queueing", text="Tasks waited at the pool.", remark=True)
    fault = Finding(kind="blocking", text="Each worker is serial.")
    assert lead(cell_of("concurrent", findings=[remark, fault])).startswith(fault.text)
    assert remark.text not in lead(cell_of("concurrent", findings=[remark]))


def test_a_peak_from_the_gate_run_is_labelled():
    server = Ledger(requests=10, peak_in_flight=10, timed_peak=7, gate_peak=10, seconds=1)
    text = told(cell_of("concurrent", server=server))
    assert "at most 7 at a time. In a second run" in text and "peak from the gate run" in text


@pytest.mark.parametrize(("source", "words"), [("request", "ended normally"), ("future", "unread")])
def test_an_error_that_did_not_end_the_script_is_not_said_to(source, words):
    text = told(cell_of("error", error="ReadTimeout: late", error_source=source, error_stack=[OWN]))
    assert words in text and "at app.py:7" in text and "ReadTimeout: late" in text and "fails" not in text


def test_a_fault_that_comes_and_goes_has_its_rate():
    assert "3 of 8 unchanged runs" in told(serial(rate={"runs": 8, "failures": 3}))
    assert "comes and goes" not in told(serial(rate={"runs": 8, "failures": 8}))


def test_a_timeout_that_the_shorter_delay_spares_is_not_said_to_come_and_go():
    run = {
        "rate": {"runs": 5, "failures": 1, "delay": 0.2},
        "settings": {"delay": 1},
        "server": {"delayed": 2},
    }
    text = told(cell_of("error", error="ReadTimeout: late", error_stack=[OWN], **run))
    assert "shorter delay of 0.2 s" in text and "comes and goes" not in text


def test_a_change_that_could_not_be_built_is_not_counted_as_tried():
    unbuilt = Fix(name="upgrade gevent", verdict="unbuilt", outcome="not tried", detail="no index")
    useless = Fix(name="patch select", verdict="serial", outcome="same fault", runs=1, failures=1)
    assert "tried none" in told(serial(fixes=[unbuilt]))
    assert "tried 1 change, and left 1 more untried" in told(serial(fixes=[unbuilt, useless]))


def test_sixty_useless_releases_take_a_few_lines():
    tried = [Fix(name=f"install lib==1.{n}", verdict="serial", outcome="same fault") for n in range(60)]
    text = account(serial(fixes=tried), 80)
    assert "install lib==1.0, 1.1," in text and "1.59" in text and len(text.splitlines()) < 20


@pytest.mark.parametrize(
    ("ended", "words"),
    [("budget", "--budget"), ("side-effects", "db:5432"), ("side-effects", "--allow-side-effects")],
)
def test_a_search_that_stopped_says_how_to_go_on(ended, words):
    stored = Results(
        format=1, cells=[serial(reached=["db:5432"], search={"ended": ended, "next": ["remove six"]})]
    )
    upgrade(stored)
    text = told(stored.cells[0])
    assert words in text and "remove six" in text


def test_hang_stacks_say_whose_they_are():
    other = OWN.model_copy(update={"line": 9})
    owners = ["the main thread", "a greenlet", "a greenlet"]
    text = told(cell_of("hang", hang_stacks=[[OWN], [other], [other]], hang_owners=owners))
    assert "the main thread: app.py:7" in text and "a greenlet (2 alike): app.py:9" in text


def test_an_attached_process_is_not_said_to_have_run_well():
    gap = Finding(kind="untested", text="Errors cannot be seen from outside.", remark=True)
    text = told(CellResult(id="pid 7", verdict="ok", seconds=10, findings=[gap], notes={"attached": 7}))
    assert text.startswith("Process 7 was watched from outside for 10.0 s") and gap.text in text


def test_every_report_has_the_findings_the_counts_and_the_patch():
    opened = OWN.model_copy(update={"line": 3})
    finding = Finding(
        kind="shared-connection", text="It was shared.", stack=[OWN], opened_stack=[opened], users=2
    )
    cell = serial(findings=[finding], fixes=[PROVEN])
    for text in (account(cell, 80), markdown(report_of(cell)), html(report_of(cell))):
        wanted = (
            "It was shared.",
            "users: 2",
            "where it was opened",
            "app.py:3",
            "9 of 9",
            "+monkey.patch_select()",
        )
        assert [words for words in wanted if words not in flat(text)] == []
        assert "Fixes that were proven" in text


def test_an_older_file_has_its_blocked_line_and_claims_no_proof():
    cell, *_ = file.read(FIXTURES / "format-1" / "explain.json").cells
    text = flat(account(cell, 80))
    assert "do_poll" in text and "Fix: patch select" in text and "select=False" in text
    assert "proven" not in text and "0 of 0" not in text


def test_blame_calls_a_pin_a_culprit_only_with_proof():
    def summary(fix, named):
        cells = [serial(fixes=[fix]), cell_of("concurrent", role="control")]
        return flat(culprits.summary(Results(format=1, cells=cells, culprits=named)))

    added = [Culprit(name="pyopenssl", good=None, bad="19.0.0")]
    doubtful = PROVEN.model_copy(update={"worked": False, "outcome": "not proven"})
    assert summary(PROVEN, added).startswith(
        "The culprit: pyopenssl 19.0.0 was added. With only that put back"
    )
    assert "culprit" not in summary(doubtful, added) and "not proven" in summary(doubtful, added)
    assert "no pin is blamed" in summary(doubtful, None)


def test_a_diff_of_a_crlf_file_ends_in_no_escape():
    fix = PROVEN.model_copy(update={"change": "-a = 1\r\n+a = 2\r"})
    said = told(serial(fixes=[fix]))
    assert "+a = 2" in said and "\\r" not in said
