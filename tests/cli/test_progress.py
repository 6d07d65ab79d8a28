"""What a run shows on standard error, in a log and on a terminal."""

import os
import re
import threading
import time
from contextlib import redirect_stderr, suppress
from pathlib import Path

import pytest
import yaml
from support import fruit, job, model, questions, valued

import harness
from harness.api.run import run_job
from harness.core import progress
from harness.core.errors import JobError

NOTE = "note: t: the job generates answers, so the dataset's own are not scored"


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_DRAWS", 0.005)


class Terminal:
    """A pseudo-terminal, and all that was written to it."""

    def __init__(self, columns):
        termios = pytest.importorskip("termios")
        self._screen, device = os.openpty()
        termios.tcsetwinsize(device, (24 * bool(columns), columns))
        self._stream, self._bytes = os.fdopen(device, "w"), b""
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self):
        with suppress(OSError):  # the other end is closed
            while part := os.read(self._screen, 4096):
                self._bytes += part

    def run(self, job):
        Path("job.yml").write_text(yaml.safe_dump(job, sort_keys=False))
        with self._stream, redirect_stderr(self._stream):
            run_job(Path("job.yml"), Path("out"), use_cache=False)
        self._reader.join()
        os.close(self._screen)

    @property
    def text(self):
        return self._bytes.decode(errors="replace")

    @property
    def lines(self):
        """What stays on the screen: after a carriage return, text is written over what was there."""
        lines = []
        for written in self.text.split("\r\n"):
            line = ""
            for part in written.split("\r"):
                line = part + line[len(part) :]
            lines.append(line.rstrip())
        return lines

    def wait_for(self, pattern):
        deadline = time.monotonic() + 10
        while not re.search(pattern, self.text) and time.monotonic() < deadline:
            time.sleep(0.005)


def answering(server, variants):
    matrix = {"target.api_endpoint.model_id": [f"m{number + 1}" for number in range(variants)]}
    return job(questions(1), ["exact_match"], target=model(server), matrix=matrix)


@pytest.mark.parametrize("variants", [2, 9])
def test_a_log_has_two_lines_whatever_the_number_of_variants(run, server, monkeypatch, variants):
    monkeypatch.setattr(progress, "_FIRST_LOG_PAUSE", 600)
    note, start = run(answering(server, variants)).stderr.splitlines()
    assert (note, start) == (
        NOTE,
        f"running {variants} variants, 1 task, {variants} samples in all",
    )


def test_a_log_shows_life_ever_more_rarely_though_nothing_advances(capsys, monkeypatch):
    pauses, enough = [], threading.Event()

    class Hurried(threading.Event):
        def wait(self, seconds=None):
            if seconds and len(pauses) < 7:
                pauses.append(seconds)
                return False
            if seconds:
                enough.set()
            return super().wait()

    monkeypatch.setattr(threading, "Event", Hurried)
    with progress.progress("scoring", 1200):
        enough.wait(10)
    signs = capsys.readouterr().err.splitlines()
    assert pauses == [15, 30, 60, 120, 240, 300, 300]
    assert [line.partition("] ")[2] for line in signs] == ["scoring 0/1,200"] * 7


@pytest.mark.parametrize("columns", [0, 62, 120])
def test_a_terminal_has_one_live_line_that_leaves_no_trace(server, columns):
    terminal, shown = Terminal(columns), "variant {} of 2, task t: answering and scoring 0/1"
    server.script = lambda call: terminal.wait_for(shown.format(call.body["model"][1]))
    terminal.run(answering(server, 2))
    assert shown.format(1) in terminal.text and shown.format(2) in terminal.text
    assert bool(re.search(r"0/1 \(\S+=m2\)", terminal.text)) == (columns != 62)
    live = re.findall(r"\[\d\d:\d\d\][^\r]*", terminal.text)
    assert max(map(len, live)) < (columns or 80)  # a line that wraps could not be written over
    assert terminal.lines == [NOTE, "running 2 variants, 1 task, 2 samples in all", ""]


def test_the_live_line_counts_tasks_and_waves(server):
    terminal, own = Terminal(120), answering(server, 2)
    own["tasks"]["u"] = {
        "dataset": fruit() | {"limit": 1},
        "metrics": ["latency_ms"],
        "stop_early": True,
    }
    awaited = [
        rf"variant {number} of 2, task {task}: answering"
        for task in (r"t \(1 of 2\)", r"u \(2 of 2\), wave \d+ of \d+")
        for number in (1, 2)
    ]
    server.script = lambda _: terminal.wait_for(awaited[len(server.calls) - 1])
    terminal.run(own)
    assert all(re.search(pattern, terminal.text) for pattern in awaited)


def test_a_forecast_follows_the_pace_so_far():
    step = progress._Step("scoring", 1000, "task t", "small", 250, time.monotonic() - 20)
    assert str(step) == "task t: scoring 250/1,000, 01:00 left (small)"


def test_an_error_in_a_variant_says_which(capsys):
    with pytest.raises(JobError), progress.working_on("variant 2 of 9, task t", "small"):
        raise JobError("no")
    assert capsys.readouterr().err == "stopped in variant 2 of 9, task t (small)\n"


def test_a_short_run_from_python_shows_nothing(capsys, monkeypatch):
    monkeypatch.setattr("harness.api.calls._QUIET_SECONDS", 600)
    harness.run_eval(valued([1, 0]), "out")
    assert capsys.readouterr().err == ""
    assert "progress" not in [thread.name for thread in threading.enumerate()]


def test_a_warning_about_every_candidate_is_given_once(saved, command):
    for name, count in (("old", 3), ("a", 4), ("b", 4), ("c", 5)):
        saved(name, valued([1] * count))
    for form in ((), ("--markdown",), ("--json",)):
        outcome = command("compare", "old", "a", "b", *form)
        said = outcome.stdout + outcome.stderr
        assert (said.count("1 added"), said.count("every candidate:")) == (1, 1)
    assert command("compare", "old", "a", "b", "c").stdout.count("1 added") == 2
    assert "warning: a, b: t: " in command("compare", "old", "a", "b", "c", "--json").stderr
