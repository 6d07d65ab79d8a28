"""The site that `make docs` built, in headless Chromium."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from manual import ROOT
from playwright.sync_api import expect

SITE = ROOT / "build/site"


@pytest.fixture
def site():
    if not (SITE / "index.html").exists():
        pytest.skip("needs the site, which `make docs` builds")
    handler = partial(SimpleHTTPRequestHandler, directory=SITE)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


@pytest.mark.needs("chromium")
def test_search_works_and_nothing_comes_from_another_host(site, browser):
    elsewhere = []

    def refuse(route):
        elsewhere.append(route.request.url)
        route.abort()

    page = browser().new_page()
    page.route(lambda url: not url.startswith(site), refuse)
    page.goto(site, wait_until="networkidle")
    page.keyboard.press("Control+k")
    page.get_by_placeholder("Search").fill("delete_data")
    expect(page.locator("a[href*='#harness-milvus-down']")).to_be_visible()
    assert elsewhere == []
