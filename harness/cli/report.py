from pathlib import Path

import click

from harness.cli.options import FILE, PATH, split_commas

_folders = click.argument("folders", metavar="DIR...", nargs=-1, required=True, type=PATH)


@click.command()
@_folders
@click.option(
    "--output", type=FILE, default="report.html", show_default=True, help="The page to write."
)
def report(folders: tuple[Path, ...], output: Path) -> None:
    """Write one HTML report about one or more runs.

    Each DIR is the output folder of a run. The first is the baseline, and the others are compared
    with it. A single run needs no such command: its folder already has a report.html.

    \b
    Example:
      harness report out new --output comparison.html
    """
    from harness.analysis.stored import read_matrix, read_run, run_folders
    from harness.report.page import page
    from harness.report.writing import write_files

    runs = [read_run(folder) for folder in run_folders(folders)]
    matrix = read_matrix(folders[0]) if len(folders) == 1 else None
    write_files(output.parent, {output.name: [page(runs, matrix)]})
    click.echo(f"Wrote {output}.")


@click.command()
@_folders
@click.option(
    "--metrics",
    multiple=True,
    metavar="A,B",
    help="The scores to draw. By default, the first score of each metric.",
)
@click.option(
    "--output",
    type=FILE,
    default="plot.png",
    show_default=True,
    help="The .png or .svg file to write.",
)
def plot(folders: tuple[Path, ...], metrics: tuple[str, ...], output: Path) -> None:
    """Draw the scores of one or more runs as an image.

    Each DIR is the output folder of a run.

    \b
    Example:
      harness plot out new --metrics evidence_recall,token_f1 --output plot.svg
    """
    from harness.analysis.stored import read_scores, run_folders
    from harness.report.plot import save_plot

    # As in open-rag-eval, `--metrics a b` lists several; click takes the later ones for folders.
    names = [path for path in folders[1:] if metrics and not path.exists() and len(path.parts) == 1]
    folders_only = run_folders([path for path in folders if path not in names])
    save_plot([*map(read_scores, folders_only)], split_commas([*metrics, *map(str, names)]), output)
    click.echo(f"Wrote {output}.")
