import os
import shutil
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from careb.viewer.server import Viewer
from careb.viewer.site import Site


@contextmanager
def serving(*paths):
    with Viewer(Site([Path(path).resolve() for path in paths]), 0) as viewer:
        thread = threading.Thread(target=viewer.serve_forever, kwargs={"poll_interval": 0.02})
        thread.start()
        try:
            yield viewer.url
        finally:
            viewer.shutdown()
            thread.join()


@pytest.fixture
def serve():
    return serving


@pytest.fixture(scope="package")
def browser():
    from playwright.sync_api import sync_playwright

    chromium = os.environ.get("CAREB_TEST_CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        message = "no browser: install Chromium, or name one in CAREB_TEST_CHROMIUM"
        (pytest.fail if os.environ.get("CAREB_TEST_REQUIRE_ALL") else pytest.skip)(message)
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
        launched = playwright.chromium.launch(executable_path=chromium, args=quiet)
        yield launched
        launched.close()


@pytest.fixture
def page(browser):
    """Any console error, dialog or request to the outside fails the test."""
    context = browser.new_context(viewport={"width": 1280, "height": 900})
    opened, trouble = context.new_page(), []

    def log(message):
        # A page goes on asking for news after the test has stopped its server.
        if message.type == "error" and "%22etag%22" not in message.location["url"]:
            trouble.append(message.text)

    opened.on("console", log)
    opened.on("pageerror", lambda error: trouble.append(str(error)))
    opened.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    opened.on("request", lambda r: r.url.startswith(("http://127.0.0.1:", "file:", "data:")) or trouble.append(r.url))
    yield opened
    context.close()
    assert trouble == []
