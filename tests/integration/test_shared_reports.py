"""A replayed diagnosis, as Markdown and in a real browser."""

import json
import subprocess

import pytest
from playwright.sync_api import sync_playwright

from replay import tlslab
from support import NO_SEARCH, PINS_2019, freeze, write

LOCAL = ("--python", "3.7.2", "--backend", "local", *NO_SEARCH)


@pytest.fixture(scope="module")
def diagnosed(tmp_path_factory):
    """A script whose fix lies next to a password in its own source."""
    folder = tmp_path_factory.mktemp("diagnosed")
    code = """
        import os, requests
        PROXY = "https://me:walrus-in-the-source@proxy.example"
        from gevent import monkey
        monkey.patch_all()
        requests.get(os.environ["TLSLAB_URL"] + "/get")
    """
    write(folder / "app.py", code)
    words = ["app.py", "-r", freeze(folder, *PINS_2019).name, "--write-fix", "fix.diff", *LOCAL]
    run = tlslab("repro", *words, cwd=folder)
    (folder / "result.json").write_text(json.dumps(run.results))
    return folder, run


def test_the_patch_alone_stays_exact_and_is_said_to_hold_a_secret(diagnosed):
    folder, run = diagnosed
    assert (
        "walrus-in-the-source" in (folder / "fix.diff").read_text() and "fix.diff holds a secret" in run.err
    )
    subprocess.run(["git", "apply", "--check", "fix.diff"], cwd=folder, check=True)
    assert "walrus" not in run.out + run.err + json.dumps(run.results)


def test_the_markdown_stands_alone_and_the_page_shows_the_same(diagnosed, program):
    folder, run = diagnosed
    fix = next(fix for fix in run.first["fixes"] if fix["worked"])
    needed = [
        run.first["sources"]["app.py"].strip(),
        fix["change"].strip(),
        "3.7.2",
        "OpenSSL 1.1.1",
        "1.24.1",
    ]
    needed += ["RecursionError", "app.py:5", f"{fix['runs']} of {fix['runs']} runs", run.results["command"]]
    needed += [finding["kind"] for finding in run.first["findings"]] + ["tlslab run --untrusted"]
    tlslab("report", "result.json", "-o", "report.html", cwd=folder)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=program("chromium")).new_page()
        page.goto((folder / "report.html").as_uri())
        visible = page.inner_text("main")
    for text in (tlslab("report", "result.json", cwd=folder).out, visible):
        assert [part for part in needed if part not in text] == []
