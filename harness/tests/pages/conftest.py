"""The system's Chromium, headless and with no network, driven by Playwright."""

import os
import shutil
from pathlib import Path

import pytest

LAPTOP, PHONE = 1280, 390
PATIENCE_MS = 60_000
OFFLINE = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
LOCAL = ("file:", "data:", "about:", "http://127.0.0.1:")


# Playwright runs an event loop in this thread, which must not outlive the tests of a page.
@pytest.fixture(scope="module")
def chromium():
    playwright = pytest.importorskip("playwright.sync_api")
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if executable is None:
        pytest.skip("chromium is not on PATH")
    playwright.expect.set_options(timeout=PATIENCE_MS)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=executable, args=OFFLINE)


@pytest.fixture(params=[LAPTOP, PHONE])
def width(request):
    return request.param


@pytest.fixture
def visit(chromium, request):
    """Opens a URL in a new window. A script's error or a remote request then fails the test.

    With $SCREENSHOTS set to a folder, each window is saved there as the test leaves it.
    """
    pages, faults = [], []

    def visit(url, *, width=LAPTOP, height=800, scheme="light"):
        # As on a real phone, a page without a viewport tag is laid out 980 pixels wide.
        page = chromium.new_page(
            viewport={"width": width, "height": height},
            is_mobile=width <= PHONE,
            has_touch=width <= PHONE,
            color_scheme=scheme,
        )
        pages.append(page)
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda line: line.type == "error" and faults.append(line.text))
        page.on("request", lambda sent: sent.url.startswith(LOCAL) or faults.append(sent.url))
        page.goto(url)
        return page

    yield visit
    for number, page in enumerate(pages):
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=Path(folder, f"{request.node.name}-{number}.png"))
        page.close()
    assert faults == []
