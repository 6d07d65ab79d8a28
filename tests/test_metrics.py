"""The metric protocol, and the metrics that need no model."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import job, judges, questions, samples_file

from harness import Passage, Sample
from harness.job.schema import Chunking
from harness.plugins.metrics.evidence import evidence_recall
from harness.plugins.metrics.matching import exact_match, token_f1
from harness.stages.chunking import windows


@pytest.mark.parametrize(
    ("answer", "references", "match", "f1"),
    [
        ("The Eiffel Tower!", ["eiffel tower"], 1, 1),
        ("Paris [1][2, 3].", ["London", "Paris"], 1, 1),
        ("a[1]", ["a[2]"], 0, 0),
        ("in the year 1874", ["1874", "year 1874"], 0, 0.8),
        ("red red blue", ["red green"], 0, 0.4),
        ("图书馆九点开门。周一闭馆。", ["图书馆九点开门。"], 0, 14 / 18),
        ("Cafe\u0301", ["café"], 1, 1),
        ("", ["A"], 0, 0),
    ],
)
def test_matching_by_hand(answer, references, match, f1):
    sample = Sample(answer=answer, references=references)
    assert exact_match(sample).values == {"exact_match": match}
    assert token_f1(sample).values == {"token_f1": pytest.approx(f1)}


def test_evidence_ignores_case_and_spacing_but_not_word_ends():
    passages = [Passage(id="a", text="It opens\nat  TEN. Room 142."), Passage(id="b")]
    score = evidence_recall(Sample(passages=passages, evidence=["opens at ten", "room 14"]))
    assert (score.values, score.details) == ({"evidence_recall": 0.5}, {"missing": ["room 14"]})


@given(st.integers(1, 5), st.integers(0, 4), st.randoms())
def test_evidence_survives_any_chunking(size, overlap, dice):
    text = "one two, three 图书馆 four five six seven"
    chunks = [
        Passage(id=f"d#{a}", doc_id="d", text=text[a:b], metadata={"start": a})
        for a, b in windows(text, Chunking(size=size, overlap=overlap % size))
    ]
    dice.shuffle(chunks)
    sample = Sample(passages=chunks, evidence=["two, three 图书馆 four five"])
    assert evidence_recall(sample).values == {"evidence_recall": 1}
    sample.passages = [chunk for chunk in chunks if "four" not in chunk.text]
    assert evidence_recall(sample).values == {"evidence_recall": 0}


def test_a_third_party_metric_takes_validated_params(run, refused):
    dataset = samples_file([{"answer": "two words"}])
    letters = {"type": "answer_length", "params": {"unit": "letters"}}
    outcome = run(job(dataset, ["answer_length", {"letters": letters}]))
    assert (outcome.value("answer_length"), outcome.value("letters", "answer_length")) == (2, 9)
    assert "did you mean 'unit'?" in refused(
        job(dataset, {"answer_length": {"params": {"units": 1}}})
    )


@pytest.mark.parametrize("value", ["nan", "inf", 1.5, None, "high", [1], {}])
def test_a_value_that_is_no_score_fails_and_is_never_clamped(run, value):
    dataset = samples_file([{"metadata": {"value": it}} for it in (1, value)])
    outcome = run(job(dataset, ["returns"]), code=3)
    assert outcome.score("returns").items() >= {"value": 1, "scored": 1, "failed": 1}.items()
    json.loads(json.dumps(outcome.results, allow_nan=False))


def test_unscored_worst_and_max_failed(run, refused):
    rows = [
        {"answer": "a", "references": ["a"]},
        {"answer": "a"},
        {"error": "down"},
        {"answer": "a", "references": ["a"]},
    ]
    metrics = {"exact_match": None, "strict": {"type": "exact_match", "unscored": "worst"}}
    outcome = run(job(samples_file(rows), metrics, task={"max_failed": 0.25}))
    counts = {"count": 4, "scored": 2, "skipped": 1, "failed": 1}
    assert outcome.score("exact_match").items() >= {"value": 1, **counts}.items()
    assert outcome.score("strict").items() >= {"value": 0.5, **counts}.items()
    assert "1 skipped: the sample has no references" in outcome.stdout
    run(job(samples_file(rows), metrics, task={"max_failed": 0.2}), code=3)
    assert "no worst value" in refused(
        job(samples_file(rows), {"answer_length": {"unscored": "worst"}})
    )


def test_a_plugin_that_cannot_be_imported_stops_only_a_job_that_names_it(run, refused, server):
    message = refused(job(questions(1), ["graded", "broken"], task=judges(server)))
    assert "'broken' of third-party 1.2 cannot be imported: ModuleNotFoundError" in message
    assert "declare it with @harness.metric" in refused(job(questions(1), ["undeclared"]))
    assert not server.calls
    assert not Path("out").exists()
    assert run(job(questions(1), ["answer_length"])).value("answer_length") == 2
