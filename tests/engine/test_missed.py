"""The passages that a sample keeps for the report, since its context lacked them."""

import csv
import json
from pathlib import Path

from support import beir_folder, job, samples_file

from harness import Passage, Response
from harness.plugins.generators.extractive import Extractive

BM25 = {"type": "bm25", "top_k": 3}
FILLER = " ".join(f"filler{n}" for n in range(600))


def missed(outcome):
    return {
        sample["id"]: [(hit["id"], hit["text"]) for hit in sample.get("missed_passages", ())]
        for sample in outcome.samples()
    }


def with_documents(rows, **texts):
    Path("docs").mkdir()
    for name, text in texts.items():
        Path("docs", f"{name}.txt").write_text(text)
    return samples_file(rows) | {"corpus": "docs"}


def test_a_document_that_is_not_retrieved_or_ranked_too_low(run):
    corpus = {"a": "apples apples grow", "b": "apples ripen in large wooden crates", "c": "stones"}
    queries = dict.fromkeys(("found", "low", "lost"), "apples")
    qrels = {"found": {"a": 1, "c": 0}, "low": {"b": 1}, "lost": {"b": 1, "c": 2}}
    dataset = beir_folder(corpus, queries, qrels)
    outcome = run(job(dataset, ["retriever_recall_1"], retriever=BM25, pipeline={"context_k": 1}))
    assert missed(outcome) == {
        "found": [],
        "low": [("b", corpus["b"])],
        "lost": [("c", "stones"), ("b", corpus["b"])],
    }


def test_the_chunks_that_hold_a_quote(run):
    text = "ferries sail north daily. Tickets cost NINE euros. bikes ride free there"
    quotes = {
        "whole": "cost nine euros",
        "cut": "nine euros. Bikes ride",
        "absent": "no such words",
    }
    rows = [{"id": id, "query": "ferries", "evidence": [quote]} for id, quote in quotes.items()]
    settings = {"retriever": BM25 | {"chunking": {"size": 4}}, "pipeline": {"context_k": 1}}
    outcome = run(job(with_documents(rows, ferry=text), ["evidence_recall"], **settings))
    second, third = (
        ("ferry.txt#2", "Tickets cost NINE euros. "),
        ("ferry.txt#3", "bikes ride free there"),
    )
    assert missed(outcome) == {"whole": [second], "cut": [second, third], "absent": []}


def test_a_log_keeps_the_hit_below_its_context_and_a_part_of_a_long_document(run):
    hits = [{"id": "menu.txt", "text": "Soup."}, {"id": "note", "text": "It opens at ten."}]
    rows = [
        {"id": "low", "query": "When?", "passages": hits, "qrels": {"note": 1}},
        {"id": "long", "query": "Where?", "passages": hits, "evidence": ["gate four"]},
    ]
    dataset = with_documents(rows, menu="Soup.", guide=f"{FILLER} Gate, four. {FILLER}")
    found = missed(run(job(dataset, ["evidence_recall"], pipeline={"context_k": 1})))
    assert found["low"] == [("note", "It opens at ten.")]
    [(id, text)] = found["long"]
    assert (id, len(text), text[0], text[-1]) == ("guide.txt", 2002, "…", "…")
    assert "Gate, four." in text


def test_they_are_redacted_and_a_new_retrieval_drops_the_old_ones(run):
    old = [{"id": "old", "text": "Of an earlier run."}]
    rows = [
        {"id": id, "query": "soup", "qrels": {f"{id}.txt": 1}, "missed_passages": old}
        for id in ("menu", "desk")
    ]
    dataset = with_documents(rows, menu="soup", desk="Write to desk@example.com")
    settings = {"retriever": BM25, "pipeline": {"context_k": 1}, "redact": ["email"]}
    found = missed(run(job(dataset, ["retriever_recall_1"], **settings)))
    assert (found["menu"], found["desk"][0][0]) == ([], "desk.txt")
    assert "desk@example.com" not in json.dumps(found)


def test_the_diagnosis_follows_the_chunk_with_the_evidence_and_not_its_document(run):
    text = "ferries ferries ferries sail. ferries cost nine euros. bikes ride free there"
    quotes = {"low": "nine euros", "lost": "ride free"}
    rows = [
        {"id": id, "query": "ferries", "evidence": [quote], "qrels": {"ferry.txt": 1}}
        for id, quote in quotes.items()
    ]
    settings = {"retriever": BM25 | {"chunking": {"size": 4}}, "pipeline": {"context_k": 1}}
    outcome = run(job(with_documents(rows, ferry=text), ["evidence_recall"], **settings))
    assert outcome.rankings()["lost"] == ["ferry.txt#1", "ferry.txt#2"]
    counts = outcome.results["diagnosis"]["t"]["counts"]
    assert (counts["ranked_too_low"], counts["not_retrieved"]) == (1, 1)


def chunked_by_the_system(run, corpus):
    texts = ["Soup.", "Write to us.", "Refunds take 14 days."]
    hits = [{"id": f"a#{n}", "doc_id": "a.txt", "text": text} for n, text in enumerate(texts)]
    quotes = {"low": "take 14 days", "lost": "ask the desk"}
    rows = [
        {"id": id, "query": "?", "passages": hits, "evidence": [quote], "qrels": {"a.txt": 1}}
        for id, quote in quotes.items()
    ]
    dataset = (
        with_documents(rows, a=f"{' '.join(texts)} Ask the desk.") if corpus else samples_file(rows)
    )
    run(job(dataset, ["evidence_recall"], pipeline={"context_k": 1}))
    with Path("out/t/samples.csv").open(encoding="utf-8-sig") as file:
        return {
            row["id"]: (row["diagnosis"], row["diagnosis.reason"]) for row in csv.DictReader(file)
        }


def test_the_rank_is_that_of_the_systems_own_chunk_with_or_without_a_corpus(run):
    low = ("ranked_too_low", "its passage is at rank 3; the context ends at 1")
    assert chunked_by_the_system(run, corpus=False)["low"] == low
    found = chunked_by_the_system(run, corpus=True)
    assert (found["low"], found["lost"][0]) == (low, "not_retrieved")


def test_a_long_hit_is_redacted_before_it_is_cut(run, monkeypatch):
    async def generate(self, sample):  # a plugin's own reply, which no gateway has redacted
        text = "x " * 990 + "ann.smith@examplecompany.org and more"
        hits = [Passage(id="a", text="Soup."), Passage(id="b", text=text)]
        return Response(answer="Yes.", passages=hits)

    own = {"needs": (), "supplies": ("answer", "passages"), "retrieves": True, "generate": generate}
    for name, value in own.items():
        monkeypatch.setattr(Extractive, name, value)
    pipeline = {"context_k": 1, "generator": {"type": "extractive"}}
    dataset = samples_file([{"id": "q", "query": "?", "qrels": {"b": 1}}])
    outcome = run(job(dataset, ["retriever_recall_1"], pipeline=pipeline, redact=["email"]))
    assert missed(outcome)["q"][0][0] == "b"
    assert "ann.smith" not in json.dumps(missed(outcome))
