"""These tests need public data, models or programs. `.ci/run` sets up what it can.

A test whose data or program is missing is skipped, and `.ci/run` names it.
"""

import os
import shutil
import subprocess
import sys
import time
import urllib.request
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
SHARED = Path(os.environ.get("HARNESS_SHARED") or ROOT.parent / "shared").resolve()


def require(*needs):
    """Each need is the name of a program, or `root`."""
    for need in needs:
        if not (os.geteuid() == 0 if need == "root" else shutil.which(need)):
            pytest.skip(f"needs {need}")


def pytest_runtest_setup(item):
    for marker in item.iter_markers("needs"):
        require(*marker.args)


class OptionalFolder:
    """`folder / name` is a path that exists, or else the test is skipped."""

    def __init__(self, path):
        self._path = path

    def __truediv__(self, name):
        path = self._path / name
        if not path.exists():
            pytest.skip(f"needs {path}")
        return path


@pytest.fixture(scope="session")
def shared():
    return OptionalFolder(SHARED)


@pytest.fixture(scope="session")
def data():
    return OptionalFolder(SHARED / "data")


@pytest.fixture(scope="session")
def axe_source():
    """The JavaScript of axe-core, which checks a page's accessibility."""
    script = ROOT / "build/npm/node_modules/axe-core/axe.min.js"
    if not script.exists():
        pytest.skip("needs axe-core, which `make axe` installs")
    return script.read_text(encoding="utf-8")


@pytest.fixture
def browser():
    """Gives headless Chromium. It starts when called, since its event loop would be in a run's way."""
    from playwright.sync_api import sync_playwright

    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]

    @cache
    def started():
        chromium = cleanup.enter_context(sync_playwright()).chromium
        return chromium.launch(executable_path=shutil.which("chromium"), args=quiet)

    with ExitStack() as cleanup:
        yield started


@pytest.fixture
def opened(browser):
    """Opens a page in the browser. A console error or a request fails the test."""
    problems, pages = [], ExitStack()

    def open_page(path="out/report.html", ready="[aria-current]", at="", **settings):
        page, address = browser().new_page(**settings), Path(path).absolute().as_uri()
        pages.callback(page.close)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda problem: problems.append(str(problem)))
        page.on("request", lambda request: request.url == address or problems.append(request.url))
        page.goto(f"{address}#{at}" if at else address)
        page.wait_for_selector(ready)
        return page

    with pages:
        yield open_page
    assert not problems


@pytest.fixture
def simulator():
    """The URL of the simulated provider, which wants the key `sim-key-1234`."""
    command = [sys.executable, ROOT / "tests/sim_endpoint.py", "--api-key", "sim-key-1234"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        yield process.stdout.readline().strip()
        process.terminate()


@pytest.fixture(scope="session")
def llama(tmp_path_factory, free_port):
    """The URL of a real llama.cpp server. Its model proves the protocol, not a metric."""
    from huggingface_hub import snapshot_download

    require("llama-server")
    weights = tmp_path_factory.mktemp("llama") / "model.gguf"
    source = snapshot_download(
        "HuggingFaceTB/SmolLM2-360M-Instruct", allow_patterns=["*.json", "*.safetensors"]
    )
    subprocess.run([sys.executable, ROOT / "tests/real/to_gguf.py", source, weights], check=True)
    port = free_port()
    command = ["llama-server", "-m", weights, "--host", "127.0.0.1", "--port", str(port)]
    command += ["-c", "8192", "-np", "2", "--offline"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            for _ in range(600):
                with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/health"):
                    break
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            process.kill()
