"""What integration tests share. Each tries one real part against a fake, with no sandboxed run."""

import pytest
from playwright.sync_api import sync_playwright

from package_mirror import downloads, mirror  # noqa: F401


@pytest.fixture(scope="module")
def browser(program):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))
