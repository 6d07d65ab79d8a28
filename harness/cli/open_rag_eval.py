import shlex
from pathlib import Path

import click

from harness.cli.options import FILE, PATH, json_text, task_option
from harness.core.errors import JobError


@click.command("import_config")
@click.argument("path", metavar="CONFIG", type=PATH)
@click.option(
    "--output",
    type=PATH,
    help="A new file to write the result to. By default, the result is printed.",
)
def import_config(path: Path, output: Path | None) -> None:
    """Convert a config of open-rag-eval for use here.

    An evaluation config becomes a job for run_eval. A query generation config becomes a --config
    file for generate_queries. Any setting that cannot be carried over is named, on standard error
    and at the top of the result.

    \b
    Example:
      harness import_config eval_config.yaml --output job.yml
    """
    import yaml

    from harness.compat import evaluation, generation
    from harness.compat.config import Config
    from harness.core.console import note
    from harness.report.writing import write_files

    if output and output.exists():
        raise JobError(f"{output} already exists; choose another name")
    config = Config(path)
    if "document_source" in config.root:
        converted, command = generation.settings(config), "generate_queries --config"
    elif config.root.sections("evaluator"):
        converted, command = evaluation.job(config), "run_eval --run_config"
    else:
        lacks = "no `evaluator` and no `document_source`"
        raise JobError(f"{path}: has {lacks}, as open-rag-eval's do")
    remarks = [" ".join(remark.split()) for remark in config.remarks + config.unread()]
    for remark in remarks:
        note(remark)
    text = "".join(f"# {remark}\n" for remark in remarks)
    text += yaml.safe_dump(converted, sort_keys=False, allow_unicode=True, width=100)
    if output is None:
        click.echo(text, nl=False)
        return
    write_files(output.parent, {output.name: [text]})
    folder = " --output_dir out" if "tasks" in converted and "output_dir" not in converted else ""
    click.echo(f"Wrote {output}. Now run:\n")
    click.echo(f"  harness {command} {shlex.quote(str(output))}{folder}")


@click.command()
@click.argument("folder", metavar="DIR", type=PATH)
@task_option
@click.option(
    "--output", type=FILE, default="results.json", show_default=True, help="The file to write."
)
def export(folder: Path, task: str | None, output: Path) -> None:
    """Write a run as open-rag-eval's JSON report.

    DIR is the output folder of a run. The viewer of open-rag-eval can open the file.

    \b
    Example:
      harness export out --output results.json
    """
    from harness.analysis.stored import read_run
    from harness.compat.report import TYPES, report
    from harness.core.console import note
    from harness.report.writing import write_files

    sheet = read_run(folder).task(task)
    metrics: dict[str, str] = {}
    for name, about in sheet.record["metrics"].items():
        if about["type"] in TYPES:
            metrics.setdefault(about["type"], name)
    if not metrics:
        raise JobError(f"{folder} has none of the report's metrics: {', '.join(sorted(TYPES))}")
    if others := [name for name in sheet.record["metrics"] if name not in metrics.values()]:
        note(f"the report has no place for {', '.join(others)}")
    scores = (sample.scores[name] for sample in sheet.rows for name in metrics.values())
    if failed := sum(score.status == "failed" for score in scores):
        note(f"scores that failed are left out ({failed:,})")
    write_files(output.parent, {output.name: [json_text(report(sheet.rows, metrics)), "\n"]})
    click.echo(f"Wrote {output}.")
