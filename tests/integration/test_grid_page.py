"""A grid's page in a real Chromium."""

import pytest

from grid_accounts import account, results
from tlslab.reports import html, merge

AXES = {"python": ["3.7", "3.9"], "tls": ["none", "1"], "client": ["1", "2", "3", "4"]}
COMMAND = "tlslab matrix '</pre><img src=x>.py' -- -v"


def outcome(values):
    if (values["python"], values["client"]) == ("3.9", "1"):
        return None
    return "serial" if values["tls"] == "1" and values["client"] < "3" else "concurrent"


@pytest.fixture
def page(browser, tmp_path):
    found = account(AXES, outcome, runs=lambda values: values["client"] != "4", command=COMMAND)
    (tmp_path / "grid.html").write_text(html.html(merge.shared([results(found)], "/home/user")))
    with browser.new_page() as page:
        problems = []
        page.on("console", lambda message: problems.append(message.text))
        page.on("pageerror", problems.append)
        page.goto((tmp_path / "grid.html").as_uri())
        yield page
        assert not problems and page.locator("img").count() == 0


def boxes(page):
    rows = page.locator(".places tbody tr").all()
    return [[" ".join(text.split()[1:]) for text in row.locator("button").all_inner_texts()] for row in rows]


def test_it_opens_on_the_axes_that_matter_and_marks_what_is_inferred(page):
    assert "Serial when tls is installed and client is 2 or earlier." in page.inner_text(".rules")
    assert boxes(page)[1] == [
        "serial 1 of 1 ran",
        "serial 2 of 2 ran",
        "concurrent 2 of 2 ran",
        "concurrent 0 of 2 ran",
    ]
    assert page.locator(".places button.inferred").count() == 2


def test_other_axes_and_values_can_be_chosen(page):
    page.locator(".choices select").nth(0).select_option(label="python")
    page.locator(".choices select").nth(3).select_option(label="1")
    assert boxes(page)[1][:2] == ["impossible", "serial 1 of 1 ran"]


def test_a_box_lists_its_cells_with_their_results_and_commands(page):
    page.locator(".places tbody tr").nth(1).locator("button").first.click()
    ran, impossible = page.locator(".listed .cell").all_inner_texts()
    axes = "--vary python=3.7 --vary tls=1 --vary client=1"
    assert "serial in 1 run" in ran and COMMAND.replace("matrix", f"matrix {axes}") in ran
    assert "a conflict" in impossible and "tlslab" not in impossible
