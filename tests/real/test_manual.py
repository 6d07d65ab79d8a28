"""Runs each complete job of the manual against the simulated endpoint, on made-up data."""

import json
import re
import sys
from pathlib import Path

import pytest
from example_plugin import example_plugin
from manual import GUIDES, ROOT, RUN_ELSEWHERE, blocks
from support import beir_folder, write_jsonl

from harness.job.forms import gather

# test_guides.py runs the jobs that a guide names, on the guide's own data.
JOBS = [
    block
    for block in blocks("yaml")
    if not block.is_workflow and block.is_job and not (block.file and block.page in GUIDES)
]
QUERY, ANSWER = "When does the ferry leave?", "The ferry leaves at ten."


def write_dataset(dataset):
    path = Path(dataset["path"])
    path.parent.mkdir(parents=True, exist_ok=True)
    match dataset.get("format", path.stem):
        case "squad":
            guide = json.loads((ROOT / "templates/example/island_guide.json").read_text("utf-8"))
            for article in guide["data"][:3]:
                article["title"] = "Ferries"
            path.write_text(json.dumps(guide))
        case "beir":
            beir_folder(
                {"d": ANSWER, "e": "Seals."}, {"q": QUERY}, {"q": {"d": 1, "e": 0}}, str(path)
            )
        case "samples":
            row = {"query": QUERY, "answer": f"{ANSWER} [1]", "references": [ANSWER]}
            write_jsonl(path, [row | {"passages": [{"id": "d", "text": ANSWER}]}])
        case "ragas":
            row = {"user_input": QUERY, "response": ANSWER, "retrieved_contexts": [ANSWER]}
            write_jsonl(path, [row | {"ground_truths": [ANSWER]}])
        case "scorecard":
            row = {"query": QUERY, "generated_response": ANSWER, "retrieved_contexts": [ANSWER]}
            path.write_text(json.dumps([row | {"ground_truth": ANSWER}]))
        case "open_rag_eval":
            path.write_text(f"query\n{QUERY}\n")
            Path(dataset["corpus"]).mkdir()
            Path(dataset["corpus"], "ferries.md").write_text(ANSWER)
        case "traces":
            row = {"trace_id": "t", "id": "a", "type": "SPAN", "parent_observation_id": ""}
            search = {
                "id": "b",
                "type": "TOOL",
                "name": "search_docs",
                "parent_observation_id": "a",
            }
            write_jsonl(
                path, [row | {"input": QUERY, "output": ANSWER}, row | search | {"output": ANSWER}]
            )
        case other:
            assert other == "faq", f"teach this test to write a dataset of format {other}"


@pytest.mark.parametrize(
    "block", [block for block in JOBS if block.page.name not in RUN_ELSEWHERE], ids=str
)
def test_a_job_runs(block, command, server, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for code in blocks("python"):
        if code.page == block.page and code.file and "/" not in code.file:
            Path(code.file).write_text(code.text)
    # Every address becomes the simulated endpoint's, and every variable has a value.
    Path("job.yml").write_text(re.sub(r"https?://[^\s\"',}]+", server.url, block.text))
    for name in re.findall(r"\$\{oc\.env:(\w+)\}|api_key: ([A-Z_]+)", block.text):
        monkeypatch.setenv("".join(name), server.url if "URL" in "".join(name) else "simulated")
    Path("examples.csv").write_text(
        f"id,query,answer,metric,label\nx,{QUERY},Ask the desk.,answered,0\n"
    )
    with example_plugin(tmp_path / "site"):
        for task in gather(block.value)["tasks"].values():
            write_dataset(task["dataset"])
        options = ["--run_config", "job.yml", "--output_dir", "out", "--baseline", "none"]
        outcome = command("run_eval", *options)
    sys.modules.pop("checks", None)
    assert outcome.code in ((0, 1) if "gates:" in block.text else (0,)), outcome.stderr
    results = list(Path("out").rglob("results.yml"))
    assert results and all("complete: true" in file.read_text("utf-8") for file in results)
