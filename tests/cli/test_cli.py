import json
import subprocess
import sys
from pathlib import Path

from support import fruit, job, model, questions


def python(code):
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout


def test_help_imports_no_heavy_library():
    loaded = python(
        "import sys, harness.cli; harness.cli.cli(['-h'], standalone_mode=False); print(*sys.modules)"
    )
    assert "run_eval" in loaded
    assert not {"numpy", "pydantic", "aiohttp", "scipy", "ragas", "haystack"} & set(loaded.split())


def test_a_job_imports_only_what_it_names():
    Path("job.yml").write_text(json.dumps(job(questions(1), ["exact_match"])))
    run = "harness.cli.cli('run_eval --run_config job.yml --output_dir out'.split(), standalone_mode=False)"
    loaded = set(python(f"import sys, harness.cli; {run}; print(*sys.modules)").split())
    assert "harness.plugins.metrics.matching" in loaded
    assert (
        not {
            "ragas",
            "haystack",
            "pymilvus",
            "onnxruntime",
            "scipy.stats",
            "harness.plugins.metrics.evidence",
        }
        & loaded
    )


def test_ls_lists_built_ins_third_parties_and_what_is_broken(command):
    listed = json.loads(command("ls", "--json").stdout)
    metrics = {item["name"]: item for item in listed["metrics"]}
    assert sum(name.startswith("rag_") for name in metrics) == 11
    assert metrics["rag_faithfulness"]["needs"] == ["query", "answer", "contexts", "judge"]
    assert metrics["answer_length"]["package"] == "third-party 1.2"
    assert [name for name, item in metrics.items() if "BROKEN" in item["summary"]] == [
        "broken",
        "undeclared",
    ]
    assert "run_file" in command("ls").stdout


def test_init_writes_a_job_that_runs_and_overwrites_nothing(command):
    assert command("init", "demo").code == 0
    arguments = ["--run_config", "demo/job.yml", "--output_dir", "out"]
    outcome = command("run_eval", *arguments, "--set", "pipeline.retriever.pipeline.type=bm25")
    assert outcome.value("evidence_recall", task="island") > 0.5
    again = command("init", "demo")
    assert (again.code, "already exists" in again.stderr) == (2, True)


def test_json_goes_to_stdout_and_progress_to_stderr(run):
    outcome = run(job(fruit(), ["retriever_map"], retriever={"type": "bm25"}), "--json")
    assert json.loads(outcome.stdout) == outcome.results
    assert "running 1 task, 2 samples\n" in outcome.stderr


def test_a_new_run_leaves_no_stale_file(run, server):
    run(job(fruit(), ["retriever_map"], retriever={"type": "bm25"}))
    Path("out/t/mine.txt").touch()
    run(job(questions(1), ["exact_match"], target=model(server)))
    assert not {"run.trec", "qrels.trec"} & {path.name for path in Path("out/t").iterdir()}
    assert Path("out/t/mine.txt").exists()
