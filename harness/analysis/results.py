"""What `results.yml` and `matrix.yml` hold."""

from collections.abc import Mapping, Sequence

from pydantic_core import to_jsonable_python

from harness.analysis.baseline_link import baseline_record
from harness.analysis.comparison import compare_runs
from harness.analysis.diagnosis import diagnosis_record
from harness.analysis.feedback import feedback_record
from harness.analysis.gates import gate_results
from harness.analysis.ranking import ranking
from harness.analysis.recommendation import recommendation, unjudged_cautions
from harness.analysis.sheet import Mask, SampleSummary, Sheet
from harness.analysis.stored import FORMAT_VERSION, Run
from harness.core.records import Json, Sample
from harness.job.schema import Task

_SPENT = ("calls", "prompt_tokens", "completion_tokens", "estimated_cost_usd")


def summarise(
    name: str,
    record: Json,
    sheets: dict[str, Sheet[Sample]],
    tasks: Mapping[str, Task],
    baseline: Run[SampleSummary] | None,
) -> Run[Sample]:
    """Add the figures, the gates and the diagnosis to the `record` of what ran."""
    sheets = {task: sheets[task] for task in tasks}  # in the job's order
    whole = all(sheet.record["complete"] for sheet in sheets.values())
    gates = [gate_results(tasks[task], sheet, baseline) for task, sheet in sheets.items()]
    results = {
        **{key: record[key] for key in ("command", "config", "git_hash")},
        "results": {"groups": {}, "tasks": {task: _figures(sheets[task]) for task in sheets}},
        "target": record["target"],
        "usage": record["usage"],
        "gates": [result for task_results in gates for result in task_results],
        "versions": record["versions"],
        "inputs": record["inputs"],
        "format_version": FORMAT_VERSION,
        "complete": whole and not record["stopped"],
        **{key: record[key] for key in ("stopped", "notes", "run_id", "started_at")},
        **{key: record[key] for key in ["scored_again"] if key in record},
    }
    run = Run(name, results, sheets)
    if baseline:
        (candidate,) = compare_runs(baseline, [run])
        results["verdicts"] = to_jsonable_python(candidate.verdicts)
        results["baseline"] = baseline_record(baseline, candidate, record["config"]["output_dir"])
    # Feedback is on what production answered, so it says nothing about answers made anew.
    rated = {
        task: feedback_record(own)
        for task, own in sheets.items()
        if not own.record.get("regenerated")
    }
    if any(rated.values()):
        results["feedback"] = {task: found for task, found in rated.items() if found}
    results["diagnosis"] = {task: diagnosis_record(run.diagnoses[task]) for task in sheets}
    results["tasks"] = {task: sheet.record for task, sheet in sheets.items()}
    return run


def summarise_matrix(runs: Sequence[Run[Sample]], output_dir: str) -> Json:
    first, every = runs[0].results, [run.results for run in runs]
    rankings = {task: ranking(task, runs) for task in runs[0].sheets}
    advice = recommendation(runs, rankings)
    chosen = next((run.results for run in runs if run.name == advice["recommended"]), {})
    return {
        "command": first["command"],
        "output_dir": output_dir,
        **advice,
        "cautions": unjudged_cautions(runs, advice["recommended"]),
        **({"verdicts": chosen["verdicts"]} if "verdicts" in chosen else {}),
        "ranking": rankings,
        "gates": [{"variant": run.name, **gate} for run in runs for gate in run.results["gates"]],
        "index_overlaps": [
            {"variant": run.name, "task": task, **sheet.record["index_overlap"]}
            for run in runs
            for task, sheet in run.sheets.items()
            if sheet.record["index_overlap"]
        ],
        "contexts": [
            {
                "variant": run.name,
                "task": task,
                "top_k": sheet.record["top_k"],
                **sheet.mean_context,
            }
            for run in runs
            for task, sheet in run.sheets.items()
            if any(other.sheets[task].record["chunks"] for other in runs)
        ],
        "spent": total_spent([results["usage"] for results in every]),
        "format_version": FORMAT_VERSION,
        "complete": all(results["complete"] for results in every),
        "stopped": next(filter(None, (results["stopped"] for results in every)), None),
        **{key: first[key] for key in ("notes", "run_id", "started_at")},
    }


def total_spent(usages: Sequence[Json]) -> Json:
    amounts = {key: [usage["total"][key] for usage in usages] for key in _SPENT}
    return {key: None if None in parts else round(sum(parts), 8) for key, parts in amounts.items()}


def _figures(sheet: Sheet[Sample]) -> Json:
    slices = {
        field: {value: _scores(sheet, among) for value, among in sheet.slices(field).items()}
        for field in sheet.record["slices"]
    }
    return _scores(sheet, None) | ({"slices": slices} if slices else {})


def _scores(sheet: Sheet[Sample], among: Mask | None) -> Json:
    metrics: Json = {}
    for column in sheet.columns:
        name = sheet.record["metrics"][column.metric]["result_name"]
        metrics.setdefault(name, {"scores": {}})["scores"][column.key] = sheet.figure(column, among)
    return {"metrics": metrics}
