"""These tests need public data, models or programs. `.ci/run` sets them up."""

import os
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest

SHARED = Path(os.environ.get("HARNESS_SHARED") or Path(__file__).parents[3] / "shared").resolve()


@pytest.fixture(scope="session")
def shared():
    return SHARED


@pytest.fixture(scope="session")
def data():
    return SHARED / "data"


@pytest.fixture
def simulator():
    """The URL of the simulated provider, which wants the key `sim-key-1234`."""
    command = [sys.executable, SHARED / "tools/sim_endpoint.py", "--api-key", "sim-key-1234"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        yield process.stdout.readline().strip()
        process.terminate()


@pytest.fixture(scope="session")
def llama(tmp_path_factory, free_port):
    """The URL of a real llama.cpp server. Its model proves the protocol, not a metric."""
    from huggingface_hub import snapshot_download

    weights = tmp_path_factory.mktemp("llama") / "model.gguf"
    source = snapshot_download(
        "HuggingFaceTB/SmolLM2-360M-Instruct", allow_patterns=["*.json", "*.safetensors"]
    )
    subprocess.run([sys.executable, SHARED / "tools/to_gguf.py", source, weights], check=True)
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
