"""Follows the README and each page of docs/guides as a reader would, so none needs to be listed.

A page's blocks are taken in order, in one bash session, in a folder that stands for a fresh clone
with its environment active. The folder has `docs/`, `examples/`, `templates/` and `tests/sim_endpoint.py`.

- A block whose first line names a file, as `# job.yml` does, is written to that file. If the file is
  under `examples/`, the block only quotes it.
- An `sh` block is run. A command that fails ends the test, unless the page shows that it expects
  this: `harness ... || echo "exit code $?"`.
- A `text` block straight after an `sh` block is its standard output; `2>&1` adds standard error.
  Timings, times of day and the widths of columns may differ. A line `...` stands for lines left out.
- A block under a line such as `<!-- not run: it needs a key -->` is passed over.

A job that needs a model reads `${oc.env:MODEL}` and `${oc.env:MODEL_URL}`. Its page shows how to set
them for a real provider (not run), says that the output shown is a simulator's, and starts that:

    python tests/sim_endpoint.py --port 8701 > /dev/null &
    export MODEL=simulated MODEL_URL=http://127.0.0.1:8701/v1

The ports 8700 to 8709 are exchanged for free ones, and what a page leaves running is ended.

`REWRITE=1 pytest tests/real/test_guides.py -k PAGE` rewrites each `text` block that differs, and
fills an empty one. The `...` lines are kept. Read the diff: the prose may quote the old figures.
"""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from difflib import SequenceMatcher
from itertools import pairwise
from pathlib import Path

import pytest
from manual import GUIDES, ROOT, blocks_of

TIMING = re.compile(
    r"\b[\d.,]+ (?:ms|s|min)\b|\b[\d,]+ / [\d,]+|(?<=latency_ms).*|\d{4}-\d\d-\d\d[ T]\d\d:[\d:Z]+"
)
PORT = re.compile(r"(?<=[ :])870\d\b")


def steady(line):
    return " ".join(re.sub("-{3,}", "---", TIMING.sub("TIME", line)).split())


def agrees(shown, printed):
    lines = [steady(line) for line in shown.strip("\n").splitlines()]
    pattern = "".join("(?:.*\n)*" if line == "..." else re.escape(line) + "\n" for line in lines)
    return re.fullmatch(pattern, "".join(steady(it) + "\n" for it in printed.splitlines()))


def excerpt(shown, printed):
    """What was printed, cut at the lines that are most like those beside each `...`."""
    lines, start, kept = printed.splitlines(), 0, []
    parts = [it.strip("\n").splitlines() for it in re.split(r"(?m)^\.\.\.$", shown)]

    def most_like(line, first):
        def likeness(at):
            same_start = line.split()[:1] == lines[at].split()[:1]
            return same_start, SequenceMatcher(None, steady(line), steady(lines[at])).ratio()

        return max(range(first, len(lines)), key=likeness, default=first)

    for number, part in enumerate(parts):
        if number:
            kept.append("...")
        if part or len(parts) == 1:
            first = most_like(part[0], start) if number else 0
            start = most_like(part[-1], first) + 1 if number < len(parts) - 1 else len(lines)
            kept += lines[first:start]
    return "".join(line.rstrip() + "\n" for line in kept)


def script(blocks, outputs):
    yield "set -eo pipefail"
    yield 'pip() { command pip "$@" --no-deps --target "$SITE"; }'
    for block in blocks:
        if block.is_written:
            yield f"mkdir -p {Path(block.file).parent}"
            yield f"printf %s {shlex.quote(block.text)} > {block.file}"
        elif block.language == "sh" and not block.not_run:
            yield f"echo '-- {block}' >&2"
            yield f"{{\n{block.text}}} > {shlex.quote(str(outputs / str(block.line)))}"


@pytest.fixture
def clone(tmp_path, monkeypatch):
    folder, site = tmp_path / "clone", tmp_path / "site"
    for name in ("docs", "examples", "templates"):  # a job may name a `docs` of its own
        shutil.copytree(ROOT / name, folder / name)
    (folder / "tests").mkdir()
    shutil.copy(ROOT / "tests/sim_endpoint.py", folder / "tests")
    (folder / ".venv").symlink_to(sys.prefix)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    # What a page installs with pip must not stay in the environment.
    site.mkdir()
    (site / "sitecustomize.py").write_text(f"import site; site.addsitedir({str(site)!r})")
    monkeypatch.setenv("PYTHONPATH", str(site))
    monkeypatch.setenv("SITE", str(site))
    return folder


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_a_guide_can_be_followed(page, clone, tmp_path, free_port):
    blocks = blocks_of(page)
    commands = "\n".join(script(blocks, tmp_path))
    ports = {port: str(free_port()) for port in PORT.findall(commands)}
    commands = PORT.sub(lambda port: ports[port[0]], commands)
    with subprocess.Popen(
        ["bash", "-c", commands], cwd=clone, stdin=subprocess.DEVNULL, start_new_session=True
    ) as shell:
        try:
            assert shell.wait(timeout=600) == 0, "standard error ends with the block that failed"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)

    text = page.read_text("utf-8")
    lines = text.splitlines(keepends=True)
    for command, shown in reversed(list(pairwise(blocks))):
        if (command.language, shown.language) != ("sh", "text") or shown.prose or command.not_run:
            continue
        printed = (tmp_path / str(command.line)).read_text("utf-8").strip("\n")
        for port, used in ports.items():
            printed = printed.replace(f":{used}", f":{port}")
        if not agrees(shown.text, printed):
            end = shown.line + shown.text.count("\n")
            lines[shown.line : end] = [excerpt(shown.text, printed)]
            assert os.environ.get("REWRITE"), f"{shown} differs from:\n{printed}"
    if "".join(lines) != text:
        page.write_text("".join(lines), "utf-8")
