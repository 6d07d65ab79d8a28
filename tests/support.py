"""A model server on loopback that a test can script, and builders for jobs and data."""

import email
import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import sim_endpoint
import yaml

MARKUP = "</script><img src=x onerror=alert(1)>{{7*7}}"
DROP = object()  # as a script's result: close the connection without a reply
_YAML_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # ten times as fast


@dataclass
class Call:
    method: str
    path: str
    headers: dict
    body: dict
    at: float = field(default_factory=time.monotonic)

    @property
    def prompt(self):
        return "\n".join(message["content"] for message in self.body.get("messages", ()))

    @property
    def schema(self):
        return self.body.get("response_format", {}).get("json_schema", {}).get("schema")


class Server(ThreadingHTTPServer):
    """`script(call)` gives a reply body, `(status, body[, headers])`, or None for the simulated reply."""

    request_queue_size = 256
    block_on_close = False

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.root = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.root}/v1"
        self.script = lambda call: None
        self.calls = []
        self.lock = threading.Lock()
        self.in_flight = self.most_in_flight = 0
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def to(self, route):
        return [call for call in self.calls if call.path.partition("?")[0].endswith(route)]

    def close(self):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address):
        pass  # a client that timed out has closed its end


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def do_POST(self):
        server = self.server
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        is_form = headers.get("content-type", "").startswith("multipart/")
        body = (
            form_fields(headers["content-type"], content)
            if is_form
            else json.loads(content or "{}")
        )
        call = Call(self.command, self.path, headers, body)
        with server.lock:
            server.calls.append(call)
            server.in_flight += 1
            server.most_in_flight = max(server.most_in_flight, server.in_flight)
        try:
            reply = server.script(call) or simulated(call)
        finally:
            with server.lock:
                server.in_flight -= 1
        if reply is DROP:
            self.close_connection = True
            return
        status, body, extra = (*reply, {})[:3] if isinstance(reply, tuple) else (200, reply, {})
        payload = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(payload), **extra}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(payload)

    def do_GET(self):
        self.do_POST()


def form_fields(content_type, content):
    form = email.message_from_bytes(f"Content-Type: {content_type}\r\n\r\n".encode() + content)
    return {
        part.get_param("name", header="content-disposition"): part.get_payload(decode=True)
        for part in form.get_payload()
    }


def simulated(call):
    options = SimpleNamespace(max_batch=256, dimensions=384)
    try:
        return sim_endpoint.answer(call.path, call.body, None, options)
    except sim_endpoint.Refusal as refusal:
        return refusal.status, refusal.body


def says(content, finish_reason="stop"):
    text = content if isinstance(content, str) else json.dumps(content)
    return {
        "choices": [{"message": {"content": text}, "finish_reason": finish_reason}],
        "usage": {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110},
    }


def refuses(status, message="no", headers=None, **error):
    return status, {"error": {"message": message, **error}}, headers or {}


@dataclass
class Outcome:
    code: int
    stdout: str
    stderr: str
    folder: Path

    @property
    def results(self):
        return yaml.load((self.folder / "results.yml").read_bytes(), _YAML_LOADER)

    def score(self, metric, key=None, task="t"):
        """`value`, with the `stats` beside it."""
        results = self.results
        name = results["tasks"][task]["metrics"][metric]["result_name"]
        scores = results["results"]["tasks"][task]["metrics"][name]["scores"]
        score = scores[key or next(iter(scores))]
        return {"value": score["value"], **score["stats"]}

    def value(self, metric, key=None, task="t"):
        return self.score(metric, key, task)["value"]

    def samples(self, task="t"):
        with (self.folder / task / "samples.jsonl").open(encoding="utf-8") as lines:
            return [json.loads(line) for line in lines]

    def rankings(self):
        return {it["id"]: [hit["id"] for hit in it["passages"]] for it in self.samples()}

    def everything_written(self):
        files = [path for path in self.folder.rglob("*") if path.is_file()]
        return self.stdout + self.stderr + "".join(path.read_text("utf-8") for path in files)


def write_jsonl(path, rows):
    Path(path).write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8")


def samples_file(rows):
    write_jsonl("samples.jsonl", rows)
    return {"format": "samples", "path": "samples.jsonl"}


def beir_folder(corpus, queries, qrels, path="data"):
    Path(path, "qrels").mkdir(parents=True, exist_ok=True)
    for name, texts in (("corpus", corpus), ("queries", queries)):
        write_jsonl(f"{path}/{name}.jsonl", [{"_id": id, "text": it} for id, it in texts.items()])
    lines = [f"{q}\t{doc}\t{grade}\n" for q, docs in qrels.items() for doc, grade in docs.items()]
    Path(path, "qrels/test.tsv").write_text("query-id\tcorpus-id\tscore\n" + "".join(lines))
    return {"format": "beir", "path": path}


def fruit():
    """Each query shares a word with its one relevant document alone."""
    return beir_folder(
        {
            "a": "apples grow in orchards",
            "b": "bananas ripen in crates",
            "c": "cherries have stones",
        },
        {"q1": "apples", "q2": "bananas"},
        {"q1": {"a": 1}, "q2": {"b": 1}},
    )


def job(dataset, metrics, *, retriever=None, task=None, pipeline=None, **top):
    stages = {"retriever": {"pipeline": retriever}} if retriever else {}
    tasks = {"t": {"dataset": dataset, "metrics": metrics, **(task or {})}}
    return {"tasks": tasks, "pipeline": stages | (pipeline or {}), **top}


def model(server, model_id="sim", **settings):
    return {"api_endpoint": {"url": server.url, "model_id": model_id, **settings}}


def judges(server, **params):
    """A task's `params`, with both judges on the server."""
    llm = {"judge_llm": "sim", "judge_llm_url": server.url}
    embeddings = {"judge_embeddings": "sim", "judge_embeddings_url": server.url}
    return {"params": llm | embeddings | params}


def questions(count):
    """Samples whose queries are `question 0`, `question 1`, ..., each with an answer."""
    rows = [
        {"id": f"q{n}", "query": f"question {n}", "answer": f"answer {n}", "references": ["yes"]}
        for n in range(count)
    ]
    return samples_file(rows)


def valued(values, metrics=("returns",), rows=None, **task):
    """A job whose samples score `values`, or "skip" or "nan". `rows(n)` gives more of sample n."""
    samples = []
    for n, value in enumerate(values):
        sample = {"id": f"q{n}", "query": f"question {n}"} | (rows(n) if rows else {})
        samples.append(sample | {"metadata": sample.get("metadata", {}) | {"value": value}})
    return job(
        samples_file(samples), metrics if isinstance(metrics, dict) else [*metrics], task=task
    )
