"""The manual's workflow for GitHub Actions: its scripts run as they stand, with a stand-in `gh`."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from support import job, model, samples_file, says

PAGE = (Path(__file__).parents[2] / "docs/guides/pull-requests.md").read_text()
WORKFLOW = re.search(r"```yaml\n(# \.github.*?)```", PAGE, re.DOTALL)[1]
SCRIPTS = {
    step["name"]: step["run"]
    for step in yaml.safe_load(WORKFLOW)["jobs"]["eval"]["steps"]
    if "name" in step
}
GH = """#!/bin/bash
if [ "$2" = list ]; then jq -r "${@: -1}" "$RUNS/list.json"; else cp -r "$RUNS/$3" "${@: -1}"; fi
"""


@pytest.mark.needs("actionlint")
def test_actionlint_accepts_the_workflow():
    Path("eval.yml").write_text(WORKFLOW)
    checked = subprocess.run(["actionlint", "eval.yml"], capture_output=True, text=True)
    assert (checked.returncode, checked.stdout) == (0, "")


@pytest.fixture
def check(server, tmp_path):
    """Runs the workflow in a fresh checkout, and gives its exit code and its comment."""
    runs, listed = tmp_path / "runs", []
    runs.mkdir()
    (runs / "gh").write_text(GH)
    (runs / "gh").chmod(0o755)
    server.script = lambda call: says("no" if call.body["model"] == "poor" else "yes")

    def run_workflow(event, count=40, model_id="good", key="key-of-the-team"):
        checkout = tmp_path / str(len(listed))
        checkout.mkdir()
        os.chdir(checkout)
        rows = [
            {
                "id": f"q{n}",
                "query": f"question {n}",
                "passages": [{"id": "d", "text": "a"}],
                "references": ["yes"],
            }
            for n in range(count)
        ]
        task = {"primary": "exact_match", "gates": {"exact_match": {"max_drop": 0.1}}}
        target = model(server, model_id, api_key="OPENAI_API_KEY")
        own = job(samples_file(rows), ["exact_match"], task=task, target=target)
        Path("job.yml").write_text(
            yaml.safe_dump(own | {"pipeline": {"generator": {"type": "chat"}}})
        )
        (runs / "list.json").write_text(json.dumps(listed[::-1]))
        environment = os.environ | {
            "PATH": f"{runs}:{Path(sys.executable).parent}:{os.environ['PATH']}",
            "RUNS": str(runs),
            "COMPARE": str(event == "pull_request").lower(),
            "OPENAI_API_KEY": key,
            "GITHUB_STEP_SUMMARY": "page.md",
        }

        def step(name):
            return subprocess.run(["bash", "-e", "-c", SCRIPTS[name]], env=environment).returncode

        code = (event == "pull_request" and step("Fetch the baseline")) or step("Evaluate")
        assert step("Write the comment") == 0
        if (checkout / "out").exists():
            shutil.copytree("out", runs / str(len(listed)))
        listed.append({"databaseId": len(listed), "event": event})
        assert Path("page.md").read_text() == Path("comment.md").read_text()
        return code, Path("comment.md").read_text()

    return run_workflow


@pytest.mark.needs("jq")
def test_the_workflow_through_the_life_of_a_repository(check, server, tmp_path):
    code, comment = check("pull_request")
    assert (code, "There is no baseline" in comment, server.calls) == (1, True, [])
    assert check("push")[0] == 0

    for _ in range(2):  # the first worse pull request must not be the baseline of the second
        code, comment = check("pull_request", count=45, model_id="poor")
        assert code == 1
        assert "Worse" in comment.splitlines()[0]
        assert re.search(r"exact_match max_drop 0\.1.*FAIL", comment)
        assert "5 added" in comment

    code, comment = check("pull_request", count=5)
    assert (code, "too few are the same" in comment) == (2, True)

    calls = len(server.calls)
    code, comment = check("pull_request", key="")
    assert (code, "pass" in comment, "budget" in comment.splitlines()[0]) == (0, True, False)
    code, comment = check("pull_request", model_id="new", key="")
    assert (code, len(server.calls)) == (3, calls)

    shutil.rmtree(tmp_path / "runs/1")  # the artifact has expired
    code, comment = check("pull_request")
    assert (code, "There is no baseline" in comment) == (1, True)
