"""What the commands share: options and exit codes."""

import json
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from harness.core.errors import JobError

if TYPE_CHECKING:
    from harness.job.schema import Endpoint

GATE_FAILED, REFUSED, INCOMPLETE = 1, 2, 3
PATH, FILE = click.Path(path_type=Path), click.Path(path_type=Path, dir_okay=False)
json_flag = click.option("--json", "as_json", is_flag=True, help="Print JSON in place of text.")
task_option = click.option(
    "--task", metavar="NAME", help="Which of the job's tasks. Needed only if it has several."
)
force_baseline_flag = click.option(
    "--force_baseline",
    is_flag=True,
    help="Use the baseline even if it has other queries, other labels or another judge.",
)
no_cache_flag = click.option(
    "--no_cache", is_flag=True, help="Make every model call afresh, and store none in the cache."
)


# `label` and `calibrate --draw` must draw the same samples from the same seed.
draw_seed_option = partial(
    click.option, "--seed", type=click.IntRange(min=0), metavar="N", default=0, show_default=True
)


def endpoint_options(model: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Those that `endpoint` reads. `model` is what their help calls the model."""
    url = click.option("--url", metavar="URL", help=f"The {model}'s endpoint.")
    provider = click.option(
        "--format",
        metavar="NAME",
        help=f"The {model}'s provider, such as openai or anthropic, in place of --url.",
    )
    key = click.option(
        "--api_key",
        metavar="VARIABLE",
        help=f"The environment variable that holds the {model}'s key.",
    )
    return lambda command: url(provider(key(command)))


def endpoint(model: str, options: Mapping[str, Any], prefix: str = "") -> "Endpoint":
    """A model from the options that describe it. On the command line, their names have `prefix`."""
    from pydantic import ValidationError

    from harness.job.schema import Endpoint

    if not (options.get("url") or options.get("format")):
        raise click.UsageError("say where the model is, with --url or with --format openai")
    try:
        return Endpoint(model_id=model, **options)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        problem = error["msg"].removeprefix("Value error, ")
        raise JobError(f"--{prefix}{error['loc'][0]}: {problem}") from None


def json_text(value: object) -> str:
    return json.dumps(value, indent=2, ensure_ascii=False)


def split_commas(values: Iterable[str]) -> list[str]:
    """The names in an option that may be repeated, or hold several with commas between."""
    return [name.strip() for value in values for name in value.split(",") if name.strip()]
