"""The example agent on MuSiQue, against a count that uses neither the harness's ids nor its reader."""

import json
import sys
from dataclasses import replace
from pathlib import Path
from statistics import mean

import pytest
from manual import ROOT


def hops_found(question, sample):
    seen = {hit["text"] for step in sample["steps"] for hit in step["passages"]}
    texts = {it["idx"]: f"{it['title']}\n{it['paragraph_text']}" for it in question["paragraphs"]}
    return [
        texts[hop["paragraph_support_idx"]] in seen for hop in question["question_decomposition"]
    ]


def test_two_searches_find_more_than_one(command, data, monkeypatch):
    path = data / "musique/questions.json"
    questions = {question["id"]: question for question in json.loads(path.read_text("utf-8"))}
    monkeypatch.setenv("MUSIQUE", str(path))
    monkeypatch.setattr(sys, "path", [*sys.path])
    for searches, baseline in ((1, "none"), (2, "out1")):
        outcome = command(
            *("run_eval", "--run_config", str(ROOT / "examples/agent/job.yml")),
            *("--output_dir", f"out{searches}", "--baseline", baseline),
            *("--set", f"pipeline.generator.params.arguments.searches={searches}"),
        )
        assert outcome.code == 0, outcome.stderr
        outcome = replace(outcome, folder=Path(f"out{searches}"))
        samples = outcome.samples("musique")
        found = [hops_found(questions[sample["id"]], sample) for sample in samples]
        counted = {"recall": mean(map(mean, found)), "complete": mean(map(all, found))}
        for hop in range(4):
            counted[f"hop_{hop + 1}"] = mean(hops[hop] for hops in found if len(hops) > hop)
        scored = {key: outcome.value("search_recall", key, "musique") for key in counted}
        assert scored == pytest.approx(counted)
        assert {len(sample["passages"]) for sample in samples} == {10}
        assert outcome.value("searches", "count", "musique") == searches
        table = (outcome.folder / "musique/samples.csv").read_text("utf-8")
        for hop in range(4):
            first_missed = sum(False in hops and hops.index(False) == hop for hops in found)
            assert table.count(f"hop {hop + 1} of ") == first_missed
    verdict = outcome.results["verdicts"]["musique"]
    assert (verdict["verdict"], verdict["n"]) == ("better", 100)
    assert verdict["sentence"] in (ROOT / "docs/reference/agents.md").read_text("utf-8")
