"""Real Chromium for the tests of the web page. A test fails if its page logs an error, or asks for
anything but itself and the server that sent it."""

import base64
import json
import re
import shutil
import zlib
from urllib.parse import urlsplit

import pytest
import support
from support import FLOODLINE, succeed

# Nothing is being loaded or drawn, and still nothing two frames later.
SETTLE = """async () => {
  const frame = () => new Promise(requestAnimationFrame);
  const deadline = performance.now() + 50000;
  for (let calm = 0; calm < 3; await frame()) {
    calm = document.querySelector("main").ariaBusy === "true" ? 0 : calm + 1;
    if (performance.now() > deadline) throw new Error("the page stays busy");
  }
}"""


def settle(page):
    """Waits until the page has shown all that it was going to."""
    page.evaluate(SETTLE)


def report(*arguments, to):
    """Runs `floodline report`, and returns the page's path."""
    succeed([FLOODLINE, "report", *arguments, "-o", to])
    return to


def stored_part(page, name):
    found = re.search(f'data-part="{name}">([^<]*)', page.read_text())
    return found and json.loads(zlib.decompress(base64.b64decode(found[1])))


@pytest.fixture(scope="module")
def chromium():
    """Not for the whole session, as its processes and event loop would outstay their tests."""
    playwright = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium")
    if not program:
        pytest.skip("needs chromium")
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=program, args=["--disable-gpu"])
        yield browser
        browser.close()


@pytest.fixture
def visit(chromium):
    """visit(path or URL, **options of a Playwright context) returns the page, once it has settled.
    `page.problems` lists its errors and stray requests; a test that expects some clears it."""
    pages = []

    def open_page(target, **options):
        url = target if isinstance(target, str) else target.resolve().as_uri()
        context = chromium.new_context(**{"viewport": {"width": 1280, "height": 900}} | options)
        context.set_default_timeout(support.TIMEOUT * 1000)
        page = context.new_page()
        pages.append(page)
        page.problems = problems = []
        home = urlsplit(url)

        def check_request(request):
            asked = urlsplit(request.url)
            own = asked[:2] == home[:2] and (home.scheme != "file" or asked.path == home.path)
            if not own and asked.scheme != "data":
                problems.append(f"asked for {request.url}")

        def check_message(message):
            if message.type == "error":
                problems.append(message.text)

        page.on("request", check_request)
        page.on("console", check_message)
        page.on("pageerror", lambda error: problems.append(error.stack or error.message))
        page.goto(url)
        settle(page)
        return page

    yield open_page
    for page in pages:
        page.context.close()
    assert [problem for page in pages for problem in page.problems] == []
