"""Makes each mistake that docs/troubleshooting.md describes, and looks for the messages it quotes."""

import re
import socket
import sys
from pathlib import Path

from manual import ROOT, blocks_of
from support import refuses, says

from harness.gateway.remote import caller

HEADER = "question,expected_answer,response\n"
QUESTIONS = f"{HEADER}Ferry?,At ten,At ten\nMuseum?,At nine,It opens at nine\nWhere?,,Here\n"
SEARCHED = "{path: questions.csv, corpus: docs}"
BM25 = "pipeline: {retriever: {pipeline: {type: bm25}}}"


def job(metric="token_f1", task="", rest="", dataset="{path: questions.csv}"):
    return (
        f"tasks:\n  support:\n    dataset: {dataset}\n    metrics: [{metric}]\n    {task}\n{rest}"
    )


def judged(url, judge="your-judge", rest=""):
    task = f"params: {{judge_llm: {judge}, judge_llm_url: '{url}'}}\n    primary: answered"
    return job("answered", task, rest)


def test_the_quoted_messages_are_the_products(command, server, monkeypatch):
    printed = []

    def attempt(text, *options, rows=QUESTIONS, reply=lambda call: None, folder="out"):
        Path("job.yml").write_text(text)
        Path("questions.csv").write_bytes(rows.encode("cp1252"))
        server.script = reply
        outcome = command("run_eval", "--run_config", "job.yml", "--output_dir", folder, *options)
        printed.append(outcome.stdout + outcome.stderr)

    Path("docs").mkdir()
    Path("docs/ferry.md").write_text("The ferry leaves at ten.")
    monkeypatch.delenv("MODEL", raising=False)
    monkeypatch.setitem(sys.modules, "langchain_core.runnables", None)
    attempt(job(rest="pipeline: {generator: {type: langchain, params: {chain: 'app:chain'}}}"))

    attempt(job().replace("metrics", "metric"))
    attempt(job("faithfullness"))
    attempt(job(task="params: {judge_llm: ${oc.env:MODEL}}"))
    attempt(job(task="params: {judge_llm: '${oc.env:MODEL}'}"))
    attempt(job("retriever_recall_5", rest=BM25, dataset=SEARCHED))
    attempt(job("answered"))

    attempt(job(dataset="{path: data/questions.csv}"))
    attempt(job(), rows="Frage,Antwort\nWann?,Um zehn\n")
    attempt(job(), rows=f"{HEADER}Café?,a,b\n")
    attempt(job(), rows=f"{HEADER}When?,a,b\nWhen, then?,a,b\n")
    search = job("retriever_recall_5", rest=BM25, dataset=SEARCHED)
    attempt(search, rows="question,source\nFerry?,docs/ferry.md\n")
    for options in ((), ("--set", "tasks.support.dataset.match_ids=exact")):
        attempt(search, *options, rows="question,source\nFerry?,KB-17\n")
    quoting = job("evidence_recall", rest=BM25, dataset=SEARCHED)
    attempt(quoting, rows="question,source_quote\nFerry?,The boat departs at 10\n")

    asking = judged(server.url)
    attempt(asking, reply=lambda call: refuses(401, "Incorrect API key"))
    monkeypatch.setenv("API_KEY", "made-up-key-1")
    attempt(asking, reply=lambda call: refuses(401, "Incorrect API key"))
    attempt(asking, reply=lambda call: refuses(404, "No such model"))
    attempt(asking, reply=lambda call: refuses(429, "Rate limit reached", {"Retry-After": "3600"}))
    attempt(asking, reply=lambda call: says("Yes.") if "Museum" in call.prompt else None)
    monkeypatch.setattr(caller, "_LONG_PAUSE", 0)
    once = iter([refuses(429, "Rate limit reached", {"Retry-After": "0.01"})])
    attempt(asking, reply=lambda call: next(once, None), folder="before")
    attempt(judged(server.url, "new-judge"), "--baseline", "before")
    attempt(judged(server.url, rest="budget: {calls: 1}"), "--no_cache")
    with socket.socket() as silent:  # bound, so that nobody else can listen there
        silent.bind(("127.0.0.1", 0))
        attempt(judged(f"http://127.0.0.1:{silent.getsockname()[1]}/v1"))
    service = f"pipeline: {{generator: {{type: http, params: {{url: '{server.url}'}}}}}}"
    attempt(job(rest=service), reply=lambda call: {"data": {"reply": "At ten"}})
    target = f"{BM25}\ntarget: {{api_endpoint: {{url: '{server.url}', model_id: m}}}}"
    for options in ((), (), ("--set", "target.api_endpoint.api_key=made-up-key-2")):
        attempt(job(rest=target, dataset=SEARCHED), *options)

    def right_on(numbers):
        return HEADER + "".join(f"Q{n}?,yes,{'yes' if n in numbers else 'no'}\n" for n in range(50))

    attempt(job(), rows=right_on(range(30)), folder="before")
    attempt(job(), "--baseline", "before", rows=right_on(range(3, 36)))
    attempt(job(task="gates: {token_f1: {max_drop: 0.02}}"))
    attempt(job(task="gates: {token_f1: {min: 0.9}}"))
    Path("out/support/samples.csv").write_text("edited")
    attempt(job())

    outputs = [
        re.sub(r"127\.0\.0\.1:\d+", "localhost:8000", " ".join(it.split())) for it in printed
    ]
    quotes = [it for it in blocks_of(ROOT / "docs/troubleshooting.md") if it.language == "text"]
    assert quotes
    for quote in quotes:
        parts = (re.escape(" ".join(part.split())) for part in quote.text.split("..."))
        pattern = ".*".join(filter(None, parts))
        assert any(re.search(pattern, it) for it in outputs), f"{quote}\n{''.join(printed)}"
