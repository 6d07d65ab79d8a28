from collections import defaultdict
from dataclasses import asdict
from pathlib import Path

import click

from harness.cli.options import PATH, json_text, split_commas


@click.command()
@click.argument("baseline", type=PATH)
@click.argument("candidates", nargs=-1, type=PATH)
@click.option(
    "--metrics", multiple=True, metavar="A,B", help="Compare only these scores. By default, all."
)
@click.option(
    "--slices",
    multiple=True,
    metavar="A,B",
    help="Also compare each group of samples that share a value of these metadata fields.",
)
@click.option(
    "--primary",
    metavar="NAME",
    help="The score that decides the verdict. By default, the job's `primary`.",
)
@click.option("--markdown", is_flag=True, help="Print Markdown, for a pull request.")
@click.option(
    "--json", "as_json", is_flag=True, help="Print a JSON list, with an item for each score."
)
def compare(
    baseline: Path,
    candidates: tuple[Path, ...],
    metrics: tuple[str, ...],
    slices: tuple[str, ...],
    primary: str | None,
    markdown: bool,
    as_json: bool,
) -> None:
    """Say whether one run is better or worse than another.

    BASELINE and each of CANDIDATES is the output folder of a run. A candidate is compared with the
    baseline on the queries that both have. The folder of a job with variants stands for all its
    variants, best first.

    \b
    Examples:
      harness compare out new
      harness compare out new --primary faithfulness --slices language
      harness compare out new --markdown
    """
    from harness.analysis.stored import run_folders
    from harness.api.comparison import compare, markdown_of
    from harness.core.display import command_text

    folders = run_folders([baseline, *candidates])
    if len(folders) < 2:
        raise click.UsageError("name a candidate after the baseline")
    found = compare(
        *folders, metrics=split_commas(metrics), slices=split_commas(slices), primary=primary
    )
    if as_json:
        warned = defaultdict(list)  # the candidates' names, by warning
        for candidate in found.candidates:
            for warning in dict.fromkeys(candidate.warnings):
                warned[warning].append(candidate.name)
        for warning, names in warned.items():
            whom = (
                "every candidate" if 1 < len(names) == len(found.candidates) else ", ".join(names)
            )
            click.echo(f"warning: {whom}: {warning}", err=True)
        click.echo(json_text([asdict(row) for row in found.differences]))
    else:
        click.echo(markdown_of(found) if markdown else command_text(found))
