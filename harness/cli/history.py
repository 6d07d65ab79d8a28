from dataclasses import asdict
from pathlib import Path

import click

from harness.cli.options import FILE, PATH, json_text, split_commas


@click.command()
@click.argument("folders", metavar="DIR...", nargs=-1, required=True, type=PATH)
@click.option(
    "--metrics", "--metric", multiple=True, metavar="A,B", help="Follow only these scores."
)
@click.option("--output", type=FILE, help="Also draw a chart, in a .png or .svg file.")
@click.option(
    "--json",
    "as_json",
    is_flag=True,
    help="Print a JSON list, with an item for each run and score.",
)
def history(
    folders: tuple[Path, ...], metrics: tuple[str, ...], output: Path | None, as_json: bool
) -> None:
    """Follow scores over many runs, and say when they changed.

    Each DIR is the output folder of a run. The runs are sorted by the time at which they started.
    Each is compared with the run before it, on the queries that both have.

    \b
    Example:
      harness history runs/* --output history.png
    """
    from harness.analysis.history import history_of
    from harness.core.display import as_text
    from harness.report.history import history_blocks, shown_series

    names = split_commas(metrics)
    # `runs/*` also finds files, such as the chart from last time.
    folders = tuple(path for path in folders if not path.is_file() or path.name == "results.yml")
    is_unfinished = {path for path in folders if path.is_dir() and not any(path.glob("*.yml"))}
    for path in sorted(is_unfinished):
        click.echo(f"note: {path} is left out, since it holds no results.yml", err=True)
    folders = tuple(path for path in folders if path not in is_unfinished)
    found = history_of(folders, names)
    if output:
        from harness.report.plot import save_history

        save_history(found.runs, shown_series(found, bool(names)), output)
    if as_json:
        click.echo(json_text(list(map(asdict, found.points))))
    else:
        click.echo(as_text(history_blocks(found, bool(names))))
    if output:
        click.echo(f"Wrote {output}.", err=as_json)
