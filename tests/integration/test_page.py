"""The HTML report in a real Chromium."""

import json
import re

import pytest

import pictured
from replay import tlslab
from support import FIXTURES
from tlslab.results.model import Results

NASTY = "<img src=x onerror=\"document.title='ran'\"></pre></script>" + "long" * 60


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    nasty = {"id": NASTY, "verdict": "a-later-verdict", "error": NASTY, "output": NASTY}
    stack = [{"file": "app.py", "line": 7, "code": NASTY, "owner": "script"}]
    proof = {"worked": True, "runs": 8, "control_runs": 7, "control_failures": 7, "change": f"+{NASTY}"}
    diagnosed = {
        "id": "app.py",
        "verdict": "serial",
        "findings": [{"kind": "shared-connection", "text": NASTY, "stack": stack, "opened_stack": stack}],
        "fixes": [{"name": "an edit", "verdict": "concurrent", **proof}],
    }
    (folder / "nasty.json").write_text(json.dumps({"format": 1, "cells": [nasty, diagnosed]}))
    drawn = [cell.model_copy(update={"id": f"drawn-{cell.id}"}) for cell in pictured.cells()]
    drawn[0].fixes = [drawn[0].fixes[0].model_copy(update={"cell": drawn[2].id})]
    (folder / "drawn.json").write_text(Results(format=1, cells=drawn).model_dump_json())
    files = [*(FIXTURES / "format-1" / name for name in ("run.json", "explain.json")), folder / "drawn.json"]
    tlslab("report", *files, folder / "nasty.json", "--format", "html", "-o", folder / "report.html")
    return folder / "report.html"


@pytest.fixture
def page(report, browser):
    with browser.new_page() as page:
        page.loaded, page.problems = [], []
        page.on("request", lambda request: page.loaded.append(request.url))
        page.on("console", lambda message: page.problems.append(message.text))
        page.on("pageerror", lambda error: page.problems.append(error))
        page.goto(report.as_uri())
        yield page


def test_it_loads_nothing_and_runs_nothing_of_the_scripts(page):
    assert (page.loaded, page.problems, page.title()) == ([page.url], [], "tlslab results")
    assert page.locator("img").count() == 0
    assert page.locator("h2").first.inner_text() == "Verdicts"


def test_a_cell_opens_by_keyboard(page):
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.wait_for_selector("details[open] summary:focus")
    assert page.locator("details[open] svg rect").count() == 10
    page.keyboard.press("Enter")
    assert page.locator("details[open]").count() == 0


def test_two_cells_compare_with_their_differences_marked(page):
    page.select_option("#left", label="1-plain/py3.7 (concurrent)")
    page.select_option("#right", label="2-pyopenssl/py3.7 (serial)")
    marked = page.locator("#comparison .differs th").all_inner_texts()
    assert {"≠ verdict", "≠ socket", "≠ pyOpenSSL"} <= set(marked) and "≠ gevent" not in marked
    page.uncheck("#differences")
    assert "gevent" in page.locator("#comparison th").all_inner_texts()
    assert page.locator("#pictures svg").count() == 2


def test_at_phone_width_nothing_sticks_out(page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.evaluate("document.querySelectorAll('details').forEach((cell) => (cell.open = true))")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert all(text in page.inner_text("main") for text in ("do_poll", "patch_select()", "Left unpatched"))
    assert page.locator("svg .interval").count() > 0


def test_the_patch_and_its_proof_show_before_any_cell_is_opened(page):
    text = page.inner_text("main")
    assert "in 8 of 8 runs" in text and f"+{NASTY}" in text and "where it was opened" not in text
    page.locator("summary", has_text=re.compile("^app.py")).click()
    assert "where it was opened" in page.inner_text("main")


def test_equal_times_are_equally_wide_before_and_after(page):
    before, after = (
        page.locator(f".lane .{state}").first.bounding_box() for state in ("blocking", "network")
    )
    assert before["width"] == pytest.approx(after["width"], abs=1) and before["width"] > 100
    page.select_option("#left", label="drawn-app.py (serial)")
    page.select_option("#right", label="drawn-app.py/patch-select (concurrent)")
    left, right = (svg.locator("rect").first.bounding_box() for svg in page.locator("#pictures svg").all())
    assert left["width"] == pytest.approx(5 * right["width"], abs=2)
    compared = page.locator("#comparison th").all_inner_texts()
    assert "≠ first request to last answer" in compared and "≠ time" not in compared


def test_states_differ_in_pattern_and_their_lines_need_no_hover(page):
    pattern = "(span) => getComputedStyle(span).backgroundImage.replace(/rgba?\\(.*?\\)/g, '')"
    patterns = [span.evaluate(pattern) for span in page.locator(".legend").first.locator(".span").all()]
    assert len(set(patterns)) == 4
    assert "blocking all the others at app.py:9, in client/wait.py:5" in page.inner_text("#timelines")


@pytest.mark.parametrize(("width", "is_beside"), [(1200, True), (375, False)])
def test_the_chain_is_beside_the_lanes_or_on_a_phone_below(page, width, is_beside):
    page.set_viewport_size({"width": width, "height": 700})
    lanes, chain = (page.locator(name).first.bounding_box() for name in (".lanes", ".chain"))
    assert (chain["x"] > lanes["x"] + lanes["width"]) == is_beside


def test_dark_and_light_differ(page):
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2
