"""Takes a job through the engine and the analysis, and writes its output folder."""

import asyncio
import uuid
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from harness.analysis.rescoring import with_shared_grades
from harness.analysis.results import summarise, summarise_matrix, total_spent
from harness.analysis.stored import KEPT_BASELINE, Run, best_first
from harness.api.batch import billed, check_repeatable, in_rounds
from harness.api.savings import batch_saving, one_pass_saving, price_as_batches
from harness.core.arguments import argument
from harness.core.console import collected_notes, note
from harness.core.errors import JobError
from harness.core.loops import run_to_end
from harness.core.progress import progress
from harness.core.records import Json, Sample
from harness.engine import provenance
from harness.engine.evaluation import Evaluation, launch_all
from harness.engine.planning.gates import Baseline, check_baseline, check_one_opponent
from harness.engine.planning.retriever import Indexes
from harness.engine.planning.unjudged import check_one_rule
from harness.engine.resumption import Resumption, job_key
from harness.gateway.models import Gateway
from harness.gateway.session import Session
from harness.job.file import JobFile
from harness.job.matrix import variants
from harness.job.schema import Budget
from harness.job.source import Source
from harness.report.output import TaskFolder, check_writable, earlier_files, write_output

if TYPE_CHECKING:
    from harness.engine.cluster.driver import Cluster

Runs = dict[str, Run[Sample]]  # by variant


def run_job(
    source: Source | Path,
    output: Path | None,
    overrides: Sequence[str] = (),
    *,
    baseline: Baseline | None = None,
    use_cache: bool = True,
    dry_run: bool = False,
    scheduler: str | None = None,
    batch: bool = False,
    wait: bool = True,
) -> tuple[Json, Runs]:
    """What `results.yml` or `matrix.yml` holds, and the runs. A dry run gives its estimate."""
    header, file = new_header(), JobFile(source, overrides)
    files, job = variants(file), file.job
    output = output or (Path(job.output_dir) if job.output_dir else None)
    if not output and not dry_run:
        raise JobError(f"say where the results go, with {argument('output_dir')}")
    for variant in files if output else ():
        check_writable(Path(output or "", variant), job.tasks)
    with (
        progress("working"),
        collected_notes(header["notes"]) as notes,
        Session(
            job.budget,
            use_cache=use_cache,
            dry_run=dry_run,
            batch=batch,
            job=job_key(file.path, output),
        ) as session,
        Indexes() as indexes,
    ):
        resumption = Resumption(session.cache, files.values(), output)
        gateways = {
            name: Gateway(session, own.job, own.find, resumption.id) for name, own in files.items()
        }
        cluster = _cluster(scheduler, files, gateways) if scheduler and not dry_run else None
        evaluations: list[Evaluation] = []

        @progress("preparing")
        def plan_all() -> None:
            evaluations.clear()
            indexes.close()
            for name, own in files.items():
                gateways[name].start_again()
                workers = cluster.workers(name) if cluster else None
                evaluations.append(Evaluation(own, gateways[name], indexes, name, workers))
                for plan in evaluations[-1].plans:
                    check_baseline(plan, baseline or (Baseline() if dry_run else None), name)

        plan_all()
        if batch:
            check_repeatable(evaluations, wait)
        for check in (check_one_rule, check_one_opponent):
            check([plan for each in evaluations for plan in each.plans])
        if baseline and output:
            baseline.check_passed(output, files)
        if output:
            earlier_files(output, task_folders(evaluations))

        async def launch() -> None:
            await session.run(launch_all(evaluations, baseline))

        with resumption.attempt():
            rounds = partial(in_rounds, session, launch, plan_all, wait)
            with billed(session, evaluations):
                run_to_end(cluster.while_connected(rounds) if cluster else rounds())
            resumption.review(evaluations)
            if dry_run or output is None:
                meters = [meter for gateway in gateways.values() for meter in gateway.meters]
                again = partial(
                    run_job, source, output, use_cache=use_cache, dry_run=True, batch=batch
                )
                price_as_batches(meters if batch else ())
                estimate = estimate_of(evaluations, job.budget, notes)
                saved = one_pass_saving(evaluations, overrides, estimate, lambda it: again(it)[0])
                return estimate | {"savings": saved | batch_saving(() if batch else meters)}, {}
            start = ["run_eval", "--run_config", str(file.path)]
            command = provenance.command(start, output, overrides, use_cache, baseline)
            command += " --batch" * batch
            return written(evaluations, header | {"command": command}, output, baseline)


async def score_samples(source: Source, use_cache: bool) -> tuple[Json, Runs]:
    """For a job that brings its samples. No file is written but the cache."""
    header, file = new_header(), JobFile(source, datasets=False)
    with (
        progress("working"),
        collected_notes(header["notes"]),
        Session(file.job.budget, use_cache=use_cache) as session,
    ):
        # In a thread, since loading a model would block the caller's event loop.
        gateway = Gateway(session, file.job, file.find)
        evaluation = await asyncio.to_thread(Evaluation, file, gateway, Indexes())
        await session.run(launch_all([evaluation]))
        run = await asyncio.to_thread(_summarised, evaluation, header, None, None)
    return run.results, {"": run}


def new_header() -> Json:
    """What the results of all variants of one command have in common."""
    now = datetime.now(UTC).isoformat(timespec="seconds")
    return {"command": None, "run_id": uuid.uuid4().hex, "started_at": now, "notes": []}


@progress("writing the results")
def written(
    evaluations: Sequence[Evaluation], header: Json, output: Path, baseline: Baseline | None
) -> tuple[Json, Runs]:
    for task in evaluations[0].sheets:
        sheets = with_shared_grades([each.sheets[task] for each in evaluations])
        for evaluation, sheet in zip(evaluations, sheets, strict=True):
            evaluation.sheets[task] = sheet
    runs = {each.variant: _summarised(each, header, output, baseline) for each in evaluations}
    matrix = None if "" in runs else summarise_matrix(list(runs.values()), str(output))
    summary = matrix or runs[""].results
    passed = summary["complete"] and all(gate["holds"] for gate in summary["gates"])
    records = (sheet.record for run in runs.values() for sheet in run.sheets.values())
    is_short = any("stopped_early" in record for record in records)
    kept = baseline.among(output, runs) if baseline and (is_short or not passed) else {}
    if kept:
        note(
            f"this run {'stopped early' if passed else 'did not pass'}, so the earlier one stays "
            f"the baseline, in {KEPT_BASELINE}. To start afresh from these scores, run once with "
            + argument("baseline", "none")
        )
    write_output(output, runs, matrix, task_folders(evaluations), kept)
    return summary, {name: runs[name] for name in best_first(matrix)} if matrix else runs


def task_folders(evaluations: Sequence[Evaluation]) -> list[TaskFolder]:
    return [
        TaskFolder(each.variant, plan.name, [s.name for s in plan.scorers], each.texts(plan))
        for each in evaluations
        for plan in each.plans
    ]


def _summarised(
    evaluation: Evaluation, header: Json, output: Path | None, baseline: Baseline | None
) -> Run[Sample]:
    folder = str(output / evaluation.variant) if output else None
    record, name = header | evaluation.record(folder), evaluation.variant or folder or "run"
    old = baseline.run(evaluation.variant) if baseline else None
    return summarise(name, record, evaluation.sheets, evaluation.file.job.tasks, old)


def _cluster(address: str, files: dict[str, JobFile], gateways: dict[str, Gateway]) -> "Cluster":
    if not find_spec("distributed"):
        raise JobError("--scheduler needs the dask extra: pip install 'rag-harness[dask]'")
    from harness.engine.cluster.driver import Cluster

    return Cluster(address, files, gateways)


def estimate_of(evaluations: Sequence[Evaluation], budget: Budget, notes: list[str]) -> Json:
    usages = {evaluation.variant: evaluation.usage() for evaluation in evaluations}
    total = total_spent(list(usages.values()))
    expected = {
        "calls": total["calls"],
        "tokens": total["prompt_tokens"] + total["completion_tokens"],
        "usd": total["estimated_cost_usd"] or 0,
    }
    for unit, limit in budget.model_dump(exclude_none=True).items():
        if expected[unit] > limit:
            note(f"budget.{unit} is {limit:g}, so a real run would probably stop before the end")
    samples = {}
    for plan in evaluations[0].plans:
        scored = evaluations[0].sheets[plan.name].rows
        samples[plan.name] = len(scored)
        if all(sample.error for sample in scored):
            note(f"{plan.name}: every sample failed, so the estimate is too low: {scored[0].error}")
    usage = {"usage": usages[""]} if "" in usages else {"variants": usages, "spent": total}
    return {"samples": samples, **usage, "notes": notes}
