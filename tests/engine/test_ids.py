"""No score of 0 comes from ids that plainly mean the same."""

import re
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import beir_folder, job, judges, model, samples_file, write_jsonl
from systems import served

import harness
from harness.core.ids import look_alikes
from harness.files.cells import as_list

MRR = "retriever_recip_rank"
LOOSE, EXACT = (("--set", f"tasks.t.dataset.match_ids={it}") for it in ("loose", "exact"))
BM25 = {"type": "bm25"}


def logged(*pairs, **settings):
    columns = ["retrieved_context_ids", "reference_context_ids"]
    pd.DataFrame(pairs, columns=columns).assign(user_input="q").to_csv("a.csv")
    return job({"format": "ragas", "path": "a.csv", **settings}, [MRR])


def searched(rows, metrics=(MRR,), retriever=BM25, **files):
    texts = {
        "guide/ferry.md": "The ferry sails at nine from the north pier.",
        "bus.md": "Buses run.",
    }
    for name, text in (texts | files).items():
        Path("docs", name).parent.mkdir(parents=True, exist_ok=True)
        Path("docs", name).write_text(text)
    write_jsonl("a.jsonl", [{"user_input": "ferry", **row} for row in rows])
    dataset = {"format": "ragas", "path": "a.jsonl", "corpus": "docs"}
    return job(dataset, list(metrics), retriever=retriever)


@pytest.mark.parametrize(
    ("retrieved", "relevant", "expected"),
    [
        ("[3, 7]", "7.0", 0.5),
        ("[3.0, 7.0]", "[7]", 0.5),
        ("['1.0', '1.1', '1']", "1.0", 1),
        ("[d3, d7]", "[d7]", 0.5),
        ("d3,d7", "d7", 0.5),
        ("d3;d7", "d7", 0.5),
        ("bus.md\nferry times.pdf", "ferry times.pdf", 0.5),
        ("alpha,beta", "beta", 0.5),
        ("{'a', 'b'}", "b", 0.5),
        ("[u'a', u'b']", "b", 0.5),
        ("['Paris', 'Paris, Texas']", "Paris, Texas", 0.5),
    ],
)
def test_ids_in_a_cell(run, retrieved, relevant, expected):
    assert run(logged((retrieved, relevant))).value(MRR) == expected


@given(
    st.lists(st.integers(0, 10**6), min_size=1),
    st.sampled_from(["{}", "d{}", "doc-{}", "guide/page {}.md"]),
    st.sampled_from([",", ", ", ";", "; ", "\n"]),
    st.sampled_from(["{}", "[{}]"]),
)
def test_any_list_of_ids_survives_being_typed(numbers, name, mark, frame):
    ids = list(map(name.format, numbers))
    assert as_list(frame.format(mark.join(ids)), numbers=True) == ids


def test_a_cell_that_may_be_several_ids_names_the_setting(run, refused):
    pair = ("Refund policy; Ferry times", "Ferry times")
    assert "Set dataset.separator: ';'" in refused(logged(pair))
    assert run(logged(pair, separator=";")).value(MRR) == 0.5


@pytest.mark.parametrize("placeholder", ['[""]', "N/A", "#N/A", "None"])
def test_a_placeholder_is_no_label(run, placeholder):
    outcome = run(logged(('["", "a"]', placeholder), ("[a]", "a")))
    assert outcome.score(MRR).items() >= {"value": 1, "scored": 1, "skipped": 1}.items()


def test_blank_hits_are_nothing_found_only_where_no_list_could_say_so(run):
    outcome = run(logged(("d1; d2", "d1"), ("", "d1")))
    assert (outcome.value(MRR), "a.csv:3: a blank cell" in outcome.stderr) == (0.5, True)
    outcome = run(logged(("['d1']", "d1"), ("[]", "d1"), ("", "d1")))
    assert outcome.score(MRR).items() >= {"value": 0.5, "scored": 2, "skipped": 1}.items()


@pytest.mark.parametrize("id", ["12|3", "Paris,Texas", "https://x.org/a,b.html", "2.0"])
def test_a_cell_that_is_itself_an_id_stays_whole(run, id):
    outcome = run(logged((f"['x', '{id}']", id)))
    assert (outcome.value(MRR), outcome.samples()[0]["qrels"]) == (0.5, {id: 1})
    own = searched([{"source_id": id}])
    write_jsonl("corpus.jsonl", [{"id": id, "text": "ferry"}])
    own["tasks"]["t"]["dataset"]["corpus"] = "corpus.jsonl"
    outcome = run(own)
    assert (outcome.value(MRR), outcome.samples()[0]["qrels"]) == (1, {id: 1})


SPELLINGS = [
    "ferry.md, p. 3",
    "docs/guide/ferry.md",
    "guide/ferry.md#fares",
    "Ferry",
    ".\\guide\\ferry.md",
]


@pytest.mark.parametrize("label", SPELLINGS)
@pytest.mark.parametrize("has_corpus", [True, False])
def test_another_spelling_stops_the_run_until_a_setting_joins_it(run, refused, label, has_corpus):
    own = searched([{"source_id": label}]) if has_corpus else logged(("guide/ferry.md", label))
    message = refused(own)
    assert f"the label '{label}' and the document 'guide/ferry.md'" in message
    assert "dataset.match_ids: loose" in message
    assert (run(own, *LOOSE).value(MRR), run(own, *EXACT).value(MRR)) == (1, 0)


@pytest.mark.parametrize(
    ("label", "id"),
    [
        ("a/x.md", "b/x.md"),
        ("x.md", "x.pdf"),
        ("x#1", "x#2"),
        ("Act, section 2", "Act"),
        ("C#.md", "C.md"),
        ("1.10", "1.1"),
    ],
)
def test_different_documents_are_not_alike(label, id):
    assert look_alikes([label], [id]) == {}


def test_one_label_in_another_spelling_is_enough(refused):
    assert "match_ids: loose" in refused(logged(("a.md", "a.md"), ("b.md", "b.md#top")))


def test_loose_matching_counts_a_document_once(run):
    own = logged(
        ("[x.md#1, x.md#2, d/a.md#1, d/a.md#2]", "[a.md, b.md]"), ("[d/a.md]", "[a.md#1, a.md#2]")
    )
    own["tasks"]["t"]["metrics"] += ["retriever_recall_2"]
    outcome = run(own, *LOOSE)
    assert (outcome.value(MRR), outcome.value("retriever_recall_2")) == (0.75, 0.75)


def test_loose_matching_never_chooses_between_documents(run, refused):
    other = {"old/ferry.md": "ferry ferry"}
    message = refused(searched([{"source_id": "ferry.md"}], **other), *LOOSE)
    assert "'ferry.md' may mean 'guide/ferry.md' or 'old/ferry.md'" in message
    own = searched([{"source_id": "ferry.md"}], **{"ferry.md": "Boats."})
    assert run(own, *LOOSE).samples()[0]["qrels"] == {"ferry.md": 1}


def test_loose_matching_looks_at_all_queries(run, refused):
    own = logged(("api/README.md", "README.md"), ("README.md", "README.md"))
    outcome = run(own, *LOOSE)
    assert (outcome.value(MRR), "is not joined with" in outcome.stderr) == (0.5, True)
    both = "'plan.md' may mean '2023/plan.md' or '2024/plan.md'"
    pairs = [("2023/plan.md", "plan.md"), ("2024/plan.md", "plan.md")]
    assert f"the label {both}" in refused(logged(*pairs), *LOOSE)
    assert f"the document {both}" in refused(logged(*(pair[::-1] for pair in pairs)), *LOOSE)
    own = searched([{"source_id": label} for label, _ in pairs], **{"plan.md": "ferry"})
    assert f"the document {both}" in refused(own, *LOOSE)
    own = logged(*(("guide/ferry.md", label) for label in [*SPELLINGS, "guide/ferry.md"]))
    assert run(own, *LOOSE).value(MRR) == 1


def test_a_number_sign_after_a_space_starts_no_fragment(run):
    own = logged(("['Ticket #1', 'Ticket #2', 'faq.md']", "FAQ"))
    assert run(own, *LOOSE).value(MRR) == pytest.approx(1 / 3)


def test_labels_that_the_corpus_lacks_stop_the_run_before_it_is_indexed(
    run, refused, server, indexed
):
    rows = [{"source_id": "KB-7", "reference": "nine"}]
    own = searched(rows, retriever=BM25 | {"reranker_model": model(server)})
    message = refused(own)
    assert "the corpus has ids such as 'bus.md', and the labels 'KB-7'" in message
    assert "dataset.columns.source_id" in message and not indexed
    assert not server.calls
    assert "'KB-7'" in run(searched(rows, ["overlap_hit_rate"])).stderr  # it needs no ids


def test_a_run_file_with_other_ids_stops_before_any_answer(refused, server):
    dataset = beir_folder({"d1": "one"}, {"q": "one"}, {"q": {"d1": 1}})
    Path("run").write_text("q Q0 1 1 1 t\n")
    retriever = {"type": "run_file", "params": {"path": "run"}}
    message = refused(job(dataset, [MRR], retriever=retriever, target=model(server)))
    assert ("ids such as '1', and the labels 'd1'" in message, server.calls) == (True, [])


def labelled(count):
    return samples_file([{"query": f"q{n}", "qrels": {f"d{n}": 1}} for n in range(count)])


@pytest.mark.parametrize(("id", "most_calls"), [("9f86d081884c7d65", 30), ("d9999", 70)])
def test_a_system_whose_ids_match_no_label_is_stopped_early(refused, server, id, most_calls):
    server.script = lambda call: {"passages": [{"doc_id": id}]}
    message = refused(served(server, labelled(200), [MRR], params={"max_workers": 2}))
    assert f"the hits have ids such as '{id}', and the labels 'd" in message
    assert len(server.calls) < most_calls


def test_no_judge_is_paid_for_a_system_with_another_spelling(run, refused, server):
    def script(call):
        hit = call.path == "/ask" and {"doc_id": f"docs/d{call.body['query'][1:]}", "text": "x"}
        return hit and {"passages": [hit]}

    server.script = script
    own = served(server, labelled(3), [MRR, "context_relevance"])
    own["tasks"]["t"] |= judges(server)
    assert "match_ids: loose" in refused(own)
    assert not server.to("/chat/completions")
    assert run(own, *LOOSE).value(MRR) == 1


def test_a_few_plain_misses_score_0_with_a_note(run):
    outcome = run(logged(("[d1, d2]", "d3")))
    assert (outcome.value(MRR), "ids such as 'd1'" in outcome.stderr) == (0, True)


def test_evaluate_has_no_dataset_to_set_so_it_only_says_so(capsys):
    harness.evaluate([{"passages": [{"id": "docs/a.md"}], "qrels": {"a.md": 1}}], [MRR])
    assert "the label 'a.md' and the document 'docs/a.md'" in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["http", "python"])
def test_a_dry_run_says_nothing_of_ids_that_it_made_up(run, server, kind):
    Path("own.py").write_text("def ask(query):\n    return []\n")
    own = served(server, labelled(60), [MRR])
    if kind == "python":
        own["pipeline"]["generator"] = {"type": kind, "params": {"function": "own.py:ask"}}
    assert "note:" not in run(own, "--dry_run").stderr


@pytest.mark.parametrize(
    "text", ["The ferry sails at nine from the north pier.\n", "<1-hop>\n\nsails at NINE"]
)
def test_a_reference_context_is_the_document_that_holds_it(run, text):
    outcome = run(searched([{"reference_contexts": [text]}], [MRR, "evidence_recall"]))
    assert (outcome.value(MRR), outcome.value("evidence_recall")) == (1, 1)
    assert outcome.samples()[0]["qrels"] == {"guide/ferry.md": 1}


def test_a_reference_context_that_no_document_holds_is_shown_as_text(run):
    outcome = run(searched([{"reference_contexts": ["Buses run.", "Trams rest."]}]))
    assert "such as 'Trams rest." in outcome.stderr


def test_a_tagged_context_is_no_second_document(run, indexed):
    rows = [
        {"user_input": "cats", "reference_contexts": [tag + "cats"]} for tag in ("", "<2-hop>\n\n")
    ]
    write_jsonl("a.jsonl", rows)
    outcome = run(job({"format": "ragas", "path": "a.jsonl"}, [MRR], retriever=BM25))
    assert (outcome.value(MRR), indexed) == (1, [1])


@pytest.mark.parametrize("corpus", ["docs", None])
def test_a_context_beside_its_source_is_no_further_label(run, corpus):
    row = {"source_id": "guide/ferry.md", "reference_contexts": ["The ferry sails", "north pier"]}
    own = searched([row], ["retriever_recall_1"])
    own["tasks"]["t"]["dataset"]["corpus"] = corpus
    assert run(own).value("retriever_recall_1") == 1


@pytest.mark.parametrize("chunk", ["{}.md_chunk_{}", "{}.md::{}", "{}.md-p{}", "{}-chunk{}"])
def test_chunks_in_a_log_are_joined_with_their_document(run, refused, chunk):
    hits = [chunk.format(*pair) for pair in ("x1", "x2", "a1", "a2")]
    own = logged((str(hits), "a.md"), ("[b.md]", "b.md"))
    assert f"'a.md' and the document '{hits[2]}'" in refused(own)
    assert run(own, *LOOSE).value(MRR) == (1 / 2 + 1) / 2


def test_a_chunk_means_its_file_even_if_that_is_retrieved_too(refused):
    assert "match_ids: loose" in refused(logged(("a.md", "a.md"), ("a.md::2", "a.md")))


def test_chunks_as_labels_stay_apart(run):
    outcome = run(logged(("[a.md::1, a.md::2]", "a.md::2"), ("[b.md::1]", "b.md::2")))
    assert (outcome.value(MRR), "the label" in outcome.stderr) == (0.25, False)


@pytest.mark.parametrize("hit", ["hr/{}.txt", "data/{}.md", "{}_3", "data/{}-part2.pdf#top"])
def test_ids_that_share_a_name_are_shown_with_the_setting_that_joins_them(run, refused, hit):
    pairs = [(str([hit.format("x"), hit.format(name)]), f"hr/{name}.md") for name in "abc"]
    shown = f"'hr/a.md' counts as missed, though the hit '{hit.format('a')}'"
    message = refused(logged(*pairs))
    assert shown in message
    pairs.append(("[hr/d.md]", "hr/d.md"))
    outcome = run(logged(*pairs))
    assert (outcome.value(MRR), shown in outcome.stderr) == (1 / 4, True)
    strip = re.search(r"strip_from_ids: '(.*?)'", message)[1]
    assert run(logged(*pairs, strip_from_ids=strip), *LOOSE).value(MRR) == (3 / 2 + 1) / 4


def test_stripping_spares_labels_and_serves_a_connector(run, refused, server):
    own = logged(("[x_1, x_2, plan_24_1]", "plan_24"), ("[plan_24]", "plan_24"))
    strip = ("--set", r"tasks.t.dataset.strip_from_ids=_\d+$")
    assert run(own, *strip, *EXACT).value(MRR) == 0.75
    server.script = lambda call: {"passages": [{"doc_id": "d0_7"}]}
    assert run(served(server, labelled(2), [MRR]), *strip).value(MRR) == 0.5
    assert "not of a corpus" in refused(searched([{"source_id": "bus.md"}]), *strip)
    assert "not a regular expression" in refused(logged(("a", "a"), strip_from_ids="("))


def test_a_cell_is_split_if_each_part_names_a_document(run, refused):
    rows = [{"source_id": label} for label in ("Ferry, Bus", "ferry and bus", "Tea, cake")]
    own = searched(rows, **{"Tea, cake.md": "Hot.", "tea.md": "Green.", "cake.md": "Sweet."})
    assert "match_ids: loose" in refused(own)
    both = {"guide/ferry.md": 1, "bus.md": 1}
    assert [row["qrels"] for row in run(own, *LOOSE).samples()] == [both, both, {"Tea, cake.md": 1}]


@pytest.mark.parametrize("mark", ",|")
def test_a_separator_needs_no_quotes_after_set(run, mark):
    own = logged((f"Refund policy{mark} Ferry times", "Ferry times"))
    assert run(own, "--set", f"tasks.t.dataset.separator={mark}").value(MRR) == 0.5


def test_a_label_is_not_taken_for_one_of_its_parts_in_a_corpus(refused):
    own = searched([{"source_id": "a.md"}])
    write_jsonl("corpus.jsonl", [{"id": f"a.md::{n}", "text": "ferry"} for n in (1, 2)])
    own["tasks"]["t"]["dataset"]["corpus"] = "corpus.jsonl"
    assert "may mean 'a.md::1' or 'a.md::2'" in refused(own, *LOOSE)


def test_a_label_that_the_corpus_lacks_is_shown_with_its_namesake(run):
    outcome = run(searched([{"source_id": "bus.pdf"}, {"source_id": "guide/ferry.md"}]))
    assert "The label 'bus.pdf' may mean 'bus.md'" in outcome.stderr


def test_a_quote_that_no_document_holds_is_not_the_retrievers_fault(run):
    quotes = [["sails at nine"], ["Trams rest."], ["Trams rest.", "Buses run."]]
    outcome = run(searched([{"source_quote": own} for own in quotes], ["evidence_recall"]))
    assert "a.jsonl:2: no document of the corpus holds the quote 'Trams rest.'" in outcome.stderr
    assert "the best evidence_recall possible is 0.5000" in outcome.stderr
    counts = outcome.results["diagnosis"]["t"]["counts"]
    assert counts.items() >= {"fine": 1, "unknown": 1, "not_retrieved": 1}.items()
