"""Four ragas metrics on 100 samples: through the harness's gateway, and by ragas alone."""

import subprocess
import tempfile
import time
from pathlib import Path

from common import (
    Json,
    Workspace,
    counters,
    judged_job,
    peer,
    scores,
    show,
    simulated_endpoint,
    write_xquad_rows,
)

WORKERS = 16  # for both. It is the default of ragas.
METRICS = [
    "rag_faithfulness",
    "rag_answer_relevancy",
    "rag_context_precision",
    "rag_context_recall",
]


def answered(url: str) -> int:
    counts = counters(url)
    return int(counts.get("chat_answered", 0) + counts.get("other_answered", 0))


def load(url: str) -> Json:
    counts = counters(url)
    refused = round(counts.get("status_429", 0) / counts["requests"], 3)
    return {
        "requests": counts["requests"],
        "refused": refused,
        "utilisation": counts["utilisation"],
    }


def side_by_side(rows: Path, *options: object) -> None:
    with simulated_endpoint(*options) as url:
        job = judged_job(rows, url, METRICS)
        for task in job["tasks"].values():
            task["params"]["judge_max_workers"] = WORKERS
        seconds, results = Workspace(job).run()
        lost = sum(score["stats"]["count"] - score["stats"]["scored"] for score in scores(results))
        ours = {"wall_s": seconds, "lost": lost, **load(url)}
    with simulated_endpoint(*options) as url:
        theirs = peer("ragas_peer.py", rows, url, WORKERS) | load(url)
    show(endpoint=" ".join(map(str, options)), harness=ours, ragas=theirs)


def estimate_then_kill(rows: Path) -> None:
    with simulated_endpoint("--latency", 0.2, "--capacity", 32) as url:
        calm = Workspace(judged_job(rows, url, METRICS))
        estimate = calm.run("--dry_run")[1]["usage"]["total"]
        sent_by_dry_run = counters(url).get("requests", 0)
        undisturbed = scores(calm.run()[1])
        calls, counts = answered(url), counters(url)
        tokens = counts["chat_prompt_tokens"] + counts["other_prompt_tokens"]
        show(
            dry_run={
                "requests": sent_by_dry_run,
                **{k: estimate[k] for k in ("calls", "prompt_tokens")},
            },
            real={"calls": calls, "prompt_tokens": tokens},
        )
    with simulated_endpoint("--latency", 0.2, "--capacity", 32) as url:
        killed = Workspace(judged_job(rows, url, METRICS))
        with subprocess.Popen(killed.command, env=killed.env, stderr=subprocess.DEVNULL) as process:
            while answered(url) < calls / 2 and process.poll() is None:
                time.sleep(0.02)
            process.kill()
        time.sleep(0.5)  # the server finishes the calls that were in flight
        before, in_flight = answered(url), counters(url)["peak_in_flight"]
        resumed = scores(killed.run()[1])
        after = answered(url)
        killed.run()
        show(
            answered_before_kill=before,
            most_in_flight=in_flight,
            calls_repeated=after - calls,
            scores_equal=resumed == undisturbed,
            calls_of_third_run=answered(url) - after,
        )


with tempfile.TemporaryDirectory() as folder:
    data = Path(folder, "rows.jsonl")
    write_xquad_rows(data)
    side_by_side(data, "--fault-rate", 0.1)
    side_by_side(data, "--latency", 0.2, "--capacity", 8)
    estimate_then_kill(data)
