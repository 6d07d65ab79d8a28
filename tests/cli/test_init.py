"""From a user's own files to a report, in two commands."""

import re
import shlex
from pathlib import Path

import docx
import openpyxl
import pytest
import yaml
from support import fruit, write_jsonl


@pytest.fixture
def started(command):
    """What `init` printed, its job's task, and the outcome of that job."""

    def start(*arguments, folder="eval"):
        first = command("init", folder, *arguments)
        assert first.code == 0, first.stderr
        outcome = command("run_eval", "--run_config", f"{folder}/job.yml", "--output_dir", "out")
        assert outcome.code == 0, outcome.stderr
        job = yaml.safe_load(Path(folder, "job.yml").read_text("utf-8"))
        return first.stdout, job["tasks"]["questions"], outcome

    return start


def team_folder(sources):
    """Two questions find their source. The third finds none, and the fourth one of its two."""
    Path("team/handbook/guide").mkdir(parents=True)
    Path("team/handbook/guide/ferry.md").write_text("# Ferry\n\nThe ferry sails at nine.")
    Path("team/handbook/museum.md").write_text("Entry is free on Sundays.")
    for number in range(6):  # these fill the top five for the words that no source has
        Path(f"team/handbook/wifi-{number}.md").write_text("The wifi password.")
    word = docx.Document()
    word.add_paragraph("Refunds take five days.")
    word.save("team/handbook/Refund policy.docx")
    book = openpyxl.Workbook()
    queries = ["When does the ferry sail?", "How long do refunds take?", "Wifi?", "Ferry wifi?"]
    header = ["Question", "Expected answer", "Source document"]
    for row in [["Our questions"], [], header, *zip(queries, "abcd", sources, strict=True)]:
        book.active.append(row)
    book.create_sheet("Notes").append(["Checked in March"])
    book.save("team/questions.xlsx")


WHOLE = ["guide/ferry.md", "Refund policy.docx", "museum.md", "guide/ferry.md; museum.md"]
LOOSE = ["ferry.md#times", "Refund Policy", "handbook/museum.md", "ferry.md\nmuseum.md"]


@pytest.mark.parametrize(
    ("paths", "sources"),
    [
        (["team"], WHOLE),
        (["team/questions.xlsx"], LOOSE),
        (["team/handbook", "team/questions.xlsx"], WHOLE),
    ],
)
def test_a_workbook_and_a_folder_give_the_right_recall(started, paths, sources):
    team_folder(sources)
    said, task, outcome = started(*(f"--from={path}" for path in paths))
    assert re.search(r"Expected answer +references\nSource document +source_id", said)
    assert task["dataset"]["corpus"] == "../team/handbook"
    assert ("match_ids" in task["dataset"]) == (sources == LOOSE)
    assert ("'Refund Policy' is taken to mean 'Refund policy.docx'" in said) == (sources == LOOSE)
    assert outcome.value("retriever_recall_5", task="questions") == (1 + 1 + 0 + 1 / 2) / 4
    assert f"{task['primary']} (primary)" in outcome.stdout


def test_a_job_among_its_documents_does_not_search_its_own_report(started):
    Path("ferry.md").write_text("The ferry sails.")
    Path("q.csv").write_text("question,source\nferry,ferry.md\n")
    _, task, _ = started("--from", ".", folder=".")
    assert (task["dataset"]["corpus"], task["dataset"]["extensions"]) == (".", ["md"])


@pytest.mark.parametrize(
    ("row", "metrics"),
    [
        ({"response": "a", "reference": "a"}, ["token_f1", "exact_match"]),
        ({"contexts": ["a b"], "reference": "a"}, ["overlap_hit_rate"]),
        (
            {"retrieved_ids": ["docs/a.md", "b.md"], "relevant_ids": ["a.md"]},
            ["retriever_ndcg_cut_2", "retriever_recall_2"],
        ),
        (
            {"reference_contexts": ["cats purr"]},
            ["retriever_ndcg_cut_10", "retriever_recall_5", "evidence_recall"],
        ),
    ],
)
def test_only_metrics_that_the_data_can_serve(started, row, metrics):
    write_jsonl("rows.jsonl", [{"question": "cats", **row}])
    _, task, outcome = started("--from", "rows.jsonl")
    assert (task["metrics"], task["primary"]) == (metrics, metrics[0])
    assert {outcome.value(name, task="questions") for name in metrics} == {1}


def test_a_beir_folder_and_trec_files(started):
    assert started("--from", fruit()["path"])[2].value("retriever_recall_5", task="questions") == 1
    Path("trec").mkdir()
    Path("trec/labels.txt").write_text("q 0 a 1\nq 0 b 1\n")
    Path("trec/bm25.txt").write_text("q Q0 a 1 2.5 t\n")
    _, _, outcome = started("--from", "trec", folder="second")
    assert outcome.value("retriever_recall_5", task="questions") == 0.5


def test_unknown_headings_are_named_with_set(command, started):
    Path("a.csv").write_text("Frage,Antwort,Soll\nq,a,a\n")
    said = command("init", "eval", "--from", "a.csv").stderr
    assert ("""\n  --set 'columns.query="Frage"'\n""" in said, "dataset" in said) == (True, False)
    pairs = ("query=Frage", "answer=Antwort", "references=Soll")
    _, _, outcome = started("--from", "a.csv", *(f"--set=columns.{pair}" for pair in pairs))
    assert outcome.value("exact_match", task="questions") == 1


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"a.md": "Text."}, "harness generate_queries"),
        ({"a.csv": "question,answer\nq,a\n"}, "name the folder of documents"),
        ({"a.csv": "question\nq\n", "b.csv": "question\nq\n"}, "all hold questions"),
        (
            {"a.csv": "question,source\nq,KB-7\n", "a.md": "Text."},
            "such as 'a.md', and the labels 'KB-7'",
        ),
    ],
)
def test_what_cannot_make_a_job_writes_nothing(command, files, expected):
    Path("team").mkdir()
    for name, text in files.items():
        Path("team", name).write_text(text)
    outcome = command("init", "eval", "--from", "team")
    assert (outcome.code, expected in outcome.stderr, Path("eval").exists()) == (2, True, False)


def test_questions_without_labels_get_a_metric_that_needs_none(command):
    Path("docs").mkdir()
    Path("docs/a.md").write_text("Text.")
    Path("a.csv").write_text("question\nq\n")
    assert "The metrics are passage_relevance." in command("init", "eval", "--from", "a.csv").stdout


def test_a_primary_score_must_be_one_of_the_tasks(refused):
    task = {"dataset": fruit(), "metrics": ["retriever_map"], "primary": "retriever_mop"}
    message = refused(
        {"tasks": {"t": task}, "pipeline": {"retriever": {"pipeline": {"type": "bm25"}}}}
    )
    assert "primary: the task has no metric 'retriever_mop'" in message


def test_advice_is_what_to_type(command, started):
    Path("a.csv").write_text("question,response,reference\nq,é,é\n", "cp1252")
    assert "as in --set encoding=windows-1252" in command("init", "eval", "--from", "a.csv").stderr
    write_jsonl("a.jsonl", [{"ask": "q?", "out": {"kb": [{"src": "a", "body": "A."}]}}])
    log = ("init", "eval", "--from", "a.jsonl", "--set=columns.query=ask")
    assert "--set 'columns.FIELD=out.kb[].src'" in command(*log).stderr
    wrong = ("--set=columns.contexts=out.kb[].body", "--set=columns.context_ids=out.kb[].id")
    assert "0 ids for 1 contexts, in 'out.kb[].id'" in command(*log, *wrong).stderr
    rows = [
        {"question": n, "relevant_ids": [f"{n}.md"], "retrieved_ids": [f"{n}_1"]} for n in "abc"
    ]
    write_jsonl("b.jsonl", rows)
    advice = re.search(
        "Add (.*) and (.*) to join", command("init", "eval", "--from", "b.jsonl").stderr
    )
    _, _, outcome = started("--from", "b.jsonl", *shlex.split(" ".join(advice.groups())))
    assert outcome.value("retriever_recall_1", task="questions") == 1


def test_a_column_of_the_documents_names_is_pointed_out(command):
    Path("docs").mkdir()
    Path("docs/ferry.md").write_text("Text.")
    Path("a.csv").write_text("question,Owner,Found in\nq,Ann,Ferry\n")
    said = command("init", "eval", "--from", "a.csv").stdout
    assert "run init again with --set 'columns.source_id=Found in'" in said
