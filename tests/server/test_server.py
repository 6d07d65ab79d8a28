import gc
import http.client
import json
import re
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import yaml
from manual import ROOT
from scripted_judge import scripted
from support import judges, refuses, says

from harness import Sample
from harness.cli import serve as serve_command
from harness.gateway.local import cross_encoders
from harness.gateway.local.calls import LocalModel
from harness.gateway.traffic.traffic import Traffic
from harness.gateway.traffic.usage import Meter
from harness.job.file import JobFile
from harness.server import access, connections
from harness.server.app import make_server
from harness.server.scoring import RequestScorer

TOKEN = "a-token-of-some-length"


class Client:
    def __init__(self, port):
        self.port = port

    def send(self, body=None, route="/api/v1/evaluate", headers=None):
        """The status, and the reply's JSON or text."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        content = json.dumps(body) if isinstance(body, dict) else body
        sent = {"Content-Type": "application/json"} | (headers or {})
        try:
            connection.request("GET" if body is None else "POST", route, content, sent)
            reply = connection.getresponse()
            is_json = reply.headers["content-type"] == "application/json"
            return reply.status, json.load(reply) if is_json else reply.read().decode()
        finally:
            connection.close()

    def one(self, rag_result, **keys):
        status, reply = self.send({"rag_result": rag_result, **keys})
        assert status == 200, reply
        return reply

    def batch(self, rag_results):
        status, reply = self.send({"rag_results": rag_results}, "/api/v1/evaluate_batch")
        assert status == 200, reply
        return reply


def write(metrics, task=None, **top):
    written = {"tasks": {"t": {"metrics": metrics, **(task or {})}}, **top}
    Path("job.yml").write_text(yaml.safe_dump(written))


@pytest.fixture
def served():
    """Starts the server in a thread, on loopback."""
    running = []

    def start(metrics, task=None, token=None, cache=True, **top):
        write(metrics, task, **top)
        web = make_server(
            RequestScorer(JobFile(Path("job.yml"), datasets=False), None, cache), token
        )
        listener = access.listen("127.0.0.1", 0)
        running.append((web, threading.Thread(target=web.run, args=([listener],))))
        running[-1][1].start()
        return Client(listener.getsockname()[1])

    yield start
    for web, thread in running:
        web.should_exit = True
        thread.join()


def result(query="When?", passages=None, parts=(("At ten.", ["[1]"]),), **keys):
    answer = [{"text": text, "citations": cited} for text, cited in parts]
    passages = {"[1]": "It opens at ten."} if passages is None else passages
    return {
        "retrieval_result": {"query": query, "retrieved_passages": passages},
        "generation_result": {"query": query, "generated_answer": answer},
        **keys,
    }


def numbered(numbers):
    return [result(f"question {n}", query_id=f"q{n}") for n in numbers]


def echo(call):
    """For the metric `graded`: the grade and the reason follow from the question."""
    number = int(re.search(r"question (\d+)", call.prompt)[1])
    time.sleep(number % 5 / 200)
    return says({"reason": f"about {number}", "grade": number % 4})


def test_scores_have_open_rag_evals_shapes_and_the_callers_ids(served, server):
    server.script = scripted(
        grade={"Hours.": 3, "Birds.": 0},
        nuggets={"ten": "vital", "daily": "okay"},
        nugget_support={"ten": "full"},
        citation={("At ten.", "Hours."): "full", ("Daily.", "Hours."): "partial"},
    )
    client = served(["umbrela", "nuggets", "citations", "answered", "token_f1"], judges(server))
    parts = [("Hello.", []), ("At ten.", ["guide"]), ("Daily", ["guide"]), (".", ["made-up"])]
    sent = result(passages={"birds": "Birds.", "guide": "Hours."}, parts=parts)
    reply = client.one(sent, query_id="q7", evaluator_name="trec", model_name="gpt-4o-mini")
    assert (reply["rag_result"], reply["query_id"], reply["complete"]) == (sent, "q7", True)
    retrieval, generation = reply["scores"].values()
    assert retrieval["umbrela_scores"] == {"birds": 0, "guide": 3}
    assert (retrieval["mean_umbrela_score"], retrieval["precision_metrics"]["MRR"]) == (1.5, 0.5)
    assert generation["vital_nuggetizer_score"] == 1
    assert generation["mean_nugget_assignment_score"] == 0.5
    assert generation["no_answer_score"] == {"query_answered": "yes"}
    assert generation["citation_scores"] == pytest.approx(
        {
            "citation_score_guide": 0.75,
            "citation_score_made-up": 0,
            "part_score_1": 0,
            "part_score_2": 1,
            "part_score_3": 0.25,
            "weighted_precision": 0.375,
            "weighted_recall": 1.25 / 3,
            "f1": 2 / (1 / 0.375 + 3 / 1.25),
        }
    )
    assert reply["metrics"]["token_f1"]["status"] == "skipped"
    assert {call.body["model"] for call in server.calls} == {"sim"}

    chosen = client.one(result(expected_answer="at ten"), metrics=["token_f1"])["metrics"]
    assert {name: it["values"] for name, it in chosen.items()} == {"token_f1": {"token_f1": 1}}
    reordered = result(passages={"2": "Hours.", "1": "Birds."}, parts=[("At ten.", ["[2]"])])
    scores = client.one(reordered)["scores"]
    assert scores["retrieval_scores"]["umbrela_scores"] == {"2": 3, "1": 0}
    assert scores["generation_scores"]["citation_f1_score"] == 1
    empty = [result(passages={}), result(parts=[]), result(parts=[("", ["[1]"])])]
    alone = {"retrieval_result": sent["retrieval_result"]}
    assert [it["complete"] for it in client.batch([*empty, alone])] == [True] * 4
    assert client.batch([]) == []


def test_200_requests_50_at_a_time_share_the_judges_limit_and_leave_nothing(served, server):
    def alive():
        gc.collect()
        kinds = {Sample, Meter, Traffic}
        return sum(type(it) in kinds for it in gc.get_objects())

    server.script = echo
    client = served(["graded"], judges(server, judge_max_workers=6))
    before = alive()
    with ThreadPoolExecutor(50) as callers:
        replies = list(callers.map(client.one, numbered(range(200))))
    for number, reply in enumerate(replies):
        score = reply["metrics"]["graded"]
        assert (score["reason"], score["values"]) == (f"about {number}", {"graded": number % 4})
        assert reply["query_id"] == f"q{number}"
        assert reply["rag_result"]["retrieval_result"]["query"] == f"question {number}"
    assert len(server.calls) == 200
    assert 2 <= server.most_in_flight <= 6
    assert alive() - before < 50  # a leak would keep three for each request
    again = client.batch(numbered([9, 3, 3, 150]))
    assert [it["metrics"] for it in again] == [replies[n]["metrics"] for n in (9, 3, 3, 150)]
    assert len(server.calls) == 200


def test_an_outage_a_refused_key_and_a_spent_budget_each_end_with_their_request(served, server):
    task = judges(server, judge_max_retries=2, judge_llm_api_key="sk-a-long-secret")
    client = served(["graded"], task, budget={"calls": 3})
    for status, cause in ((500, "is down"), (401, "access")):
        server.script = lambda call, status=status: refuses(status, "not with sk-a-long-secret")
        replies = client.batch(numbered(range(30)))
        assert not any(it["complete"] or it["metrics"]["graded"]["values"] for it in replies)
        assert cause in replies[-1]["metrics"]["graded"]["reason"]
        assert "sk-a-long-secret" not in str(replies)
        server.script = echo
        assert client.one(result(f"question {status}"))["complete"]
    replies = client.batch(numbered(range(5)))
    assert sum(it["complete"] for it in replies) == 3
    assert "the budget ran out" in replies[-1]["metrics"]["graded"]["reason"]
    assert all(it["complete"] for it in client.batch(numbered(range(5))))


def test_a_local_model_loads_once_and_no_cache_keeps_nothing(served, monkeypatch):
    loads, runs = [], []

    class Entailment(LocalModel):
        kind = identity = "entailment"
        threads = imitate = None

        def __init__(self, endpoint, path):
            loads.append(path)

        def run(self, inputs):
            runs.append(inputs)
            return [(b'{"entailment": 1, "contradiction": 0, "cut": 0}', 1) for _ in inputs]

    monkeypatch.setattr(cross_encoders, "entailment", Entailment)
    client = served(["factual_consistency"], cache=False)
    assert len(loads) == 1
    for count in (1, 2, 3):
        reply = client.one(result(parts=[("The doors open before noon.", [])]))
        assert reply["scores"]["generation_scores"] == {"hallucination_score": pytest.approx(1)}
        assert runs.count(runs[0]) == count
    assert len(loads) == 1 and not Path("cache").exists()


def test_a_bad_request_gets_a_clear_4xx_and_costs_nothing(served, server):
    client, good = served(["graded"], judges(server)), {"rag_result": result()}
    batch, megabyte = "/api/v1/evaluate_batch", b" " * 1_000_000
    many = dict.fromkeys(map(str, range(201)), "a")
    for arguments, status, details in [
        (['{"rag_result": '], 400, "not valid JSON"),
        ([b"\xff\xfe\xfd"], 400, "body"),
        (["[" * 100_000], 400, "body"),
        ([""], 400, "the body: is required"),
        (["[]"], 400, "must be a JSON object"),
        ([{"rag_result": {}}], 400, "rag_result.retrieval_result: is required"),
        ([{"rag_result": result(" ")}], 400, "query: is empty"),
        ([{"rag_result": result(passages={"a": None})}], 400, "retrieved_passages.a: should be"),
        ([{"rag_result": result(passages={"\ud800": "\ud800"})}], 400, "retrieved_passages"),
        ([good | {"\ud800": 1}], 400, ""),
        ([{"rag_result": result(passages=many)}], 400, "has more than 200 items"),
        ([good | {"judge_llm_url": server.url}], 400, "judge_llm_url: unknown key"),
        ([good | {"metrics": ["grade"]}], 400, "did you mean 'graded'?"),
        ([good | {"metrics": [{"graded": {"params": {}}}]}], 400, "metrics.0: should be"),
        ([good | {"metrics": []}], 400, "at least 1"),
        ([good | {"evaluator_name": "other"}], 400, "should be 'trec'"),
        ([{"rag_results": [result()] * 101}, batch], 400, "has more than 100 items"),
        ([{"rag_results": [result(), {}]}, batch], 400, "rag_results.1.retrieval_result"),
        ([megabyte * 10 + b" "], 413, "10,000,000 bytes"),
        ([iter([megabyte] * 11)], 413, "10,000,000 bytes"),
        ([good, batch, {"Content-Type": "text/plain"}], 415, "application/json"),
        ([good, batch, {"Host": "another-name.test"}], 403, "HARNESS_SERVER_TOKEN"),
        ([good, "/evaluate"], 404, "/api/v1/evaluate"),
        ([None], 405, "POST"),
    ]:
        got, reply = client.send(*arguments)
        assert got == status and details in reply["details"] and reply["error"], reply
    assert not server.calls
    assert client.one(result())["complete"]


def test_a_token_guards_scoring_but_not_health_or_the_page(served):
    client, body = served(["answer_length"], token=TOKEN), {"rag_result": result()}
    for sent, status in [("", 401), (TOKEN, 401), ("Bearer é", 401), (f"Bearer {TOKEN}", 200)]:
        assert client.send(body, headers={"Authorization": sent})[0] == status
    assert client.send(route="/api/v1/health") == (200, {"status": "healthy"})
    page = client.send(route="/docs")[1]
    links = re.findall(r'(?:src|href)="(.*?)"', page)
    assert links and all(link.startswith("/") and link[1] != "/" for link in links)
    assert client.send(route=next(it for it in links if it.endswith(".js")))[0] == 200
    schema = client.send(route="/openapi.json")[1]
    assert list(schema["paths"]["/api/v1/evaluate_batch"]["post"]["responses"]) == ["200", "4XX"]
    assert TOKEN not in page + str(schema)


def test_a_server_that_cannot_work_is_refused_before_it_listens(command, monkeypatch):
    def refusal(metrics, *options, **top):
        write(metrics, **top)
        outcome = command("serve", "--run_config", "job.yml", *options)
        assert outcome.code == 2
        return outcome.stderr

    monkeypatch.setattr(access, "listen", lambda *_: pytest.fail("it listens"))
    for host in ("0.0.0.0", "::", "", "localhost.test"):
        assert "set HARNESS_SERVER_TOKEN" in refusal(["token_f1"], "--host", host)
    assert "has no task 'other'" in refusal(["token_f1"], "--task", "other")
    assert "needs judge_llm" in refusal(["graded"])
    assert "needs `latency_ms`, which a request cannot hold" in refusal(["latency_ms"])
    assert "several runs" in refusal(["spread"])
    assert "one by one" in refusal("all")
    assert "one variant" in refusal(["token_f1"], matrix={"pipeline.context_k": [1, 2]})
    monkeypatch.setenv("HARNESS_SERVER_TOKEN", "short")
    assert "16 or more" in refusal(["token_f1"])
    monkeypatch.setattr(sys.modules[serve_command.callback.__module__], "find_spec", lambda _: None)
    assert "rag-harness[serve]" in refusal(["token_f1"])


def test_a_port_in_use_is_named(command, server):
    write(["token_f1"])
    outcome = command("serve", "--run_config", "job.yml", "--port", str(server.server_port))
    assert outcome.code == 2 and "already in use" in outcome.stderr


def test_the_command_serves_the_manuals_example_and_stops_cleanly(server):
    page = (ROOT / "docs/reference/server.md").read_text("utf-8")
    written = re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1]
    Path("server.yml").write_text(written.replace("http://localhost:8000/v1", server.url))
    Path(".env").write_text(f"HARNESS_SERVER_TOKEN={TOKEN}\n")
    body = re.search(r"-d '(.*?)'", page, re.DOTALL)[1]
    words = [sys.executable, "-m", "harness", "serve", "--run_config", "server.yml", "--port", "0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(words, text=True, **pipes) as process:
        try:
            client = Client(int(re.search(r"127\.0\.0\.1:(\d+)", process.stdout.readline())[1]))
            assert client.send(body)[0] == 401
            status, reply = client.send(body, headers={"Authorization": f"Bearer {TOKEN}"})
            assert status == 200 and reply["complete"]
            assert list(reply["metrics"]) == ["umbrela", "nuggets", "citations", "answered"]
            client.send(body, headers={"Authorization": f"Bearer {TOKEN}"})
            process.send_signal(signal.SIGTERM)
            log = process.communicate(timeout=20)[1].splitlines()
            assert all(line.startswith("note: ") and log.count(line) == 1 for line in log)
            assert process.returncode == 0
        finally:
            process.kill()


def test_no_further_call_is_made_for_a_client_that_has_left(served, server, monkeypatch):
    arrived, stopped, stop = threading.Event(), threading.Event(), Traffic.stop

    def held(call):
        arrived.set()
        stopped.wait(5)
        return echo(call)

    monkeypatch.setattr(Traffic, "stop", lambda *given: (stop(*given), stopped.set())[0])
    server.script = held
    client = served(["graded"], judges(server, judge_max_workers=1))
    connection = http.client.HTTPConnection("127.0.0.1", client.port)
    body = json.dumps({"rag_results": numbered(range(20))})
    connection.request("POST", "/api/v1/evaluate_batch", body, {"Content-Type": "application/json"})
    assert arrived.wait(10)
    connection.close()
    assert stopped.wait(4)
    assert client.one(result("question 99"))["complete"]
    assert len(server.calls) == 2


def test_a_silent_connection_is_closed_but_not_one_that_waits_for_its_reply(
    served, server, monkeypatch
):
    monkeypatch.setattr(connections, "IDLE_SECONDS", 0.2)
    server.script = lambda call: time.sleep(0.4) or echo(call)
    client = served(["graded"], judges(server))
    head = b"POST /api/v1/evaluate HTTP/1.1\r\nHost: localhost\r\n"
    half_a_body = head + b"Content-Type: application/json\r\nContent-Length: 9\r\n\r\n{"
    for sent in (b"", head, half_a_body):
        with socket.create_connection(("127.0.0.1", client.port), timeout=10) as connection:
            connection.sendall(sent)
            assert connection.recv(100) == b""
    assert client.one(result("question 1"))["complete"]
