import gc
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from click.testing import CliRunner
from hypothesis import settings
from support import Outcome, Server
from third_party import ENTRY_POINTS

from harness.cli import cli
from harness.core.progress import progress
from harness.gateway.batch_api import providers, rounds
from harness.gateway.remote import caller
from harness.gateway.traffic import cache
from harness.job import registry

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
# A process that a script starts in the background ignores Ctrl-C, which some tests send.
signal.signal(signal.SIGINT, signal.default_int_handler)
# As the command does. Looking for cycles is slow once every library is loaded.
gc.set_threshold(50_000, 5, 5)
RUN = ("run_eval", "--run_config", "job.yml", "--output_dir", "out")


def pytest_collection_finish():
    gc.freeze()  # the modules that are loaded by now stay, so no search for cycles need visit them


@pytest.fixture(scope="session", autouse=True)
def third_party_package(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    info = site / "third_party-1.2.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: third-party\nVersion: 1.2\n")
    (info / "entry_points.txt").write_text(ENTRY_POINTS)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(site)
        patch.setenv("PYTHONPATH", os.pathsep.join([str(site), str(Path(__file__).parent)]))
        registry.installed.cache_clear()
        yield


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has its own folder, cache and environment, with no key in it, and short backoffs."""
    before = dict(os.environ)
    for name in [name for name in os.environ if name.endswith("API_KEY")]:
        del os.environ[name]
    os.environ["HARNESS_CACHE_DIR"] = str(tmp_path / "cache")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(caller, "_FIRST_BACKOFF", 0.005)
    monkeypatch.setattr(caller, "_MAX_OUTAGE", 1.5)
    monkeypatch.setattr(cache, "_SYNCHRONOUS", "OFF")  # only a power cut would show the difference
    # pymilvus sleeps for half a second before it first asks whether a new index is ready.
    if polling := sys.modules.get("pymilvus.client.grpc_handler"):
        quick = vars(time) | {"sleep": lambda seconds: time.sleep(seconds / 50)}
        monkeypatch.setattr(polling, "time", SimpleNamespace(**quick))
    yield
    for name in os.environ.keys() - before.keys():
        if not name.endswith(("TELEMETRY", "TELEMETRY_ENABLED", "DO_NOT_TRACK")):
            del os.environ[name]
    os.environ.update(before)


@pytest.fixture
def short_pauses(monkeypatch):
    """Between looks at a provider's batch."""
    monkeypatch.setattr(rounds, "_FIRST_PAUSE", 0.001)
    monkeypatch.setattr(providers, "_SECONDS_BETWEEN_LOOKS", 0.001)


@pytest.fixture
def few_resamples(monkeypatch):
    """For tests that do not check where a bootstrap interval ends."""
    monkeypatch.setattr("harness.analysis.stats.calibration._RESAMPLES", 100)


@pytest.fixture
def indexed(monkeypatch):
    """The number of passages in each index that is built."""
    sizes = []

    def counted(label, total):
        sizes.append(total)
        return progress(label, total)

    monkeypatch.setattr("harness.engine.stages.index.progress", counted)
    return sizes


@pytest.fixture
def server():
    started = Server()
    yield started
    started.close()


@pytest.fixture
def command():
    """Runs the CLI in this process. A traceback fails the test."""

    def invoke(*arguments):
        result = CliRunner().invoke(cli, arguments, catch_exceptions=False)
        return Outcome(result.exit_code, result.stdout, result.stderr, Path("out").absolute())

    return invoke


def write_job(job):
    text = job if isinstance(job, str) else yaml.safe_dump(job, sort_keys=False)
    Path("job.yml").write_text(text, encoding="utf-8")


@pytest.fixture
def run(command):
    """Runs a job, given as a dict or as text, and checks the exit code."""

    def run_job(job, *options, code=0):
        write_job(job)
        outcome = command(*RUN, *options)
        assert outcome.code == code, outcome.stdout + outcome.stderr
        return outcome

    return run_job


@pytest.fixture
def saved(run):
    """Runs a job and keeps its output in a folder of this name."""

    def save(name, job, *options, code=0):
        outcome = run(job, *options, code=code)
        outcome.folder = outcome.folder.rename(Path(name).absolute())
        return outcome

    return save


@pytest.fixture
def refused(run):
    """The message with which a job is refused."""
    return lambda job, *options: run(job, *options, code=2).stderr


@pytest.fixture
def start():
    """Starts a job in a process of its own."""
    processes = []

    def start_job(job, *options):
        if job:
            write_job(job)
        arguments = [sys.executable, "-m", "harness", *RUN, *options]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        processes.append(subprocess.Popen(arguments, text=True, **pipes))
        return processes[-1]

    yield start_job
    for process in processes:
        process.kill()
        process.communicate()


@pytest.fixture(scope="session")
def free_port():
    def find():
        with socket.create_server(("127.0.0.1", 0)) as listener:
            return listener.getsockname()[1]

    return find


@pytest.fixture(scope="session")
def milvus_port(tmp_path_factory, free_port):
    """Milvus Lite as a server, speaking the real protocol on loopback."""
    port, data = free_port(), tmp_path_factory.mktemp("milvus")
    program = Path(sys.executable).with_name("milvus-lite")
    arguments = [program, "server", "--data-dir", data, "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(
        arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        try:
            for _ in range(600):
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            yield port
        finally:
            process.kill()
