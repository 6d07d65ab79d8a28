import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from harness.cli.options import (
    GATE_FAILED,
    INCOMPLETE,
    PATH,
    force_baseline_flag,
    json_text,
    no_cache_flag,
)


@click.command("run_eval")
@click.option(
    "--run_config", required=True, type=PATH, help="The job file. `harness init` writes one."
)
@click.option(
    "--output_dir",
    type=PATH,
    metavar="DIR",
    help="The folder for the results. An earlier run in it is replaced.",
)
@click.option(
    "--set",
    "overrides",
    multiple=True,
    metavar="KEY=VALUE",
    help="Change one key of the job for this run, such as pipeline.context_k=5. May be repeated.",
)
@click.option(
    "--baseline",
    metavar="DIR",
    help="The output folder of an earlier run, to say whether this one is better or worse. A "
    "job with a max_drop gate needs it; pass `none` on its first run.",
)
@force_baseline_flag
@click.option(
    "--dry_run",
    is_flag=True,
    help="Check the job and estimate its cost. No request is sent.",
)
@click.option(
    "--batch",
    is_flag=True,
    help="Send the judge's calls through the provider's batch API. That costs half as much, and "
    "may take a day.",
)
@click.option(
    "--no_wait",
    is_flag=True,
    help="With --batch, submit the calls and exit with 3. Run the same command later to collect "
    "the replies.",
)
@no_cache_flag
@click.option(
    "--scheduler",
    metavar="ADDRESS",
    help="Embed, generate and score on a Dask cluster, such as tcp://scheduler:8786.",
)
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
def run_eval(
    run_config: Path,
    output_dir: Path | None,
    overrides: tuple[str, ...],
    baseline: str | None,
    force_baseline: bool,
    dry_run: bool,
    batch: bool,
    no_wait: bool,
    no_cache: bool,
    scheduler: str | None,
    as_json: bool,
) -> None:
    """Run a job: retrieve, answer, score, and write a report.

    The output folder gets report.html, results.yml and every sample's scores. If a run is
    interrupted, run the same command again: the model calls that it made are in the cache.

    \b
    Exit codes:
      0  the run is complete, and its gates (limits on scores) hold
      1  a gate does not hold
      2  the job, an input or a credential is wrong
      3  the run is incomplete

    \b
    Examples:
      harness run_eval --run_config job.yml --output_dir out
      harness run_eval --run_config job.yml --dry_run
      harness run_eval --run_config job.yml --output_dir new --baseline out \\
          --set pipeline.context_k=5
    """
    if no_wait and not batch:
        raise click.UsageError("--no_wait needs --batch")
    if batch and no_cache:
        raise click.UsageError("--batch keeps its replies in the cache, so leave out --no_cache")
    if batch and scheduler:
        raise click.UsageError("--batch does not run on a cluster, so leave out --scheduler")
    from harness.api.run import run_job
    from harness.engine.planning.gates import Baseline
    from harness.gateway.batch_api.rounds import BatchesRunningError
    from harness.report.usage import amount_text

    against = Baseline.named(baseline, force_baseline) if baseline else None
    try:
        with redirect_stdout(sys.stderr):  # a print in the user's code must not spoil the results
            results, _ = run_job(
                run_config,
                output_dir,
                overrides,
                baseline=against,
                use_cache=not no_cache,
                dry_run=dry_run,
                scheduler=scheduler,
                batch=batch,
                wait=not no_wait,
            )
    except BatchesRunningError as running:
        if as_json:
            bill = {"spent": running.spent, "spent_in_all": running.spent_in_all}
            click.echo(json_text({"complete": False, "waiting": str(running), **bill}))
        click.echo(
            f"Waiting: {running}.\n"
            f"Spent now: {amount_text(running.spent)}. "
            f"So far: {amount_text(running.spent_in_all)}. A batch counts once it is collected.\n"
            "Run the same command again to collect.",
            err=True,
        )
        raise SystemExit(INCOMPLETE) from None
    show_and_exit(results, as_json, dry_run)


def show_and_exit(results: dict[str, Any], as_json: bool, dry_run: bool) -> None:
    from harness.report.summary import summary
    from harness.report.usage import estimate

    if as_json:
        click.echo(json_text(results))
    else:
        click.echo(estimate(results) if dry_run else summary(results))
    if not dry_run and not results["complete"]:
        cause = results["stopped"] or "some scores failed"
        click.echo(
            f"Incomplete: {cause}\nRun the same command again; cached calls cost nothing.", err=True
        )
        raise SystemExit(INCOMPLETE)
    if broken := sum(not gate["holds"] for gate in results.get("gates", ())):
        click.echo(f"Gates that do not hold: {broken} of {len(results['gates'])}.", err=True)
        raise SystemExit(GATE_FAILED)
