import json
from pathlib import Path

import click


@click.command("run_eval")
@click.option("--run_config", required=True, type=click.Path(path_type=Path), help="The job file.")
@click.option("--output_dir", type=click.Path(path_type=Path), help="Where the results go.")
@click.option(
    "--set",
    "overrides",
    multiple=True,
    metavar="KEY=VALUE",
    help="Change one key of the job, such as pipeline.context_k=5. May be repeated.",
)
@click.option("--dry_run", is_flag=True, help="Check the job and estimate its cost. Sends nothing.")
@click.option("--no_cache", is_flag=True, help="Neither read nor write the cache of model calls.")
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
def run_eval(
    run_config: Path,
    output_dir: Path | None,
    overrides: tuple[str, ...],
    dry_run: bool,
    no_cache: bool,
    as_json: bool,
) -> None:
    """Run a job and score it.

    Exits with 0 when done, 2 if the job, an input or a credential is wrong, and 3 if the run is
    incomplete. Running it again repeats no answered call.
    """
    from harness.cli import INCOMPLETE, tables
    from harness.run import run_job

    results = run_job(run_config, output_dir, overrides, use_cache=not no_cache, dry_run=dry_run)
    if as_json:
        click.echo(json.dumps(results, indent=2, ensure_ascii=False))
    else:
        click.echo(tables.estimate(results) if dry_run else tables.closing(results))
    if not dry_run and not results["complete"]:
        cause = results["stopped"] or "some scores failed"
        click.echo(f"Incomplete: {cause}\nThe same command retries only what is missing.", err=True)
        raise SystemExit(INCOMPLETE)
