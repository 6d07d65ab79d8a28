import hashlib
import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import beir_folder, fruit, job, samples_file, write_jsonl

from harness import Sample
from harness.engine.planning.dataset import identified, subset
from harness.files import read_qrels

BM25 = {"type": "bm25"}


def searched(dataset):
    return job(dataset, ["retriever_recall_1"], retriever=BM25)


def zipped_fruit():
    fruit()
    archive = Path(shutil.make_archive("fruit", "zip", ".", "data"))
    shutil.rmtree("data")
    return archive


def test_beir_reads_a_zip(run):
    assert (
        run(searched({"format": "beir", "path": str(zipped_fruit())})).value("retriever_recall_1")
        == 1
    )


def test_a_beir_id_is_downloaded_once_and_checked(run, refused, server):
    content = zipped_fruit().read_bytes()
    server.script = lambda call: (200, content)
    dataset = {"format": "beir", "path": "scifact", "params": {"mirror": server.root}}
    assert "does not have the MD5 checksum 5f7d1de6" in refused(searched(dataset))
    assert not list(Path("cache/datasets").iterdir())
    dataset["params"]["md5"] = hashlib.md5(content).hexdigest()
    assert f"/{len(content)} " in run(searched(dataset)).stderr  # the progress bar
    assert run(searched(dataset)).value("retriever_recall_1") == 1
    assert [call.path for call in server.calls] == ["/scifact.zip"] * 2


def test_beir_searches_titles_and_leaves_out_unlabelled_queries(run):
    dataset = beir_folder({}, {"1": "zebra", "2": "unlabelled"}, {"1": {"7": 1}})
    write_jsonl("data/corpus.jsonl", [{"_id": 7, "title": "Zebra", "text": "stripes"}])
    [sample] = run(searched(dataset)).samples()
    assert sample["passages"][0]["text"] == "Zebra stripes"


@pytest.mark.parametrize(
    ("file", "line", "expected"),
    [
        (
            "corpus.jsonl",
            '{"_id": "a", "text": "x"}',
            "corpus.jsonl:1 and data/corpus.jsonl:4 differ",
        ),
        (
            "queries.jsonl",
            '{"_id": "q2", "text": "x"}',
            "queries.jsonl:2 and data/queries.jsonl:3 differ",
        ),
        ("corpus.jsonl", '{"_id": "d", "text": ', "data/corpus.jsonl:4: not valid JSON"),
        ("corpus.jsonl", '{"_id": "d", "body": "x"}', "data/corpus.jsonl:4: 'text' is missing"),
        ("qrels/test.tsv", "q1\tc\t0.5", "test.tsv:4: a grade is a whole number"),
        (
            "qrels/test.tsv",
            "q1\ta\t2",
            "test.tsv:2 and data/qrels/test.tsv:4 give 'a' different grades",
        ),
        ("qrels/test.tsv", "q9\ta\t1", "labels queries that data/queries.jsonl lacks"),
        ("qrels/test.tsv", "q1,a,1", "test.tsv:4: expected a query id"),
    ],
)
def test_a_bad_line_is_named(refused, file, line, expected):
    dataset = fruit()
    with Path("data", file).open("a") as stream:
        print(line, file=stream)
    assert expected in refused(searched(dataset))


def test_a_file_that_is_not_utf8_is_named(refused):
    dataset = fruit()
    Path("data/corpus.jsonl").write_text('{"_id": "a", "text": "é"}', encoding="cp1252")
    assert "corpus.jsonl: is not UTF-8" in refused(searched(dataset))


IDS = st.text("abcé图-_1", min_size=1, max_size=4)


@given(
    qrels=st.dictionaries(IDS, st.dictionaries(IDS, st.integers(-1, 3), min_size=1), min_size=1),
    form=st.sampled_from(["{} 0 {} {}", "{}\tQ0\t{}\t{}", "{}\t{}\t{}.0", " {}  0 {}\t{} "]),
    newline=st.sampled_from(["\n", "\r\n", "\n\n", "\r"]),
    opening=st.sampled_from(["", "\ufeff", "Query-ID\tCorpus-ID\tScore\n"]),
)
def test_qrels_read_the_same_however_they_are_saved(qrels, form, newline, opening):
    lines = [form.format(q, doc, grade) for q, docs in qrels.items() for doc, grade in docs.items()]
    Path("qrels").write_bytes((opening + newline.join(lines)).encode())
    assert read_qrels(Path("qrels")) == qrels


@pytest.mark.parametrize(
    "text",
    [
        "Labels of March\n\nscore;corpus-id;query-id;remark\n2;d 1;q1;fine\n",
        "doc_id\tqid\tlabel\nd 1\tq1\t2\ndoc_id\tqid\tlabel\n",
        "question\tpage\tgrade\nq1\td 1\t2\n",
    ],
)
def test_a_header_says_which_column_of_the_qrels_is_which(text):
    Path("qrels").write_text(text)
    assert read_qrels(Path("qrels")) == {"q1": {"d 1": 2}}


def test_topics_may_be_quoted_and_must_cover_the_labels(run, refused):
    Path("qrels").write_text("1 0 a 1\n")
    Path("run").write_text("1 Q0 a 1 1 t\n")
    dataset = {"format": "trec", "path": "qrels", "params": {"topics": "topics"}}
    scored = job(
        dataset, ["retriever_map"], retriever={"type": "run_file", "params": {"path": "run"}}
    )
    Path("topics").write_text('"1"\t"say ""hi"""\n')
    assert run(scored).samples()[0]["query"] == 'say "hi"'
    Path("topics").write_text("say hi\t1\n")
    assert "labels queries that topics lacks" in refused(scored)


def squad_file(*paragraphs):
    Path("squad.json").write_text(json.dumps({"data": [{"title": "T", "paragraphs": paragraphs}]}))
    return {"format": "squad", "path": "squad.json"}


def test_squad_2_has_answerable_and_unanswerable_questions(run):
    text = "It has four doors. The red bus seats four people and one dog at most."
    answers = [{"text": "four", "answer_start": 37}, {"text": "four people", "answer_start": 37}]
    qas = [
        {"id": "a", "question": "bus seats?", "answers": answers, "is_impossible": "false"},
        {"id": "b", "question": "bus age?", "answers": [], "is_impossible": True},
    ]
    outcome = run(searched(squad_file({"context": text, "qas": qas})))
    first, second = outcome.samples()
    assert (first["references"], first["qrels"]) == (["four", "four people"], {"T-1": 1})
    assert first["evidence"] == ["red bus seats four people and one"]
    assert (first["answerable"], second["answerable"], second["qrels"]) == (True, False, {})
    assert outcome.score("retriever_recall_1").items() >= {"value": 1, "skipped": 1}.items()


def test_nvidias_squad_dialect(run):
    question = {
        "id": 1,
        "question": "VPN?",
        "answers": [{"document_id": "VPN guide", "text": "Use it"}],
    }
    dataset = squad_file(
        {"document_id": "Overview", "context": "Tickets.", "qas": []},
        {"document_id": "VPN guide", "context": "The VPN is slow.", "qas": [question]},
    )
    [sample] = run(searched(dataset)).samples()
    assert (sample["id"], sample["qrels"], sample["evidence"]) == ("1", {"VPN guide": 1}, [])
    assert Path("out/t/run.trec").read_text() == "1 Q0 VPN%20guide 1 1 harness\n"


def test_squads_own_paragraphs_are_not_scored_as_a_retrieval(refused):
    question = {"id": 1, "question": "q", "answers": [{"text": "x"}]}
    dataset = squad_file({"context": "x", "qas": [question]})
    assert "needs a retriever" in refused(job(dataset, ["retriever_recall_1"]))


NEW = {
    "user_input": "q",
    "response": "a",
    "retrieved_contexts": ["c", "d"],
    "reference": "a",
    "k": 1,
}
OLD = {"question": "q", "answer": "a", "contexts": ["c", "d"], "ground_truths": ["a"], "k": 1}
MIXED = {"Question": "q", "Response": "a", "contexts": ["c", "d"], "Ground Truth": "a", "k": 1}


@pytest.mark.parametrize("row", [NEW, OLD, MIXED])
@pytest.mark.parametrize(
    "saved",
    [
        lambda row: f"\ufeff{json.dumps(row)}\r\n\r\n{json.dumps(row)}",
        lambda row: json.dumps([row, row]),
        lambda row: json.dumps([row, row], indent=2),
        lambda row: json.dumps({key: [value, value] for key, value in row.items()}),
        lambda row: json.dumps({key: [value, value] for key, value in row.items()}, indent=2),
    ],
)
def test_ragas_files_give_the_same_samples_in_every_form(run, row, saved):
    Path("rows.json").write_text(saved(row), encoding="utf-8")
    samples = run(job({"format": "ragas", "path": "rows.json"}, ["exact_match"])).samples()
    assert len({sample["id"] for sample in samples}) == 2
    for sample in samples:
        assert [hit["text"] for hit in sample["passages"]] == ["c", "d"]
        fields = [sample[key] for key in ("query", "answer", "references", "metadata")]
        assert fields == ["q", "a", ["a"], {"k": 1}]


def test_a_ragas_test_set_is_its_own_corpus(run):
    rows = [{"user_input": it, "reference_contexts": [f"about {it}"]} for it in ("cats", "dogs")]
    write_jsonl("rows.jsonl", rows)
    outcome = run(searched({"format": "ragas", "path": "rows.jsonl"}))
    assert outcome.value("retriever_recall_1") == 1
    assert "has no corpus" in outcome.stderr


def test_a_run_can_be_scored_again_from_its_samples(run):
    first = job(
        fruit(), ["retriever_map"], retriever=BM25, pipeline={"generator": {"type": "extractive"}}
    )
    before = run(first).samples()
    again = run(job({"format": "samples", "path": "out/t/samples.jsonl"}, ["retriever_map"]))
    assert again.samples() == before


def test_an_unknown_field_in_a_sample_is_named(refused):
    message = refused(job(samples_file([{"answer": "a"}, {"anser": "a"}]), ["answer_length"]))
    assert "samples.jsonl:2: anser: is not a known field" in message


@given(st.permutations(range(12)), st.integers(1, 12), st.integers(0, 3))
def test_ids_and_subsets_ignore_the_order_and_keep_groups_whole(order, limit, seed):
    def chosen(numbers):
        samples = identified(Sample(query=f"q{n}", group=f"g{n // 2}") for n in numbers)
        return {sample.query: sample.id for sample in subset(samples, limit, seed)}

    assert chosen(order) == chosen(range(12))
    assert len(chosen(order)) == limit + limit % 2
