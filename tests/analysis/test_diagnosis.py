import csv
from pathlib import Path

import pytest
from report_page import Page
from support import job, samples_file, valued

from harness import Passage, Role, Sample, Scale, Score, evaluate, metric
from harness.analysis.diagnosis import diagnose, diagnosis_record
from harness.analysis.sheet import Sheet
from harness.analysis.stored import read_run

SCALE = {"range": [0, 1], "higher_is_better": True, "total": "mean"}


def diagnosed(ranking="gxy", scores=(), chunk="", **fields):
    """The generator sees two passages, and `g` is the relevant one."""
    scores = dict(scores)
    passages = [
        Passage(id=id + chunk, doc_id=id, text="text" if n < 2 else None)
        for n, id in enumerate(ranking or "")
    ]
    sample = Sample(
        passages=None if ranking is None else passages,
        scores={
            name: Score(values=value if isinstance(value, dict) else {name: value})
            for name, value in scores.items()
        },
        **{"answer": "It opens at ten.", "references": ["ten"], "qrels": {"g": 1}} | fields,
    )
    metrics = {name: {"type": name, "keys": {name: SCALE}} for name in scores}
    (found,) = diagnose(Sheet("t", {"context_k": 2, "metrics": metrics}, [sample]))
    return found.needs or found.cause


RIGHT, WRONG = {"answer_correctness": 1}, {"answer_correctness": 0}


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ({"ranking": "xyz", "scores": WRONG}, "not_retrieved"),
        ({"ranking": "", "scores": WRONG}, "not_retrieved"),
        ({"ranking": "xyg", "scores": WRONG}, "ranked_too_low"),
        ({"ranking": "xyg", "answer": None}, "ranked_too_low"),
        ({"scores": WRONG | {"evidence_recall": 0}}, "not_retrieved"),  # the wrong chunk of it
        ({"scores": WRONG}, "wrong_answer"),
        ({"scores": {"answered": 0}}, "wrong_answer"),
        ({"answer": " "}, "wrong_answer"),
        ({"scores": {"token_f1": 0}, "answer": "It often opens."}, "wrong_answer"),
        ({"scores": {"token_f1": 0}, "answer": "Five. [2]", "references": ["2"]}, "wrong_answer"),
        ({"scores": {"token_f1": 0}, "answer": "It is 2.5", "references": ["5"]}, "wrong_answer"),
        ({"scores": {"token_f1": 0}, "answer": "It is -5", "references": ["5"]}, "wrong_answer"),
        ({"scores": {"token_f1": 0}, "answer": "At <40", "references": [">40"]}, "wrong_answer"),
        ({"scores": {"token_f1": 0}, "answer": "In 1914-18", "references": ["1914"]}, "fine"),
        ({"scores": {"token_f1": 0}, "answer": "I see no", "references": ["No"]}, "wrong_answer"),
        ({"ranking": "xyg", "qrels": {"x": 1, "g": 3}, "scores": WRONG}, "ranked_too_low"),
        ({"scores": RIGHT | {"evidence_recall": 0}}, "fine"),  # the quote crosses a chunk's end
        ({"scores": WRONG, "chunk": "#1", "evidence": ["at ten"]}, "evidence_recall"),
        ({"scores": RIGHT | {"faithfulness": 0.5}}, "unsupported_claims"),
        ({"scores": {"answered": 1}, "answerable": False}, "answered_unanswerable"),
        ({"scores": {"answered": 0}, "answerable": False}, "fine"),
        ({"scores": RIGHT | {"faithfulness": 1}}, "fine"),
        ({"scores": RIGHT | {"faithfulness": 1}, "ranking": "xy"}, "fine"),  # an unlabelled source
        ({"scores": {"token_f1": 0.4}}, "fine"),
        ({"scores": {"token_f1": 0.3}, "answer": "图书馆九点开门", "references": ["九点"]}, "fine"),
        ({"scores": RIGHT | {"faithfulness": {"faithfulness": 0.8, "pass": 1}}}, "fine"),
        ({"answer": None}, "fine"),
        ({"error": "generation failed"}, "unknown"),
        # What cannot be told names what would tell.
        ({}, "answer_correctness"),
        ({"references": []}, "nuggets"),
        ({"scores": {"token_f1": 0.2}, "references": ["word " * 20]}, "answer_correctness"),
        ({"answerable": False}, "answered"),
        ({"scores": WRONG, "qrels": {}}, "context_recall"),
        ({"ranking": "", "qrels": {}, "answer": None}, "context_recall"),
        ({"scores": WRONG, "ranking": None}, "passages"),
        ({"scores": {"context_recall": 0}, "qrels": {}}, "qrels"),
    ],
)
def test_the_stage_is_named(case, expected):
    assert diagnosed(**case) == expected


def test_the_counts_are_in_the_results_and_the_closing_table(run):
    rows = [
        {"id": id, "qrels": {"g": 1}, "answer": "x", "passages": [{"id": id, "text": "x"}]}
        for id in "gxy"
    ]
    outcome = run(job(samples_file(rows), ["retriever_P_1"]))
    found = outcome.results["diagnosis"]["t"]
    assert {k: v for k, v in found["counts"].items() if v} == {"not_retrieved": 2, "unknown": 1}
    assert found["needs"] == {"nuggets": 1}
    assert "unknown; to diagnose these, add the metric nuggets" in outcome.stdout


def test_samples_csv_is_flat_and_holds_no_formula(run):
    texts = ["=1+1", "@SUM(A1)", "-2+3", '图书馆, "a"\nb', "x" * 40_000]

    def row(n):
        return {"id": texts[n][:9], "answer": texts[n], "metadata": {"+tag": [texts[0]], "n": -n}}

    run(valued([0.25, 1, "skip", "nan", 0], rows=row), code=3)
    assert Path("out/t/samples.csv").read_bytes().startswith(b"\xef\xbb\xbfid,")
    with Path("out/t/samples.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert [it["answer"] for it in rows[:4]] == ["'=1+1", "'@SUM(A1)", "'-2+3", texts[3]]
    assert len(rows[4]["answer"]) < 32_767
    assert [it["returns"] for it in rows] == ["0.25", "1.0", "", "", "0.0"]
    assert (rows[2]["returns.status"], rows[2]["returns.reason"]) == ("skipped", "it refused")
    assert (rows[0]["id"], rows[0]["metadata.+tag"], rows[1]["metadata.n"]) == (
        "'=1+1",
        '["=1+1"]',
        "-1",
    )


def causes(metrics, values, **fields):
    """Of right contexts with these scores, diagnosed from Python."""
    passages = [{"id": "g", "text": "It opens at ten."}]
    shared = {"query": "When?", "answer": "Ten.", "qrels": {"g": 1}, "passages": passages} | fields
    results = evaluate([shared | {"metadata": {"value": value}} for value in values], metrics)
    counts = results.summary["diagnosis"]["samples"]["counts"]
    return {cause: count for cause, count in counts.items() if count}


def declared(role, higher=True, function=lambda sample: sample.metadata["value"]):
    return metric(scale=Scale(0, 1, higher_is_better=higher), role=role)(function)


@pytest.mark.parametrize(
    ("higher", "settings", "expected"),
    [
        (True, {}, {"fine": 3, "wrong_answer": 1}),
        (False, {}, {"fine": 2, "wrong_answer": 2}),
        (True, {"threshold": 0.9}, {"fine": 1, "wrong_answer": 3}),
        (False, {"threshold": 0.9}, {"fine": 3, "wrong_answer": 1}),
    ],
)
def test_a_third_partys_role_decides_in_either_direction(higher, settings, expected):
    own = {"own": {"type": declared(Role("correct", 0.3), higher), **settings}}
    assert causes(own, [0, 0.3, 0.6, 1]) == expected


def test_a_metric_without_a_role_decides_nothing():
    assert causes({"own": {"type": declared(None)}}, [0]) == {"unknown": 1}


def test_the_lowest_order_that_has_a_score_decides():
    def early(sample):
        return sample.metadata["value"] or Score.skipped("no opinion")

    metrics = {
        "late": {"type": declared(Role("correct", order=2), function=lambda sample: 0)},
        "early": {"type": declared(Role("correct", order=1), function=early)},
    }
    assert causes(metrics, [1, 1, 0]) == {"fine": 2, "wrong_answer": 1}


def test_a_run_stored_without_roles_is_diagnosed_as_it_was():
    run = read_run(Path(__file__).parents[1] / "formats/1/stored")
    assert "role" not in run.sheets["t"].record["metrics"]["token_f1"]
    assert diagnosis_record(run.diagnoses["t"]) == run.results["diagnosis"]["t"]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["The ferry leaves", "at ten daily."], "cut_by_chunking"),
        (["at ten daily.", "Other.", "The ferry leaves"], "cut_by_chunking"),
        (["The ferry leaves at", "leaves at ten daily."], "cut_by_chunking"),
        (["The ferry lea", "ves a", "t ten daily."], "cut_by_chunking"),
        (["The ferry leaves", "Other."], "ranked_too_low"),
        (["The ferry leaves", "ten daily."], "ranked_too_low"),
        (["Ferry leaves at tennis time."], "ranked_too_low"),
        (["The ferry leaves", "at ten.", "A ferry leaves at ten."], "fine"),
    ],
)
def test_a_quote_in_pieces_blames_the_chunking(texts, expected):
    hits = [{"id": n, "doc_id": "g", "text": text} for n, text in enumerate([*texts, None])]
    sample = {"passages": hits, "evidence": ["ferry leaves at ten"], "answer": None}
    assert causes(["evidence_recall"], [0], **sample) == {expected: 1}


@pytest.mark.parametrize(("answer", "expected"), [("ten", "fine"), ("six", "cut_by_chunking")])
def test_chunks_that_can_be_joined_are_blamed_only_for_a_wrong_answer(run, answer, expected):
    hits = [
        {"id": start, "doc_id": "g", "text": text, "metadata": {"start": start}}
        for start, text in ((0, "It leaves "), (10, "at ten."))
    ]
    row = {"passages": hits, "evidence": ["leaves at ten"], "answer": answer, "references": ["ten"]}
    outcome = run(job(samples_file([row]), ["evidence_recall", "token_f1"]))
    assert outcome.value("evidence_recall") == 1
    assert outcome.results["diagnosis"]["t"]["counts"][expected] == 1
    assert Page().block("0-index-0-0")[0][0] == expected
