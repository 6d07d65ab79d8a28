import re
import shlex
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

import click

from harness.cli.options import PATH
from harness.core.errors import JobError

_SCHEMA = "job.schema.json"


@click.command()
@click.argument("folder", type=PATH, default=".")
@click.option(
    "--from",
    "paths",
    multiple=True,
    type=PATH,
    help="Your file of questions, your documents, or a folder with both. May be repeated.",
)
@click.option(
    "--set",
    "settings",
    multiple=True,
    metavar="KEY=VALUE",
    help="With --from, say how to read your file. For example, columns.query=Frage takes the "
    "questions from the column Frage. May be repeated.",
)
def init(folder: Path, paths: tuple[Path, ...], settings: tuple[str, ...]) -> None:
    """Write a first job: an example, or one for your own files.

    A job is a YAML file that says what to evaluate, and with which metrics. It is written to
    FOLDER/job.yml, by default in the current folder. No file is overwritten.

    \b
    Examples:
      harness init demo
      harness init eval --from questions.csv --from docs/
    """
    if settings and not paths:
        raise click.UsageError("--set needs --from")
    example = files("harness.templates") / "example"
    contents = {file.name: file.read_bytes() for file in example.iterdir() if file.is_file()}
    if paths:
        contents = {name: contents[name] for name in ("job.yml", _SCHEMA)}
    for name in contents:
        if (folder / name).exists():
            raise JobError(f"{folder / name} already exists; choose an empty folder")
    if paths:
        try:
            contents["job.yml"] = _own_job(paths, settings, folder).encode()
        except JobError as error:
            raise JobError(_as_options(str(error))) from None
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in contents.items():
            (folder / name).write_bytes(content)
    except OSError as error:
        raise JobError(f"{error.filename}: {error.strerror}") from error
    job, output = (shlex.quote(str(folder / name)) for name in ("job.yml", "out"))
    click.echo(f"Wrote {' and '.join(sorted(contents))}. Now run:\n")
    click.echo(f"  harness run_eval --run_config {job} --output_dir {output}")


def _as_options(advice: str) -> str:
    """Advice that is worded for a job file, as the `--set` to type here."""
    from harness.job.schema import DatasetConfig

    def option(key: str, value: str) -> str:
        return f"--set {shlex.quote(f'{key}={value}')}"

    def setting(found: re.Match[str]) -> str:
        return option(found[1], (found[2] or "VALUE").strip("'"))

    def column(found: re.Match[str]) -> str:
        return f"  {option(f'columns.{found[1]}', found[2])}"

    key = rf"(?:{'|'.join(DatasetConfig.model_fields)})\b(?:\.\w+)?"
    advice = re.sub(rf"(?<= )dataset\.({key})(?:: ('[^']*'|[\w-]+))?", setting, advice)
    advice = advice.replace(
        "Put this under `dataset`, and correct it", "Add the options that apply"
    )
    advice = advice.replace("\n      columns:\n", "\n")
    advice = advice.replace("Set --set", "Add --set").replace(" set --set", " add --set")
    return re.sub(r"(?m)^ {8}(?:# )?(\w+): (.+)", column, advice)


def _own_job(paths: Sequence[Path], settings: Sequence[str], folder: Path) -> str:
    """Its text. What the files were taken to be is printed."""
    from harness.cli.init_job import first_job
    from harness.core.console import collected_notes
    from harness.core.display import Block, Table, as_text, one_line
    from harness.core.figures import counted
    from harness.core.progress import progress_after

    with collected_notes(), progress_after(5):
        text, questions, metrics = first_job(paths, settings, folder)
    config, count = questions.config, len(questions.samples)
    blocks: list[Block] = [
        f"{questions.path}: {counted(count, 'sample')}, in the format {config['format']}."
    ]
    if questions.columns:
        rows = [[one_line(heading, 60), field] for heading, field in questions.columns.items()]
        blocks.append(Table(["column", "is read as"], rows, labels=2))
    lines = [f"The documents are in {config['corpus']}."] if "corpus" in config else []
    if lines and "passages" in questions.fields:
        lines.append("They are not searched, since the file holds what a system found.")
    if questions.joined:
        label, id = (one_line(text, 200) for text in questions.joined)
        lines.append(f"The label '{label}' is taken to mean '{id}', so match_ids is loose.")
    if advice := questions.label_advice():
        lines.append(advice)
    lines.append(f"The metrics are {', '.join(metrics)}. The first is primary.")
    click.echo(as_text([*blocks, "\n".join(lines)]) + "\n")
    return text
