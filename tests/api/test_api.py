import asyncio
import os
import re
import signal
import subprocess
import sys
import threading
import time
import traceback
from pathlib import Path

import pytest
import yaml
from manual import ROOT
from support import fruit, job, judges, refuses, samples_file, says

import harness
from harness import JobError, Sample, Scale, Score, evaluate, evaluate_async, metric, run_eval

KEY = "sk-a-secret-of-some-length"
ROWS = [
    {"id": "right", "query": "When?", "answer": "at ten", "references": ["at ten"]},
    {"id": "half", "query": "Where?", "answer": "on land", "references": ["on water"]},
    {"id": "unlabelled", "query": "Why?", "answer": "because"},
]


@metric(needs=["answer"])
def length(sample, *, unit: str = "words"):
    return len(sample.answer.split() if unit == "words" else sample.answer)


def asked(count):
    return [{"query": f"question {n}", "answer": "yes"} for n in range(count)]


def valued(*values):
    return [{"id": f"q{n}", "metadata": {"value": it}} for n, it in enumerate(values)]


def failure(results, *thresholds):
    with pytest.raises(AssertionError) as raised:
        results.assert_passes(*thresholds)
    return str(raised.value)


def test_figures_and_cache_are_those_of_the_command(run, server):
    metrics = ["token_f1", "graded"]
    command = run(job(samples_file(ROWS), metrics, task=judges(server)))
    results = evaluate(ROWS, metrics, **judges(server))
    assert len(server.calls) == 3
    assert (
        results.summary["results"]["tasks"]["samples"] == command.results["results"]["tasks"]["t"]
    )
    assert [it.model_dump() for it in results.samples] == [
        harness.Sample(**it).model_dump() for it in command.samples()
    ]
    ci95 = tuple(command.score("token_f1")["ci95"])
    assert results.figure("token_f1") == harness.Figure(0.75, ci95, 2, 1, 0)
    evaluate(ROWS, metrics, **judges(server), cache=False)
    assert len(server.calls) == 6


def test_samples_in_every_form_score_alike_and_are_left_alone(capsys):
    frame = evaluate(ROWS, "token_f1").to_pandas()
    assert frame["token_f1"].fillna(-1).tolist() == [1, 0.5, -1]
    assert frame["token_f1.status"].tolist() == ["scored", "scored", "skipped"]
    objects = [Sample(**it) for it in ROWS]
    for given in (objects, iter(ROWS), type(frame)(ROWS)):
        assert [it["token_f1"] for it in evaluate(given, "token_f1").records()] == [1, 0.5, None]
    assert objects == [Sample(**it) for it in ROWS]
    one = evaluate({"answer": "${oc.env:HOME}", "references": "b", "contexts": "c"}, "token_f1")
    assert one.records()[0].items() >= {"answer": "${oc.env:HOME}", "contexts": ["c"]}.items()
    assert capsys.readouterr() == ("", "")
    assert list(Path().iterdir()) == [Path("cache")]


def test_metric_objects_stand_wherever_a_name_does():
    letters = {"type": length, "params": {"unit": "letters"}, "threshold": 7}
    results = evaluate(ROWS[0], [length, {"words": length}, {"letters": letters}])
    assert {name: it.values for name, it in results.samples[0].scores.items()} == {
        "length": {"length": 2},
        "words": {"words": 2},
        "letters": {"letters": 6, "pass": 0},
    }
    assert evaluate(ROWS[0], length).figure("length").value == 2
    with pytest.raises(JobError, match="no metric is named 'length'"):
        evaluate(ROWS[0], "length")


@pytest.mark.parametrize(
    ("samples", "metrics", "settings", "message"),
    [
        ([], "token_f1", {}, "no samples"),
        ("text", "token_f1", {}, "samples[0]: must be a Sample or a dict, not a str"),
        ([{}, {"reference": "a"}], "token_f1", {}, "samples[1]: unknown key 'reference'; did you"),
        ({"answer": ["a"]}, "token_f1", {}, "samples[0]: answer: Input should be a valid string"),
        ({"answer": "\ud800"}, length, {}, "samples[0]: "),
        ({"answer": object()}, length, {}, "samples[0]: holds a object"),
        ({"contexts": ["a"], "qrels": {"a": 1}}, length, {}, "give passages, not contexts"),
        ([ROWS[0], ROWS[1] | {"id": "right"}], length, {}, "samples[0] and samples[1] differ"),
        (ROWS, "token_f2", {}, "<job>: metrics.token_f2: no metric is named 'token_f2'; did you"),
        (ROWS, "graded", {}, "needs judge_llm"),
        (ROWS[2], "token_f1", {}, "needs `references`"),
        (ROWS, [len], {}, "declare it with @harness.metric"),
        (ROWS, {"token_f1": length}, {}, "'token_f1' cannot be this metric's name"),
        (ROWS, [metric()(lambda sample: 1)], {}, "give it its own"),
        (ROWS, length, {"params": {"judge_lm": "a"}}, "params.judge_lm: unknown key; did you"),
        (ROWS, length, {"judge_llm": "a"}, "give it as params={'judge_llm': ...}"),
    ],
)
def test_a_wrong_argument_is_named(samples, metrics, settings, message):
    with pytest.raises(JobError, match=re.escape(message)):
        evaluate(samples, metrics, **settings)


def test_it_works_inside_a_running_loop(server):
    loops = []

    @metric()
    async def looped(sample):
        loops.append(asyncio.get_running_loop())
        return 1

    async def notebook():
        together = [evaluate_async(it, ["graded", looped], **judges(server)) for it in ROWS]
        assert [it.samples[0].id for it in await asyncio.gather(*together)] == [
            it["id"] for it in ROWS
        ]
        assert loops == [asyncio.get_running_loop()] * 3
        assert evaluate(asked(2), "graded", **judges(server)).figure("graded").scored == 2
        searching = job(fruit(), ["retriever_recall_1"], retriever={"type": "bm25"})
        assert run_eval(searching, "out").figure("retriever_recall_1").value == 1
        with pytest.raises(JobError):
            evaluate(ROWS, "nothing")

    asyncio.run(notebook())


@pytest.mark.parametrize("how", ["interrupt", "cancel"])
def test_giving_up_stops_the_calls(server, how):
    settings = judges(server, judge_max_workers=1)

    def script(call):
        if how == "interrupt" and len(server.calls) == 2:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.02)

    async def cell():
        if how == "interrupt":
            with pytest.raises(KeyboardInterrupt):
                evaluate(asked(200), "graded", **settings)
            return
        work = asyncio.create_task(evaluate_async(asked(200), "graded", **settings))
        while not server.calls:
            await asyncio.sleep(0.005)
        work.cancel()
        with pytest.raises(asyncio.CancelledError):
            await work

    server.script = script
    before, loop = (
        signal.signal(signal.SIGINT, signal.default_int_handler),
        asyncio.new_event_loop(),
    )
    try:
        loop.run_until_complete(cell())  # not `asyncio.run`, which takes over the signal
        made = len(server.calls)
        loop.run_until_complete(asyncio.sleep(0.1))
    finally:
        signal.signal(signal.SIGINT, before)
        loop.close()
    assert len(server.calls) <= made + 1 < 100


def test_importing_and_scoring_patch_nothing():
    code = """
import asyncio, logging, signal, sys
def state():
    return (asyncio.run, asyncio.Task, dict(vars(asyncio.BaseEventLoop)), logging.root.manager.disable,
        logging.root.handlers[:], signal.getsignal(signal.SIGINT), type(asyncio.get_event_loop_policy()))
before = state()
import harness
assert "numpy" not in sys.modules
from harness import *
assert evaluate({"answer": "a", "references": ["a"]}, "exact_match").complete
assert state() == before and not {"nest_asyncio", "pandas", "fastapi"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_dict_and_a_file_give_what_the_command_gives(run):
    written = job(fruit(), ["retriever_recall_1"], retriever={"type": "bm25"})
    command = run(written)
    written["tasks"]["t"]["dataset"]["path"] = Path("data")
    for given in ("job.yml", written):
        results = run_eval(given, "mine")
        assert results.summary["results"] == command.results["results"]
        assert results.figure("retriever_recall_1").value == 1
        assert [it.ranking[0] for it in results.samples] == ["a", "b"]
        assert yaml.safe_load(Path("mine/results.yml").read_text()) == results.summary
    assert written["tasks"]["t"]["metrics"] == ["retriever_recall_1"]
    with pytest.raises(JobError, match=r"--set pipeline\.context_k: should be greater than 0"):
        run_eval(written, "mine", overrides=["pipeline.context_k=0"])
    Path("long.yml").write_text("#" * 1_000_001)
    with pytest.raises(JobError, match="1,000,000 characters at most"):
        run_eval("long.yml", "mine")
    with pytest.raises(JobError, match="output_dir"):
        run_eval(written)


def test_a_matrix_has_a_figure_for_each_variant():
    matrix = {"tasks.t.metrics.length.params.unit": ["words", "letters"]}
    results = run_eval(job(samples_file(ROWS[:1]), [length], matrix=matrix), "out")
    assert {it["variant"]: it["length"] for it in results.records()} == {
        "unit=words": 2,
        "unit=letters": 6,
    }
    assert results.figure("length", variant="unit=words").value == 2
    assert "unit=words: t: samples that do not pass" in failure(results, {"length": 3})
    with pytest.raises(JobError, match="pass variant="):
        results.figure("length")


def test_the_assertion_lists_low_skipped_and_failed_samples_with_reasons():
    message = failure(evaluate(valued(0.5, 0.25, "skip", "nan"), "returns"), {"returns": 0.5})
    assert "3 of 4" in message and "q0" not in message
    assert "returns is 0.2500, below 0.5" in message
    assert "returns was skipped: it refused" in message
    assert "returns failed: the metric returned nan" in message
    assert "and 5 more" in failure(evaluate(valued(*[0] * 25), "returns"), {"returns": 1})


def test_the_assertion_follows_direction_and_the_jobs_thresholds():
    @metric(keys={"a": Scale(), "b": Scale()})
    def partial(sample):
        return Score(values={"a": 1}, reason="no b here")

    results = evaluate(valued(0.25), ["harm", partial])
    results.assert_passes({"harm": 0.25, "partial": 1})
    assert "harm is 0.2500, above 0.2" in failure(results, {"harm": 0.2})
    assert "partial.b is missing: no b here" in failure(results, {"partial.b": 0})
    for wrong in ({}, {"harn": 0.5}, {"harm": 80}, {"harm": None}, {"partial.c": 1}):
        with pytest.raises(JobError):
            results.assert_passes(wrong)
    limited = {"returns": {"threshold": 0.5}}
    evaluate(valued(0.5, 1), limited).assert_passes()
    assert "below the threshold of 0.5" in failure(evaluate(valued(0.4, 1), limited))
    assert "was skipped" in failure(evaluate(valued("skip"), limited))
    other_failed = evaluate(valued("nan"), ["returns", partial])
    assert "returns failed" in failure(other_failed, {"partial": 1})


def test_the_assertion_checks_gates_against_a_baseline():
    def gated(value, folder, baseline):
        task = {"gates": {"returns": {"max_drop": 0.1}}}
        written = job(samples_file(valued(*[value] * 30)), ["returns"], task=task)
        return run_eval(written, folder, baseline=baseline)

    gated(1, "old", "none").assert_passes()
    assert "the gate returns max_drop 0.1 does not hold" in failure(gated(0, "new", "old"))


def test_a_spent_budget_is_incomplete_and_never_passes(server):
    server.script = lambda call: says({"reason": "fine", "grade": 3})
    results = evaluate(asked(5), "graded", **judges(server), budget={"calls": 2})
    assert not results.complete and results.figure("graded").failed == 3
    assert "the budget ran out" in repr(results)
    assert "the budget ran out" in failure(results, {"graded": 0})


def test_no_key_shows_in_a_repr_an_error_or_pytests_traceback(server):
    settings = judges(server, judge_llm_api_key=KEY)
    server.script = lambda call: refuses(400, f"bad input for {KEY}")
    results = evaluate(ROWS, "graded", **settings)
    shown = [repr(results), repr(vars(results)), failure(results), str(results.records())]
    server.script = lambda call: refuses(401, f"{KEY} is wrong")
    for call in (
        lambda: evaluate(ROWS, "graded", **settings),
        lambda: asyncio.run(evaluate_async(ROWS, "nothing", **settings)),
        lambda: run_eval(job(samples_file(ROWS), ["graded"], task=settings), "out"),
    ):
        with pytest.raises(JobError) as raised:
            call()
        assert all(it.name != "_job" for it in raised.traceback)
        shown.append(str(raised.getrepr(funcargs=True, truncate_args=False)))
        shown += traceback.format_exception(raised.value)
    assert "bad input for ***" in shown[0]
    assert KEY not in "".join(shown)


def test_the_snippets_of_the_manual_run_and_print_what_it_shows(command, server, capsys):
    page = (ROOT / "docs/reference/python.md").read_text("utf-8")
    page = page.replace("http://localhost:8000/v1", server.url)
    table, message = re.findall(r"```text\n(.*?)```", page, re.DOTALL)
    command("init", "demo")
    names = {}
    for snippet in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(snippet, names)
    assert table in capsys.readouterr().out
    assert 0 <= asyncio.run(names["check"](names["samples"][1])) <= 1
    assert len(names["worst"]) == 3
    names["run"].assert_passes()
    with pytest.raises(AssertionError) as raised:
        names["test_answers"]()
    assert str(raised.value) == message.strip()


def test_evaluate_returns_in_a_forked_child_and_inside_a_metric():
    program = """
import multiprocessing, harness

def f1(answer):
    return harness.evaluate({"answer": answer, "references": "at ten"}, "token_f1").figure("token_f1").value

@harness.metric(needs=["answer"])
def nested(sample):
    return f1(sample.answer)

print(f1("at ten"), harness.evaluate({"answer": "at six"}, nested).figure("nested").value)
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(f1, ["never"]).get(30))
"""
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    assert ended.stdout.split() == [b"1.0", b"0.5", b"0.0"], ended.stderr


def test_evaluate_uses_dotenv_and_leaves_the_environment_alone(server, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    Path(".env").write_text(f"API_KEY={KEY}\nJUDGE=named\nHTTP_PROXY={server.root}\nOTHER=1\n")
    before = dict(os.environ)

    @metric()
    def unchanged(sample):
        return os.environ == before

    results = evaluate(
        ROWS[0], ["graded", unchanged], **judges(server, judge_llm="${oc.env:JUDGE}")
    )
    assert results.figure("unchanged").value == 1 and os.environ == before
    (call,) = server.calls
    assert (call.headers["authorization"], call.body["model"]) == (f"Bearer {KEY}", "named")
    assert call.path.startswith("http://")  # as a proxy is asked
