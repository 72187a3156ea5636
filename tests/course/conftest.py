import shutil

import pytest

from cfa_core.course import build_course


@pytest.fixture(scope="session")
def course(tmp_path_factory):
    """The built course. Building it executes every lesson, with the checks that its cells make."""
    out = tmp_path_factory.mktemp("course")
    assert build_course(out) == out / "site" / "index.html"
    return out


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    names = ("chromium", "chromium-browser", "google-chrome")
    if not (path := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip("no Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def page(browser):
    """A page that notes its errors, and refuses and notes any request that leaves this machine."""
    page = browser.new_page(viewport={"width": 1280, "height": 1000})
    page.errors, page.outside = [], []

    def refuse(route):
        page.outside.append(route.request.url)
        route.abort()

    page.route(lambda url: not url.startswith(("file:", "blob:", "http://127.0.0.1:")), refuse)
    page.on("pageerror", lambda error: page.errors.append(str(error)))
    page.on("console", lambda said: said.type == "error" and page.errors.append(said.text))
    yield page
    page.close()
