from pathlib import Path

import pytest
from support import job, judges, model, samples_file, says

import harness


def sweep(run, *options, code=0, metrics=("evidence_recall",), **task):
    """The evidence is in the second of three passages, so a context of one is too short."""
    passages = [
        {"id": text, "text": text}
        for text in ["one two three", "the proof", "five more words of filler"]
    ]
    rows = [
        {"id": n, "query": "q", "answer": "a", "passages": passages, "evidence": ["the proof"]}
        for n in range(30)
    ]
    variants = {
        name: {"pipeline.context_k": k} for name, k in (("long", 3), ("mid", 2), ("short", 1))
    }
    return run(
        job(samples_file(rows), list(metrics), task=task, variants=variants), *options, code=code
    )


def test_the_smallest_context_that_is_as_good_is_recommended_everywhere(run, command):
    outcome = sweep(run)
    matrix = harness.load("out").summary
    sentence = matrix["recommendation"]
    assert matrix["recommended"] == "mid"
    assert sentence.startswith("Use mid: ")
    assert sentence.endswith("its context has 5 words against 10.")
    assert outcome.stdout.startswith(sentence)
    command("report", "out")
    for page in ("out/report.html", "report.html"):
        assert f">{sentence}</h1>" in Path(page).read_text()


def test_with_a_baseline_the_recommended_variants_verdict_follows(run):
    sweep(run).folder.rename("earlier")
    outcome = sweep(run, "--baseline", "earlier/short")
    assert outcome.stdout.splitlines()[2].startswith("mid against the baseline: Better: ")


def test_variants_are_ranked_by_the_primary_score_and_judging_is_no_cost(run, server):
    metrics = ["faithfulness", "evidence_recall"]
    sweep(run, metrics=metrics, primary="evidence_recall", **judges(server))
    matrix = harness.load("out").summary
    assert (matrix["recommended"], matrix["ranking"]["t"][0]["score"]) == ("mid", "evidence_recall")


def test_a_lead_that_could_be_chance_is_said_to_be(run):
    rows = [{"query": "q", "answer": "a", "references": ["a"]}] * 5
    outcome = run(job(samples_file(rows), ["exact_match"], variants={"one": {}, "other": {}}))
    assert "(1 on 5 samples), and other may be as good" in outcome.stdout


def test_a_variant_that_fails_a_gate_is_not_recommended(run):
    outcome = sweep(run, code=1, gates={"evidence_recall": {"min": 0.4, "max": 0.6}})
    assert harness.load("out").summary["recommended"] is None
    assert outcome.stdout.startswith("No variant can be recommended")


@pytest.mark.parametrize(("margin", "expected"), [(None, "small"), (0.01, "large")])
def test_a_cheaper_model_wins_unless_it_loses_more_than_the_margin(run, server, margin, expected):
    def script(call):
        is_wrong = call.body["model"] == "small" and "question 0 " in str(call.body["messages"])
        return says("no" if is_wrong else "yes")

    server.script = script
    rows = [
        {"query": f"question {n} ?", "references": ["yes"], "passages": [{"id": "d", "text": "c"}]}
        for n in range(20)
    ]
    settings = {
        "task": {"primary": {"score": "exact_match", "margin": margin}},
        "target": model(server),
        "prices": {"small": {"input": 1, "output": 1}, "large": {"input": 10, "output": 10}},
        "variants": {name: {"target.api_endpoint.model_id": name} for name in ("small", "large")},
    }
    outcome = run(job(samples_file(rows), ["exact_match"], **settings))
    assert harness.load("out").summary["recommended"] == expected
    assert ("1,000 queries cost $" in outcome.stdout) == (expected == "small")
