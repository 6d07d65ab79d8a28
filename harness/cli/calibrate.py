from dataclasses import asdict
from pathlib import Path

import click

from harness.cli.options import FILE, PATH, draw_seed_option, json_flag, json_text, task_option
from harness.core.errors import JobError


@click.command()
@click.argument("folder", metavar="DIR", type=PATH)
@click.option(
    "--metric",
    required=True,
    metavar="NAME",
    help="The score to check, such as faithfulness or citations.precision.",
)
@click.option(
    "--labels",
    required=True,
    type=PATH,
    help="The file of people's labels. `harness label` makes a page that saves one.",
)
@click.option(
    "--baseline",
    type=PATH,
    metavar="DIR",
    help="A run in which another judge scored the same answers, to say which judge is better.",
)
@click.option(
    "--examples",
    type=FILE,
    help="Also set some labels aside in this new .csv file. Name it as a task's "
    "params.judge_examples, and the judge is shown those that it got wrong.",
)
@task_option
@click.option(
    "--draw",
    type=click.IntRange(min=1),
    metavar="N",
    help="Check nothing yet: write N random samples to the --labels file, for people to fill in.",
)
@draw_seed_option(help="With --draw, another number draws other samples.")
@click.option(
    "--threshold",
    type=float,
    help="The score that separates a pass from a fail. By default, the middle of the scale.",
)
@json_flag
def calibrate(
    folder: Path,
    metric: str,
    labels: Path,
    baseline: Path | None,
    examples: Path | None,
    task: str | None,
    draw: int | None,
    seed: int,
    threshold: float | None,
    as_json: bool,
) -> None:
    """Check a judge's scores against people's labels.

    DIR is the output folder of a run. The command says how well the judge agrees with the labels,
    and corrects the run's mean for the judge's errors. The result also goes into the run's
    report.html.

    \b
    Examples:
      harness calibrate out --metric faithfulness --labels labels.csv
      harness calibrate out --metric faithfulness --labels labels.csv \\
          --examples examples.csv
      harness calibrate new --metric faithfulness --labels labels.csv \\
          --baseline out
    """
    from harness.analysis.calibration import LabelledRun
    from harness.analysis.labels import HEADER, draw_samples, row_to_label
    from harness.analysis.stored import read_run
    from harness.core.display import command_text
    from harness.files.spreadsheet import csv_lines
    from harness.report.calibrations import add_to_report
    from harness.report.writing import write_files

    if draw and (baseline or examples):
        raise JobError("--baseline and --examples need labels that are filled in; leave out --draw")
    for flag, path in (("--draw", labels if draw else None), ("--examples", examples)):
        if path and (path.exists() or path.suffix.lower() != ".csv"):
            raise JobError(f"{path}: {flag} writes a new .csv file, and overwrites none")
    run = read_run(folder)
    sheet = run.task(task)
    column = sheet.column(metric)
    if draw:
        rows = [
            row_to_label(sample, column, seed) for sample in draw_samples(sheet, column, draw, seed)
        ]
        write_files(labels.parent, {labels.name: csv_lines(HEADER, rows)})
        click.echo(
            f"Wrote {len(rows):,} samples to {labels}. Fill in `label` from the top, with "
            f"your own score from {column.scale.low:g} to {column.scale.high:g}, and skip no row. "
            "Then run this again without --draw."
        )
        return
    labelled = LabelledRun(
        sheet, column, labels, threshold, read_run(baseline) if baseline else None
    )
    found = labelled.calibration()
    click.echo(json_text(asdict(found)) if as_json else command_text(found))
    add_to_report(run, column, found)
    if examples:
        lines, count, shown = labelled.example_lines()
        write_files(examples.parent, {examples.name: lines})
        click.echo(
            f"\nSet {count:,} labels aside in {examples}. Name it as the task's params.judge_examples, "
            f"and the judge is shown those that it got wrong ({shown}).",
            err=as_json,
        )
