import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from harness.cli.options import INCOMPLETE, PATH, endpoint, endpoint_options, no_cache_flag
from harness.core.errors import JobError, suggestion
from harness.questions.settings import TYPES, Settings

if TYPE_CHECKING:
    from harness.job.schema import Endpoint

_COUNT = click.IntRange(1, 10_000)
_POSITIVE = click.IntRange(min=1)
_ABOUT_MODEL = ("url", "format", "api_key", "max_workers")


def _read_config(context: click.Context, _: object, path: Path | None) -> None:
    """The file's keys are the options' names, and its values their defaults."""
    from harness.core.environment import load_dotenv_files
    from harness.files.text import read_text
    from harness.files.yaml_text import parse
    from harness.job.forms import FormError
    from harness.job.variables import with_environment

    load_dotenv_files([Path.cwd(), *([path.parent] if path else ())])
    if path is None:
        return
    values, lines = parse(read_text(path), str(path))
    if not isinstance(values, dict):
        raise JobError(f"{path}: must hold keys such as `source` and `model`")
    known = {option.name or "" for option in context.command.params} - {"config", "as_json"}
    for key in values.keys() - known:
        line = lines.get((key,), 1)
        raise JobError(f"{path}:{line}: {key}: unknown key; {suggestion(key, known)}")
    try:
        values = with_environment(values)
    except FormError as error:
        raise JobError(f"{path}: {error.args[1]}") from None
    context.default_map = {key: _as_text(values[key]) for key in values if values[key] is not None}
    source = Path(str(values.get("source") or "."))
    if not source.exists() and (path.parent / source).exists():
        context.default_map["source"] = str(path.parent / source)


def _as_text(value: Any) -> str:
    """A value of the file, as it would be typed on the command line."""
    if isinstance(value, dict):
        value = [f"{name}={weight}" for name, weight in value.items()]
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)


def _weights(_: click.Context, __: object, text: str) -> dict[str, float]:
    weights = {}
    for part in text.split(","):
        name, _equals, weight = map(str.strip, part.partition("="))
        if name not in TYPES:
            raise click.BadParameter(f"'{name}' is not a type; {suggestion(name, TYPES)}")
        weights[name] = click.FLOAT(weight or "1")
    if not (min(weights.values()) >= 0 and 0 < sum(weights.values()) < math.inf):
        raise click.BadParameter("weights are numbers from 0 up, and one must be above 0")
    return {name: weights[name] for name in TYPES if weights.get(name)}


def _extensions(_: click.Context, __: object, text: str | None) -> tuple[str, ...]:
    return tuple(text.split(",")) if text else ()


@click.command("generate_queries", context_settings={"show_default": True})
@click.argument("source")
@click.option(
    "--config",
    type=PATH,
    is_eager=True,
    expose_value=False,
    callback=_read_config,
    help="A YAML file with `source` and any of these options. The command line overrides it.",
)
@click.option(
    "--output",
    type=PATH,
    default="queries.csv",
    help="Where the questions go: a .csv or .jsonl file, or a folder for BEIR's layout.",
)
@click.option(
    "--model",
    metavar="MODEL",
    help="The model that writes the questions. Without one, they are sentences with a blank, "
    "which are easier than real questions.",
)
@endpoint_options("model")
@click.option(
    "--max_workers", type=_POSITIVE, metavar="N", default=64, help="The most calls to make at once."
)
@click.option("--count", type=_COUNT, metavar="N", default=50, help="How many questions to write.")
@click.option(
    "--types",
    default=",".join(TYPES),
    callback=_weights,
    metavar="TYPE[=WEIGHT],...",
    show_default=False,
    help=f"The mix of questions, such as directly_answerable=3,unanswerable=1. The types are "
    f"{', '.join(TYPES)}. By default, all have the same weight.",
)
@click.option(
    "--min_words", type=_POSITIVE, metavar="N", default=5, help="The fewest words in a question."
)
@click.option(
    "--max_words", type=_POSITIVE, metavar="N", default=20, help="The most words in a question."
)
@click.option(
    "--language", help="The language of the questions. By default, each document's language."
)
@click.option(
    "--expected_answers",
    is_flag=True,
    help="Also write an answer to each question, for metrics that need a reference.",
)
@click.option(
    "--seed",
    type=int,
    metavar="N",
    default=0,
    help="Another number picks other documents and gives other questions.",
)
@click.option(
    "--min_doc_size",
    type=click.IntRange(min=0),
    metavar="N",
    default=0,
    help="Leave out documents with fewer characters than this.",
)
@click.option("--max_docs", type=_POSITIVE, metavar="N", help="Use at most this many documents.")
@click.option(
    "--per_doc", type=_POSITIVE, metavar="N", help="The most questions from one document."
)
@click.option(
    "--extensions",
    callback=_extensions,
    metavar="A,B",
    help="Read only the files with these endings, such as txt,md.",
)
@click.option(
    "--text_column",
    metavar="NAME",
    help="If SOURCE is a table, its column of texts. By default, `text`.",
)
@click.option(
    "--id_column", metavar="NAME", help="If SOURCE is a table, its column of ids. By default, `id`."
)
@click.option(
    "--vectara_url",
    default="https://api.vectara.io",
    metavar="URL",
    help="If SOURCE is a Vectara corpus, the API to read it from. The key in "
    "VECTARA_API_KEY is sent there.",
)
@click.option("--dry_run", is_flag=True, help="Estimate the cost. No model is called.")
@no_cache_flag
@click.option("--json", "as_json", is_flag=True, help="Print the summary as JSON.")
def generate_queries(dry_run: bool, no_cache: bool, as_json: bool, **options: Any) -> None:
    """Write test questions from your documents.

    Each question is saved with the document that it came from, so retrieval can be scored. SOURCE
    is a folder of text, Markdown, HTML, PDF and Office files, a table of texts, a BEIR folder or
    zip, or vectara:CORPUS_KEY. The exit code is 3 if fewer questions were written than asked for.

    \b
    Examples:
      harness generate_queries docs/ --output questions.csv
      harness generate_queries docs/ --model gpt-4.1-mini --format openai \\
          --count 100 --expected_answers
    """
    from harness.questions.generate import generate

    if options["min_words"] > options["max_words"]:
        raise click.UsageError("--min_words is above --max_words")
    model = _endpoint(options.pop("model"), {name: options.pop(name) for name in _ABOUT_MODEL})
    settings = Settings(**options)
    summary = generate(settings, model, use_cache=not no_cache, dry_run=dry_run)
    describe = _summary_text if model else _blanks_text
    click.echo(json.dumps(summary, indent=2) if as_json else describe(summary, dry_run))
    # A small folder has few sentences, and nobody asked for more.
    is_enough = not model and summary["questions"] and not _is_given("count")
    if summary["questions"] < settings.count and not (dry_run or is_enough):
        advice = "Allow more documents, more questions from each, or other lengths."
        cause = next(iter(summary["errors"]), advice)
        click.echo(f"Incomplete: {summary['questions']:,} of {settings.count:,}. {cause}", err=True)
        raise SystemExit(INCOMPLETE)


def _is_given(option: str) -> bool:
    source = click.get_current_context().get_parameter_source(option)
    return source is not click.core.ParameterSource.DEFAULT


def _endpoint(model: str | None, about_model: dict[str, Any]) -> "Endpoint | None":
    if model is None:
        # Whoever sets these wants a model's questions, and must not get the easier ones instead.
        for name in (*_ABOUT_MODEL, "types", "language"):
            if _is_given(name):
                raise click.UsageError(f"--{name} needs --model")
        return None
    return endpoint(model, about_model)


def _blanks_text(summary: dict[str, Any], dry_run: bool) -> str:
    if not summary["questions"]:
        return (
            "No sentence is fit for a question. Tables, code and repeated sentences are not used."
        )
    return (
        f"{'Would write' if dry_run else 'Wrote ' + summary['output'] + ':'} "
        f"{summary['questions']:,} fill-in-the-blank questions from "
        f"{summary['documents']:,} documents.\n"
        "They repeat the documents' words, so they are easier than real questions and favour "
        "keyword search.\nFor questions in other words, name a --model."
    )


def _summary_text(summary: dict[str, Any], dry_run: bool) -> str:
    def counted(counts: dict[str, int]) -> str:
        return ", ".join(f"{count:,} {name}" for name, count in counts.items())

    usage = summary["usage"]
    tokens, usd = usage["prompt_tokens"] + usage["completion_tokens"], usage["estimated_cost_usd"]
    price = "cost unknown" if usd is None else f"${usd:,.4f}"
    cost = f"{usage['calls']:,} calls, {tokens:,} tokens, {price}"
    if dry_run:
        return f"No model was called. To spend, if no question needs replacing: {cost}."
    lines = [f"Spent now: {cost}."]
    if summary["rejected"]:
        lines.append(f"Left out: {counted(summary['rejected'])}.")
    if summary["output"]:
        lines.append(
            f"Wrote {summary['output']}: {summary['questions']:,} model-labelled questions from "
            f"{summary['documents']:,} documents ({counted(summary['types'])})."
        )
    return "\n".join(lines)
