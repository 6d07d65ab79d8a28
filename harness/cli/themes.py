from dataclasses import asdict
from pathlib import Path

import click

from harness.cli.options import (
    PATH,
    endpoint,
    endpoint_options,
    json_text,
    no_cache_flag,
    task_option,
)
from harness.core.errors import JobError


@click.command()
@click.argument("folder", metavar="DIR", type=PATH)
@click.option(
    "--metric",
    metavar="NAME",
    help="The score to rank the themes by, such as faithfulness or citations.precision. By "
    "default, the primary score.",
)
@task_option
@click.option(
    "--count",
    type=click.IntRange(2, 100),
    metavar="N",
    help="How many themes to make. By default 7 for 100 questions, 22 for 1,000, and 50 from 5,000 on.",
)
@click.option(
    "--seed",
    type=click.IntRange(0, 2**32 - 1),
    metavar="N",
    default=0,
    show_default=True,
    help="Another number gives another grouping.",
)
@click.option(
    "--embedder",
    metavar="MODEL",
    help="The model that embeds the questions. By default, the local Xenova/all-MiniLM-L6-v2.",
)
@click.option(
    "--embedder_url", metavar="URL", help="The embedder's endpoint. Leave it out for a local model."
)
@click.option(
    "--embedder_api_key",
    metavar="VARIABLE",
    help="The environment variable that holds the embedder's key.",
)
@click.option(
    "--model",
    metavar="MODEL",
    help="A chat model that names the themes. Without one, a theme is named by its typical words.",
)
@endpoint_options("chat model")
@no_cache_flag
@click.option(
    "--json", "as_json", is_flag=True, help="Print a JSON list, with an item for each theme."
)
def themes(
    folder: Path,
    metric: str | None,
    task: str | None,
    count: int | None,
    seed: int,
    embedder: str | None,
    embedder_url: str | None,
    embedder_api_key: str | None,
    model: str | None,
    no_cache: bool,
    as_json: bool,
    **about_model: str | None,
) -> None:
    """Group a run's questions by subject, worst scores first.

    DIR is the output folder of a run. Each group is a theme. Afterwards, the run's report and
    `harness compare` also give scores for each theme.

    \b
    Examples:
      harness themes out
      harness themes out --metric faithfulness \\
          --model gpt-4.1-mini --format openai
    """
    from harness.analysis.ranking import ranked_by
    from harness.analysis.stored import read_scores, single_run
    from harness.analysis.theme_scores import scored_themes
    from harness.core.display import as_text
    from harness.core.environment import load_dotenv_files
    from harness.questions.themes import DEFAULT_EMBEDDER, find_themes
    from harness.report.themes import check_free, save_themes, theme_blocks

    if not model and (given := [name for name, value in about_model.items() if value]):
        raise click.UsageError(f"--{given[0]} needs --model")
    if embedder_url and not embedder:
        raise click.UsageError("--embedder_url needs --embedder")
    if embedder_api_key and not embedder_url:
        raise click.UsageError("--embedder_api_key needs --embedder_url")
    load_dotenv_files([Path.cwd()])
    place = {"url": embedder_url, "api_key": embedder_api_key}
    place = place if embedder_url else {"format": "local"}
    vectors = endpoint(embedder, place, "embedder_") if embedder else DEFAULT_EMBEDDER
    namer = endpoint(model, about_model) if model else None

    folder = single_run(folder)
    sheet = read_scores(folder).task(task)
    column = sheet.column(metric) if metric else ranked_by(sheet).column
    if sheet.figure(column)["value"] is None:
        raise JobError(f"no question has a score for {column.label}; name another with --metric")
    check_free(folder, sheet.name)
    queries = (row.query for row in sheet.summaries)
    found = find_themes(queries, vectors, namer, count=count, seed=seed, use_cache=not no_cache)
    save_themes(folder, sheet.name, found)
    scored = scored_themes(sheet, column, found)
    if as_json:
        click.echo(json_text(list(map(asdict, scored))))
    else:
        where = f"The themes are now slices in {folder / 'report.html'} and in `harness compare`."
        click.echo(as_text([*theme_blocks(scored, column), where]))
