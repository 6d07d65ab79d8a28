import sys
from contextlib import redirect_stdout
from pathlib import Path

import click

from harness.cli.options import PATH, force_baseline_flag, no_cache_flag, split_commas
from harness.cli.run_eval import show_and_exit


@click.command()
@click.argument("folder", metavar="DIR", type=PATH)
@click.option(
    "--output_dir",
    type=PATH,
    metavar="NEW",
    help="The folder for the new results. DIR is not changed.",
)
@click.option(
    "--metrics",
    multiple=True,
    metavar="A,B",
    help="The metrics to add, or to score again. The run's other scores are kept.",
)
@click.option(
    "--set",
    "overrides",
    multiple=True,
    metavar="KEY=VALUE",
    help="Change a key of the run's job: a judge, a metric's params or a gate. May be repeated.",
)
@click.option(
    "--baseline",
    metavar="DIR",
    help="The output folder of an earlier run, for the verdict, max_drop gates and the metric "
    "`preference`. Pass `none` to skip the max_drop limits.",
)
@force_baseline_flag
@click.option("--dry_run", is_flag=True, help="Estimate the cost. No request is sent.")
@no_cache_flag
@click.option("--json", "as_json", is_flag=True, help="Print the results as JSON.")
def score(
    folder: Path,
    output_dir: Path | None,
    metrics: tuple[str, ...],
    overrides: tuple[str, ...],
    baseline: str | None,
    force_baseline: bool,
    dry_run: bool,
    no_cache: bool,
    as_json: bool,
) -> None:
    """Score a finished run with other metrics or another judge.

    DIR is the output folder of that run. Its stored answers and passages are scored, so nothing is
    retrieved or generated again. The exit codes are the same as for run_eval.

    \b
    Examples:
      harness score out --output_dir more --metrics faithfulness,answered
      harness score out --output_dir strict \\
          --set tasks.support.params.judge_llm=gpt-4.1
      harness score new --output_dir judged --metrics preference --baseline out
    """
    from harness.api.score import score_run
    from harness.engine.planning.gates import Baseline

    with redirect_stdout(sys.stderr):  # a print in the user's code must not spoil the results
        results, _ = score_run(
            folder,
            output_dir,
            split_commas(metrics),
            overrides,
            baseline=Baseline.named(baseline, force_baseline) if baseline else None,
            use_cache=not no_cache,
            dry_run=dry_run,
        )
    show_and_exit(results, as_json, dry_run)
