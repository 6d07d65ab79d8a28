"""Scores a finished run again, and writes the outcome as a run of its own."""

from collections.abc import Sequence
from pathlib import Path

from harness.analysis.stored import Run, read_run, single_run
from harness.api.run import Runs, estimate_of, new_header, task_folders, written
from harness.core.arguments import argument
from harness.core.console import collected_notes
from harness.core.errors import JobError
from harness.core.loops import run_to_end
from harness.core.progress import progress
from harness.core.records import Json, Sample
from harness.engine import provenance
from harness.engine.evaluation import launch_all
from harness.engine.finished_job import FinishedJob
from harness.engine.planning.gates import Baseline, check_baseline
from harness.engine.scoring_again import ScoringAgain
from harness.gateway.models import Gateway
from harness.gateway.session import Session
from harness.report.output import check_writable, earlier_files


def score_run(
    folder: Path,
    output: Path | None,
    metrics: object = (),
    overrides: Sequence[str] = (),
    *,
    baseline: Baseline | None = None,
    use_cache: bool = True,
    dry_run: bool = False,
) -> tuple[Json, Runs]:
    """As `run_job`. `metrics` is as a job's task has them."""
    run, header = read_run(single_run(folder)), new_header()
    if output:
        _check_apart(run, output)
        check_writable(output, run.sheets)
    elif not dry_run:
        raise JobError(f"say where the results go, with {argument('output_dir')}")
    with (
        progress("working"),
        collected_notes(header["notes"]) as notes,
    ):
        job = FinishedJob(run, metrics, overrides)
        file = job.file
        with Session(file.job.budget, use_cache=use_cache, dry_run=dry_run) as session:
            evaluation = ScoringAgain(run, job, Gateway(session, file.job, file.find), baseline)
            for plan in evaluation.plans:
                early = run.sheets[plan.name].record.get("stopped_early")
                check_baseline(plan, baseline or (Baseline() if dry_run else None), "", early)
            if baseline and output:
                baseline.check_passed(output, [""])
            if output:
                earlier_files(output, task_folders([evaluation]))
            run_to_end(session.run(launch_all([evaluation])))
            if dry_run or not output:
                return estimate_of([evaluation], file.job.budget, notes) | {"savings": {}}, {}
            start = ["score", run.name, *(["--metrics", ",".join(job.named)] if job.named else [])]
            header["command"] = provenance.command(start, output, overrides, use_cache, baseline)
            # In a history of runs, its place is that of its answers.
            header["started_at"] = run.results.get("started_at", header["started_at"])
            notes[:0] = evaluation.earlier_notes()
            return written([evaluation], header, output, baseline)


def _check_apart(run: Run[Sample], output: Path) -> None:
    folder = Path(run.name).resolve()
    if any((output / task).resolve().is_relative_to(folder) for task in ("", *run.sheets)):
        raise JobError(
            f"{run.name} is to stay as it is, so give {argument('output_dir')} a folder outside it"
        )
