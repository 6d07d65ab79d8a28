"""What the commands share: options and exit codes."""

import json
from collections.abc import Iterable, Mapping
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
