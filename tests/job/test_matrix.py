import json
from pathlib import Path

import pytest
import yaml
from support import Outcome, beir_folder, fruit, job, model, questions, refuses, says, valued

RETRIEVER = "pipeline.retriever.pipeline"
MODEL = "target.api_endpoint.model_id"


def summary():
    return yaml.safe_load(Path("out/matrix.yml").read_text())


def variant(name):
    return Outcome(0, "", "", Path("out", name))


@pytest.mark.parametrize("options", [(), ("--no_cache",)])
def test_two_embedders_by_three_depths_embed_and_index_the_corpus_twice(
    run, server, indexed, options
):
    matrix = {
        f"{RETRIEVER}.top_k": [1, 2, 3],
        f"{RETRIEVER}.index_embedding_model.api_endpoint.model_id": ["org/small", "org/large"],
    }
    retriever = {"index_embedding_model": model(server)}
    run(job(fruit(), ["retriever_set_P"], retriever=retriever, matrix=matrix), *options)
    corpus_calls = [it for it in server.calls if "cherries have stones" in it.body["input"]]
    assert sorted(call.body["model"] for call in corpus_calls) == ["org/large", "org/small"]
    assert (indexed, summary()["spent"]["calls"]) == ([3, 3], 4)
    for k in (1, 2, 3):
        own = variant(f"top_k={k},index_embedding_model=org_large")
        assert own.value("retriever_set_P") == pytest.approx(1 / k)
        assert own.results["usage"]["total"]["uncached"]["calls"] == 2
        assert f"top_k: {k}" in (own.folder / "t/pipelines/query.yaml").read_text()
        assert "matrix" not in own.results["config"]["params"]["extra"]


def test_variants_that_take_turns_in_one_kept_collection_do_not_mix(run, server):
    corpus = {"a": "pear pear pear pear apples", "b": "apples figs plums"}
    dataset = beir_folder(corpus, {"q": "apples"}, {"q": {"a": 1}})
    params = {"milvus_uri": "index.db", "keep_index": True}
    retriever = {"index_embedding_model": model(server), "params": params}
    matrix = {f"{RETRIEVER}.top_k": [1, 2], f"{RETRIEVER}.chunking": [None, {"size": 4}]}
    run(job(dataset, ["retriever_P_1"], retriever=retriever, matrix=matrix))
    best = [
        variant(f"top_k={k},chunking={c}").rankings()["q"][0] for k in (1, 2) for c in ("none", 4)
    ]
    assert best == ["b", "a#2", "b", "a#2"]


def answering(server, count=40, **top):
    """`good` is always right, `close` misses one, and `bad` misses half."""

    def script(call):
        number = int(call.prompt.split()[-1])
        wrong = {"good": False, "close": number == 0, "bad": number % 2}.get(call.body["model"])
        return refuses(400, "bad input") if wrong is None else says("no" if wrong else "yes")

    server.script = script
    prices = {"good": {"call": 3}, "close": {"call": 2}, "bad": {"call": 1}}
    return job(questions(count), ["exact_match"], target=model(server), prices=prices, **top)


def test_variants_are_ranked_and_ties_with_the_best_are_marked(run, command, server):
    sweep = answering(server, matrix={MODEL: ["bad", "close", "good"]})
    assert "To spend: 120 calls" in run(sweep, "--dry_run").stdout
    run(sweep)
    outcome = run(sweep)
    found = [
        (it["variant"], it["value"], it["as_good_as_best"], it["cost_usd"], it["ranks"]["cost"])
        for it in summary()["ranking"]["t"]
    ]
    assert found == [
        ("target=good", 1, True, 120, 3),
        ("target=close", 0.975, True, 80, 2),
        ("target=bad", 0.5, False, 40, 1),
    ]
    assert "* 0.9750" in outcome.stdout
    assert "Spent now: 0 calls" in outcome.stdout
    rows = json.loads(command("compare", "out", "--json").stdout)
    assert [row["verdict"] for row in rows] == ["undecided", "worse"]


def test_a_failing_variant_is_unranked_and_does_not_stop_the_others(run, server):
    run(answering(server, 4, matrix={MODEL: ["broken", "bad"]}), code=3)
    found = [(it["variant"], it["value"], bool(it["ranks"])) for it in summary()["ranking"]["t"]]
    assert found == [("target=bad", 0.5, True), ("target=broken", None, False)]


def test_a_variant_cannot_win_by_skipping_queries(run):
    valued([1] + ["skip"] * 9)
    Path("samples.jsonl").rename("few.jsonl")
    run(valued([0.5] * 10) | {"matrix": {"tasks.t.dataset.path": ["few.jsonl", "samples.jsonl"]}})
    assert [(it["value"], bool(it["ranks"])) for it in summary()["ranking"]["t"]] == [
        (0.5, True),
        (1, False),
    ]


def test_the_budget_is_for_the_whole_matrix(run, server):
    run(answering(server, 4, matrix={MODEL: ["good", "bad"]}, budget={"calls": 6}), code=3)
    assert len(server.calls) == 6


def test_each_variant_is_gated_against_its_namesake_or_the_one_baseline(run, saved, server):
    sweep = answering(server, matrix={MODEL: ["good", "bad"]})
    sweep["tasks"]["t"]["gates"] = {"exact_match": {"max_drop": 0.01}}
    saved("main", sweep, "--baseline", "none")
    run(sweep, "--baseline", "main")
    run(sweep, "--baseline", "main/target=good", code=1)
    assert [gate["variant"] for gate in summary()["gates"] if not gate["holds"]] == ["target=bad"]


def test_whole_endpoints_may_vary_and_their_keys_stay_out_of_names(run, server):
    ends = [model(server, name, api_key=f"secret-key-{name}") for name in ("one", "two")]
    matrix = {f"{RETRIEVER}.reranker_model": [None, *ends]}
    outcome = run(job(fruit(), ["retriever_P_1"], retriever={"type": "bm25"}, matrix=matrix))
    names = {path.name for path in Path("out").iterdir() if path.is_dir()}
    assert names == {f"reranker_model={name}" for name in ("none", "one", "two")}
    assert "secret-key" not in outcome.everything_written()


@pytest.mark.parametrize(
    ("matrix", "expected"),
    [
        ({MODEL: ["good"], "pipeline.context_k": [1, 0]}, "matrix: pipeline.context_k: should be"),
        ({"pipeline.contextk": [1]}, "did you mean 'context_k'?"),
        ({MODEL: "good"}, "valid list"),
        ({MODEL: ["good", "good"]}, "has a value twice"),
        ({"budget.calls": [1, 2]}, "cannot differ"),
        ({"pipeline.context_k": list(range(1, 300))}, "the most is 256"),
    ],
)
def test_every_variant_is_checked_before_the_first_call(refused, server, matrix, expected):
    assert expected in refused(answering(server, matrix=matrix))
    assert not server.calls


def test_named_variants_are_crossed_with_the_matrix(run, server):
    named = {"as is": None, "bad": {MODEL: "bad"}}
    sweep = answering(server, 4, variants=named, matrix={"pipeline.repeat": [1, 2]})
    run(sweep, "--set", f"{MODEL}=good", "--set", f"variants.close.{MODEL}=close")
    assert {it["variant"]: (it["value"], it["scored"]) for it in summary()["ranking"]["t"]} == {
        f"{name},repeat={repeat}": (value, 4 * repeat)
        for name, value in (("as is", 1), ("close", 0.75), ("bad", 0.5))
        for repeat in (1, 2)
    }
    stored = variant("bad,repeat=2").results
    assert stored["target"]["api_endpoint"]["model_id"] == "bad"
    assert not {"variants", "matrix"} & stored["config"]["params"]["extra"].keys()


def test_named_variants_have_a_dry_run_and_baselines_and_store_no_secret(run, saved, server):
    key = "target.api_endpoint.extra_headers.X-Tenant"
    named = {name: {MODEL: name, key: f"secret-key-{name}"} for name in ("good", "bad")}
    sweep = answering(server, 4, variants=named)
    sweep["tasks"]["t"]["gates"] = {"exact_match": {"max_drop": 0.01}}
    assert "To spend: 8 calls" in run(sweep, "--dry_run").stdout
    saved("main", sweep, "--baseline", "none")
    outcome = run(sweep, "--baseline", "main", "--set", f"variants.bad.{key}=secret-key-new")
    assert [gate["status"] for gate in summary()["gates"]] == ["pass", "pass"]
    assert "secret-key" not in outcome.everything_written()


@pytest.mark.parametrize(
    ("named", "expected"),
    [
        ("a: {pipeline.context_k: 0}", "job.yml:3: variants.a: pipeline.context_k: should be"),
        ("a: {pipeline.contextk: 1}", "job.yml:3: variants.a: pipeline.contextk: unknown key"),
        ("../a: {}", "job.yml:3: variants.../a: the name becomes a folder"),
        ("matrix.yml: {}", "job.yml:3: variants.matrix.yml: the name becomes a folder"),
        ("OK: {}", "job.yml:3: variants.OK: differs from another name only in case"),
        ("a: [pipeline.context_k]", "job.yml:3: variants.a: must hold keys and values"),
        ("a: {budget.calls: 1}", "job.yml:3: variants.a.budget.calls: cannot differ"),
        ("a: {pipeline.repeat: 2}", "job.yml:3: variants.a.pipeline.repeat: would have no effect"),
        ("a: {tasks.u.metrics: [f], tasks.u.dataset.path: x}", "a task that the job does not have"),
    ],
)
def test_a_wrong_variant_is_refused_with_its_line(refused, server, named, expected):
    rest = yaml.safe_dump(answering(server, 2, matrix={"pipeline.repeat": [1]}))
    assert expected in refused(f"variants:\n  ok:\n  {named}\n{rest}")
    assert not server.calls
