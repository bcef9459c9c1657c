"""One Chromium, JupyterLab and notebook for each file of browser tests."""

import os

import pytest
from playwright.sync_api import expect

from benchmarks import browser

expect.set_options(timeout=browser.WAIT_SECONDS * 1000)


@pytest.fixture(scope="module")
def chromium():
    if not browser.find_chromium():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(browser.NO_BROWSER)
    with browser.chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def server(chromium, tmp_path_factory):
    with browser.serve(tmp_path_factory.mktemp("lab")) as started:
        yield started


@pytest.fixture(scope="module")
def lab(chromium, server):
    page = browser.new_page(chromium)
    page.sent, page.errors = browser.messages_to_kernel(page), []
    page.on("pageerror", lambda error: page.errors.append(error.stack))
    browser.write_notebook(server.folder / "explorer.ipynb", "", "")
    browser.open_notebook(page, server, "explorer.ipynb")
    yield page
    page.close()
