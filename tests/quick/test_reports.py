from html.parser import HTMLParser

from support import FIXTURES
from tlslab.cli.session import repeating_command
from tlslab.reports import terminal
from tlslab.reports.explanation import account
from tlslab.reports.html import html
from tlslab.reports.markdown import markdown
from tlslab.reports.merge import shared
from tlslab.reports.waterfall import waterfalls
from tlslab.results import file
from tlslab.results.model import CellResult, Fix, Ledger, Results, Span

RUN = file.read(FIXTURES / "format-1" / "run.json")
NASTY = "<script>alert(1)</script> | `x` ``` [a](b) \x1b[2J\n# @someone"


def report_of(*cells):
    return shared([Results(format=1, command="tlslab run 2", cells=list(cells))], "/srv/me")


def nasty():
    fix = Fix(name=NASTY, verdict=NASTY, worked=True, change=NASTY, detail=NASTY)
    return CellResult(
        id=NASTY,
        variant=NASTY,
        verdict="error",
        error=NASTY,
        output=NASTY,
        packages={NASTY: NASTY},
        fixes=[fix],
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
    assert "\x1b" not in terminal.summary([nasty()], 80) + account(nasty(), [], 80)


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


def test_with_no_working_remedy_no_cause_is_claimed():
    cell = CellResult(
        id="a", verdict="serial", timeline=[], fixes=[Fix(name="patch select", verdict="serial")]
    )
    text = " ".join(account(cell, [], 80).split())
    assert "No remedy worked, so no cause is proven" in text and "patch select serial" in text
