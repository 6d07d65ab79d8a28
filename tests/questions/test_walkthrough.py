"""Runs the commands of docs/guides/questions.md as they are written there."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from manual import ROOT


def test_from_a_folder_to_a_report(command, server, monkeypatch):
    page = (ROOT / "docs/guides/questions.md").read_text(encoding="utf-8")
    script = re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1].replace("\\\n", "")
    script = script.replace("$MODEL_URL", server.url).replace("$MODEL", "sim")
    lines = [shlex.split(line, comments=True) for line in script.splitlines()]
    assert ["python", "service.py", "&"] in lines
    shutil.copytree(ROOT / "examples/own_system", ".", dirs_exist_ok=True)
    with subprocess.Popen(
        [sys.executable, "service.py", "0"], stdout=subprocess.PIPE, text=True
    ) as service:
        try:
            monkeypatch.setenv("SERVICE_URL", service.stdout.readline().strip())
            monkeypatch.setenv("MODEL_URL", server.url)
            monkeypatch.setenv("MODEL", "sim")
            outcomes = [command(*line[1:]) for line in lines if line[:1] == ["harness"]]
        finally:
            service.kill()
    assert [it.code for it in outcomes] == [0, 0], outcomes[-1].stderr
    run = outcomes[-1]
    recall = run.score("retriever_recall_3", task="guide")
    assert (recall["scored"], recall["skipped"], recall["value"] > 0.5) == (15, 5, True)
    assert run.score("answered", "missed_refusal", task="guide")["scored"] == 5
    assert "retriever_recall_3" in Path("out/report.html").read_text(encoding="utf-8")
