import base64
import json
import random
from pathlib import Path

import pytest
from support import job
from systems import served

import harness
from harness.plugins.datasets.traces.content import answer_in, conversation_in, passages_in


def span(trace, id, parent=None, start=0, end=9, status=1, **attributes):
    def value(item):
        return {"intValue": str(item)} if isinstance(item, int) else {"stringValue": item}

    return {
        "traceId": f"{trace:032x}",
        "spanId": f"{id:016x}",
        "parentSpanId": f"{parent:016x}" if parent else "",
        "name": attributes.pop("name", "step"),
        "startTimeUnixNano": str((1_700_000_000 + 100 * trace + start) * 10**9),
        "endTimeUnixNano": str((1_700_000_000 + 100 * trace + end) * 10**9),
        "status": {"code": status},
        "attributes": [{"key": key, "value": value(item)} for key, item in attributes.items()],
    }


def inference(kind, given=None, result=None, **more):
    fields = {"openinference.span.kind": kind, "input.value": given, "output.value": result} | more
    return {key: item for key, item in fields.items() if item is not None}


def documents(texts, key="retrieval.documents"):
    return {f"{key}.{n}.document.content": text for n, text in enumerate(texts)}


def rag(trace, question="Why?", answer="So.", passages=("one", "two"), **root):
    tokens = {"llm.token_count.prompt": 7, "llm.token_count.completion": 2}
    return [
        span(trace, 1, **inference("CHAIN", question, answer, **root)),
        span(trace, 2, 1, 1, 2, **inference("RETRIEVER", question, **documents(passages))),
        span(trace, 3, 1, 3, 8, **inference("LLM", "the prompt", answer, **tokens)),
        span(trace, 4, 3, 3, 8, **inference("LLM", "the prompt", answer, **tokens)),  # seen twice
    ]


def otlp(spans):
    return [{"resourceSpans": [{"scopeSpans": [{"spans": [each]}]}]} for each in spans]


def written(records, name="traces.jsonl"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))
    return name


@pytest.fixture
def read(run):
    def samples(path, **params):
        outcome = run(job({"path": path, "params": params}, ["answer_length"]))
        samples.notes = outcome.stderr
        return harness.load("out").samples

    return samples


def test_a_trace_becomes_a_sample(read):
    (sample,) = read(written(otlp(rag(1, passages=list("abcdefghijkl")))))
    assert (sample.query, sample.answer, sample.contexts) == ("Why?", "So.", list("abcdefghijkl"))
    assert (sample.latency_ms, sample.usage) == (9000, {"prompt_tokens": 7, "completion_tokens": 2})
    assert [(step.kind, step.latency_ms) for step in sample.steps] == [
        ("search", 1000),
        ("model", 5000),
    ]
    assert sample.metadata == {"trace_id": f"{1:032x}", "time": "2023-11-14T22:15:00.000+00:00"}


def test_the_order_the_files_and_the_spelling_of_the_spans_change_nothing(read):
    spans = [each for trace in range(1, 6) for each in rag(trace, f"Why {trace}?")]
    expected = read(written(otlp(spans)))
    random.Random(0).shuffle(spans)
    written(otlp(spans[:9]), "folder/a.jsonl")
    Path("folder/b.JSON").write_text(json.dumps(otlp(spans[7:]), indent=2), "utf-16")
    assert read("folder") == expected
    for each, key in (
        (each, key) for each in spans for key in ("traceId", "spanId", "parentSpanId")
    ):
        each[key] = base64.b64encode(bytes.fromhex(each[key])).decode()
    Path("joined.json").write_text("\n".join(json.dumps(own, indent=1) for own in otlp(spans)))
    assert read("joined.json") == expected


def test_a_session_is_a_group_with_history_and_feedback_is_a_slice(read):
    rated = {"annotations.0.annotation.name": "thumbs", "annotations.0.annotation.score": 0}
    by_model = {
        "annotations.1.annotation.name": "x",
        "annotations.1.annotation.annotator_kind": "LLM",
    }
    second = rag(2, "And?", **{"session.id": "s"}, **rated, **by_model)
    samples = read(written(otlp([*second, *rag(1, **{"session.id": "s"}), *rag(3)])))
    alone, first, second = samples
    assert (first.group, second.group, alone.history, first.history) == ("s", "s", [], [])
    assert [turn.content for turn in second.history] == ["Why?", "So."]
    assert second.metadata["feedback"] == 0
    assert list(harness.load("out").summary["results"]["tasks"]["t"]["slices"]) == ["feedback"]


def test_what_cannot_be_used_is_counted_and_never_scored(read):
    failed, cut = rag(3, answer=None), rag(4)
    failed[0]["status"] = {"code": 2}
    failed[2:] = [span(3, 3, 1, **inference("LLM", "the prompt", "A draft."))]
    cut[1]["droppedAttributesCount"] = 5
    hidden = [span(2, 1, **inference("CHAIN", "__REDACTED__", "__REDACTED__"))]
    broken = [{"resourceSpans": [{"scopeSpans": [{"spans": [{}]}]}]}, {"other": 1}]
    samples = read(written([*otlp([*rag(1), *hidden, *failed, *cut]), *broken]))
    assert [(sample.answer, bool(sample.passages)) for sample in samples] == [
        ("So.", True), (None, True), ("So.", False),
    ]  # fmt: skip
    for reason in (
        "no question",
        "failed in production",
        "cut short",
        "malformed",
        "holding no span",
    ):
        assert reason in read.notes
    assert "(1 in all; the first is at traces.jsonl:5)" in read.notes


def test_a_chains_own_input_counts_and_not_its_first_message(read):
    first = {
        "llm.input_messages.0.message.role": "user",
        "llm.input_messages.0.message.content": "Hi",
    }
    assert read(written(otlp(rag(1, **first))))[0].query == "Why?"


def test_a_reranker_decides_the_passages(read):
    kept = documents(["two"], "reranker.output_documents")
    second = span(1, 6, 1, 1, 2, **inference("RETRIEVER", "Why?", **documents(["three"])))
    reranker = span(1, 5, 1, 2, 3, **inference("RERANKER", **kept))
    assert read(written(otlp([*rag(1), second, reranker])))[0].contexts == ["two"]


def test_a_search_that_failed_is_not_one_that_found_nothing(read):
    spans = rag(1)
    spans[1]["status"] = {"code": 2}
    assert read(written(otlp(spans)))[0].passages is None
    assert "a search that failed" in read.notes


@pytest.mark.parametrize(
    "output",
    [
        [{"content": "one", "context": "Section 2", "data": {"page": 3}}],
        [[{"page_content": "one"}, 0.83]],
        {"matches": [{"id": "a", "metadata": {"text": "one"}}]},
        {"output": {"id": ["ToolMessage"], "kwargs": {"content": '["one"]', "tool_call_id": "1"}}},
    ],
)
def test_passages_are_found_in_the_usual_wrappers(output):
    assert [passage.text for passage in passages_in(json.dumps(output))] == ["one"]


@pytest.mark.parametrize(
    "logged",
    [
        {"status": "ok"},
        {"user_id": "u1"},
        "StopEvent(result=Output(text='So.'...",
        "<generator object f at 0x7f>",
    ],
)
def test_what_nobody_said_is_neither_question_nor_answer(logged):
    assert (conversation_in(logged), answer_in(logged)) == ([], None)


def test_an_agent_of_the_gen_ai_conventions_searches_through_a_named_tool(read, refused):
    def said(*turns):
        parts = (
            {"role": role, "parts": [{"type": "text", "content": text}]} for role, text in turns
        )
        return json.dumps(list(parts))

    def tool(id, name, result):
        call = {"gen_ai.tool.call.arguments": '{"q": "x"}', "gen_ai.tool.call.result": result}
        return span(
            1,
            id,
            1,
            id,
            **{"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name},
            **call,
        )

    agent = {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.input.messages": said(
            ("system", "Be kind."), ("user", "Hi"), ("assistant", "Yes?"), ("user", "Why?")
        ),
        "gen_ai.output.messages": said(("assistant", "So.")),
    }
    hits = json.dumps({"results": [{"id": "d", "text": "one"}]})
    path = written(
        otlp(
            [span(1, 1, **agent), tool(2, "find", hits), tool(3, "find", hits), tool(4, "add", "3")]
        )
    )
    assert read(path)[0].passages is None
    assert "name it under dataset.params.retrieval_tools: find, add" in read.notes
    (sample,) = read(path, retrieval_tools=["find"])
    assert (sample.query, len(sample.history), sample.answer, sample.ranking) == (
        "Why?",
        2,
        "So.",
        ["d"],
    )
    assert [(step.kind, step.input) for step in sample.steps][1:] == [
        ("search", {"q": "x"}),
        ("tool", {"q": "x"}),
    ]
    dataset = {"path": path, "params": {"retrieval_tools": "fnd"}}
    assert "the other tools are: find, add" in refused(job(dataset, ["answer_length"]))


def test_langfuses_rows_keep_peoples_scores_and_not_a_models(read):
    row = {"trace_id": "t", "start_time": "2026-01-01 00:00:00.000000", "parent_observation_id": ""}
    root = row | {"id": "a", "type": "SPAN", "input": '{"question": "Why?"}', "output": "So."}
    search = row | {
        "id": "b",
        "type": "RETRIEVER",
        "parent_observation_id": "a",
        "output": '["one"]',
    }
    written([root, search], "export/observations.jsonl")
    score = {"trace_id": "t", "data_type": "CATEGORICAL", "value": 1, "string_value": "bad"}
    written(
        [
            score | {"name": "a", "source": "EVAL", "string_value": "good"},
            score | {"name": "b", "source": "API"},
        ],
        "export/scores.jsonl",
    )
    (sample,) = read("export")
    assert (sample.query, sample.answer, sample.contexts) == ("Why?", "So.", ["one"])
    assert sample.metadata["feedback"] == "bad"


@pytest.mark.parametrize("key", ["documents", "output"])
def test_langsmiths_project_is_no_conversation(read, key):
    hits = [{"page_content": "one", "metadata": {"source": "a.md"}, "type": "Document"}]
    search = {
        "id": "2",
        "run_type": "retriever",
        "inputs": {"query": "Why?"},
        "outputs": {key: hits},
    }
    run = {
        "id": "1",
        "trace_id": "1",
        "run_type": "chain",
        "session_id": "project",
        "child_runs": [search],
    }
    run |= {"inputs": {"ask": "Why?", "n": 1}, "outputs": {"said": "So.", "took": "1 s"}}
    (sample,) = read(written([run]), question="ask", answer="said")
    assert (sample.group, sample.query, sample.answer, sample.ranking) == (
        "1",
        "Why?",
        "So.",
        ["a.md"],
    )


def test_questions_are_replayed_against_what_production_answered(run, saved, server):
    rated = {"annotations.0.annotation.name": "thumbs", "annotations.0.annotation.score": 0}
    path = written(otlp([each for n in range(1, 31) for each in rag(n, f"Why {n}?", **rated)]))
    assert "feedback" in saved("production", job({"path": path}, ["answer_length"])).results
    server.script = lambda call: {"answer": "A much longer answer than before."}
    results = run(served(server, {"path": path}), "--baseline", "production").results
    assert (results["verdicts"]["t"]["n"], len(server.calls)) == (30, 30)
    assert results["verdicts"]["t"]["difference"] > 0
    assert "feedback" not in results
    assert not any(sample.steps for sample in harness.load("out").samples)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{"a": 1}\n', "holds no usable trace"),
        ('[{"resourceSpans": []}, {"a', "record 2: not valid JSON"),
        ("", "no record"),
    ],
)
def test_a_file_that_is_no_export_is_refused(refused, text, said):
    Path("traces.json").write_text(text)
    assert said in refused(job({"format": "traces", "path": "traces.json"}, ["answer_length"]))
