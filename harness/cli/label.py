import shlex
from pathlib import Path

import click

from harness.cli.options import FILE, PATH, draw_seed_option, task_option
from harness.core.errors import JobError


@click.command()
@click.argument("folder", metavar="DIR", type=PATH)
@click.option(
    "--metric",
    required=True,
    metavar="NAME",
    help="The score to label, such as faithfulness or citations.precision.",
)
@task_option
@click.option(
    "--draw",
    type=click.IntRange(min=1),
    default=100,
    show_default=True,
    metavar="N",
    help="How many random samples the page has.",
)
@draw_seed_option(help="Another number draws other samples.")
@click.option(
    "--question",
    help="Your own question to ask about each sample. Yes must mean the score's highest value.",
)
@click.option(
    "--output", type=FILE, default="label.html", show_default=True, help="The page to write."
)
def label(
    folder: Path,
    metric: str,
    task: str | None,
    draw: int,
    seed: int,
    question: str | None,
    output: Path,
) -> None:
    """Write a page on which people label a run's samples.

    DIR is the output folder of a run. The page is one file, needs no network, and does not show
    what the judge said. It saves a file of labels, which `harness calibrate` reads.

    \b
    Example:
      harness label out --metric faithfulness --draw 50
    """
    from harness.analysis.labels import draw_samples
    from harness.analysis.stored import read_run
    from harness.report.label_page import MARK, SAVED_AS, label_page
    from harness.report.writing import write_files

    if output.exists() and MARK not in output.read_bytes():
        raise JobError(f"{output} is not a page for labelling; name another file with --output")
    run = read_run(folder)
    sheet = run.task(task)
    column = sheet.column(metric)
    samples = draw_samples(sheet, column, draw, seed)
    page = label_page(run, sheet.name, column, samples, seed, question)
    write_files(output.parent, {output.name: [page]})
    words = [str(folder), "--metric", metric, *(["--task", task] if task else [])]
    click.echo(
        f"Wrote {output}, with {len(samples):,} samples. Open it in a browser, or send it to a "
        f"colleague. It saves {SAVED_AS}; then run:\n"
        f"  harness calibrate {shlex.join(words)} --labels {SAVED_AS}"
    )
