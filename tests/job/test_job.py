"""The forms of a job file, and what is said about a wrong one."""

import json
from pathlib import Path

import pytest
import yaml
from support import fruit, job, judges, model, questions, samples_file

BM25 = {"type": "bm25"}


def long_form(kind, **parts):
    metrics = {"retriever_recall_5": {"type": "pytrec_eval", "params": {}}}
    extra = {"tasks": {"t": {"type": kind, "dataset": fruit(), "metrics": metrics}}}
    return {"config": {"type": kind, "params": {"extra": extra | parts}}}


def test_a_retriever_target_has_the_short_result_name(run):
    target = {"type": "retriever_pipeline", "retriever": {"pipeline": BM25}}
    results = run(long_form("retriever") | {"target": target}).results
    assert list(results)[:5] == ["command", "config", "git_hash", "results", "target"]
    metrics = results["results"]["tasks"]["t"]["metrics"]
    assert metrics["retriever.recall_5"]["scores"]["recall_5"]["value"] == 1
    assert (results["target"], results["format_version"]) == (target, 1)


def test_both_rag_targets_make_the_same_calls(run, server):
    stages = {"retriever": {"pipeline": BM25}, "context_ordering": "asc"}
    first = run(
        long_form("rag", pipeline=stages) | {"target": model(server, type="chat", stream=None)}
    )
    assert list(first.results["results"]["tasks"]["t"]["metrics"]) == [
        "retriever_retriever.recall_5"
    ]
    answers = [sample["answer"] for sample in first.samples()]
    nested = {"type": "rag", "rag": {"pipeline": stages | {"model": model(server)}}}
    second = run(long_form("rag") | {"target": nested})
    assert [sample["answer"] for sample in second.samples()] == answers
    assert len(server.calls) == 2


def test_the_recorded_job_runs_again(run):
    results = run(job(fruit(), ["retriever_P_2"], retriever=BM25)).results
    again = run({key: results[key] for key in ("config", "target")}).results
    assert (again["results"], again["tasks"]) == (results["results"], results["tasks"])


@pytest.mark.parametrize("prefix", ["", "config.params.extra."])
def test_set_takes_the_short_and_the_long_key(run, prefix):
    written = long_form("retriever", pipeline={"retriever": {"pipeline": BM25}})
    outcome = run(written, "--set", f"{prefix}tasks.t.metrics=[retriever_P_4]")
    assert outcome.value("retriever_P_4") == 0.25


def test_several_tasks_may_share_settings_by_alias(run):
    fruit()
    outcome = run("""
tasks:
  whole: &base {dataset: {format: beir, path: data}, metrics: [retriever_map]}
  part: {<<: *base, dataset: {format: beir, path: data, limit: 1}}
pipeline: {retriever: {pipeline: {type: bm25}}}
""")
    assert [len(outcome.samples(task)) for task in ("whole", "part")] == [2, 1]


def test_an_unknown_key_gets_its_line_and_the_nearest_name(refused):
    message = refused("""config:
  params:
    extra:
      tasks:
        t:
          dataset: {format: beir, path: data}
          metrics: [exact_match]
          params:
            judge_lm: x
""")
    assert "job.yml:9: config.params.extra.tasks.t.params.judge_lm: unknown key" in message
    assert "did you mean 'judge_llm'?" in message


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("pipeline.retriever.pipeline.topk=3", "did you mean 'top_k'?"),
        ("pipeline.retriever.pipeline.top_k=0", "should be greater than 0"),
        ("pipeline.retriever.pipeline.params.k_1=2", "did you mean 'k1'?"),
        ("pipeline.retriever.pipeline.params.language=klingon", "language must be null or one of"),
        ("pipeline.retriever.pipeline.type=bm52", "did you mean 'bm25'?"),
        ("pipeline.retriever.pipeline.type=haystack", "the job needs its index_embedding_model"),
        ("pipeline.retriever.pipeline.chunking={size: 5, overlap: 5}", "smaller than size"),
        ("pipeline.retriever.pipeline.rerank_depth=50", "needs a reranker_model"),
        ("tasks.t.metrics=[exact_mach]", "did you mean 'exact_match'?"),
        ("tasks.t.metrics=[retriever_mrr]", "did you mean 'recip_rank'?"),
        ("tasks.t.metrics=[retriever_ndcg_10]", "did you mean 'ndcg_cut_10'?"),
        ("tasks.t.metrics=[retriever_map_5]", "did you mean 'map_cut_5'?"),
        ("tasks.t.metrics=[retriever_P_0]", "no measure 'P_0'"),
        ("tasks.t.metrics=[rag_faithfullness]", "should be 'faithfulness'"),
        ("tasks.t.metrics=[rag_faithfulness]", "needs judge_llm"),
        ("tasks.t.metrics=[exact_match]", "needs `answer`, which no sample has"),
        ("tasks.t.metrics=[]", "at least 1 item"),
        ("tasks.t.dataset.path=nowhere", "nowhere: no such folder"),
        ("tasks.t.dataset.split=dev", "no such split; the folder has test.tsv"),
        ("tasks.t.type=ragg", "did you mean 'rag'?"),
        ("pipeline.generator.type=chat", "needs target.api_endpoint"),
        ("target.api_endpoint={model_id: m, url: 'localhost:80'}", "starts with http://"),
        ("target.api_endpoint={model_id: m}", "needs a url"),
        ("target.version=${oc.env:NOT_SET_ANYWHERE}", "NOT_SET_ANYWHERE is not set"),
        ("nonsense", "--set takes KEY=VALUE"),
    ],
)
def test_a_wrong_job_is_refused_with_its_cause(refused, override, expected):
    assert expected in refused(job(fruit(), ["retriever_map"], retriever=BM25), "--set", override)
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", "a job holds keys"),
        ("tasks:\n\tt: 1", "job.yml:2: not valid YAML"),
        ("tasks: {}\ntasks: {}", "job.yml:2: 'tasks' is already set on line 1"),
        (
            "config:\n  parms: {extra: 1}",
            "job.yml:2: config.parms: unknown key; did you mean 'params'?",
        ),
        ("type: rag\nconfig: {type: retriever}", "set in two places"),
        ("tasks: {../up: {dataset: {format: beir, path: x}, metrics: [a]}}", "becomes a folder"),
        ("a: &a [*a]", "levels"),
    ],
)
def test_a_malformed_file_is_refused(refused, text, expected):
    assert expected in refused(text)


def test_every_task_is_checked_before_the_first_call(refused, server):
    two = job(questions(2), ["exact_match"], target=model(server))
    two["tasks"]["later"] = {"dataset": questions(2), "metrics": ["evidence_recall"]}
    assert "tasks.later.metrics.evidence_recall: needs `contexts`" in refused(two)
    assert not server.calls


def test_an_unwritable_output_is_found_before_the_first_call(refused, server):
    Path("out").write_text("a file")
    assert "cannot write results" in refused(
        job(questions(1), ["exact_match"], target=model(server))
    )
    assert not server.calls


def test_a_refused_job_leaves_earlier_results(run, refused):
    good = job(fruit(), ["retriever_map"], retriever=BM25)
    before = run(good).results
    refused(good, "--set", "tasks.t.metrics=[nothing]")
    assert yaml.safe_load(Path("out/results.yml").read_text()) == before


def test_paths_are_found_from_here_then_from_the_job_file(command):
    dataset = samples_file([{"answer": "a", "references": ["a"]}])
    Path("jobs").mkdir()
    Path("jobs/job.yml").write_text(json.dumps(job(dataset, ["exact_match"])))
    Path("jobs/samples.jsonl").write_text(json.dumps({"answer": "b", "references": ["a"]}))
    arguments = ("run-eval", "--run-config", "jobs/job.yml", "--output-dir", "out")
    assert command(*arguments).value("exact_match") == 1
    Path("samples.jsonl").unlink()
    assert command(*arguments).value("exact_match") == 0


def test_the_environment_and_dotenv_are_read_and_other_placeholders_stay(run, server):
    Path(".env").write_text("MODEL_NAME=from-dotenv\n")
    target = model(server, "${oc.env:MODEL_NAME}", system_prompt="${other} ${oc.env:UNSET,plain}")
    run(job(questions(1), ["exact_match"], target=target))
    body = server.calls[0].body
    assert (body["model"], body["messages"][0]["content"]) == ("from-dotenv", "${other} plain")


def test_hashes_follow_the_labels_and_the_judge_but_not_the_order(run, server):
    def hashes(rows, **params):
        task = run(job(samples_file(rows), ["graded"], task=judges(server, **params))).results[
            "tasks"
        ]["t"]
        return task["queries_hash"], task["metrics"]["graded"]["hash"]

    rows = [{"query": "a", "answer": "x"}, {"query": "b", "answer": "y"}]
    queries, metric = hashes(rows)
    assert hashes(rows[::-1], judge_max_workers=1) == (queries, metric)
    changed = hashes([rows[0], rows[1] | {"references": ["z"]}], judge_llm="other")
    assert changed[0] != queries
    assert changed[1] != metric


@pytest.mark.parametrize(
    "line",
    [
        "a: !!bool x",
        "a: !!int x",
        "a: !!float",
        "a: !!int ''",
        "a: 0x_",
        "<<: 3",
        "a: " + "9" * 5000,
    ],
    ids=lambda line: line[:12],
)
def test_a_value_that_yaml_cannot_build_gets_its_line(refused, line):
    assert "job.yml:2: not valid YAML" in refused(f"type: rag\n{line}\n")


def test_a_note_says_when_a_file_hides_the_one_beside_the_job(command):
    Path("eval").mkdir()
    for folder in (".", "eval"):
        Path(folder, "q.jsonl").write_text('{"query": "?", "answer": "a", "references": ["a"]}')
    Path("eval/job.yml").write_text(
        "tasks: {t: {dataset: {path: q.jsonl}, metrics: [exact_match]}}"
    )
    outcome = command("run_eval", "--run_config", "eval/job.yml", "--output_dir", "out")
    assert outcome.stderr.count("To use that one, write eval/q.jsonl in the job") == 1
