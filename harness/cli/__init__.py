"""The `harness` command. Commands import what they need when they run, so that help is quick."""

import atexit
import gc
import logging
import os
import signal
import sys
from typing import Any

import click

from harness.cli.cache import cache
from harness.cli.calibrate import calibrate
from harness.cli.compare import compare
from harness.cli.generate_queries import generate_queries
from harness.cli.history import history
from harness.cli.init import init
from harness.cli.label import label
from harness.cli.ls import ls
from harness.cli.milvus import milvus
from harness.cli.open_rag_eval import export, import_config
from harness.cli.options import INCOMPLETE, REFUSED
from harness.cli.report import plot, report
from harness.cli.run_eval import run_eval
from harness.cli.score import score
from harness.cli.serve import serve
from harness.cli.themes import themes
from harness.core.arguments import on_command_line
from harness.core.errors import JobError
from harness.core.redaction import scrub

_SECTIONS: dict[str, list[click.Command]] = {
    "Evaluate": [init, generate_queries, run_eval, score],
    "Read the results": [compare, report, themes, history, plot],
    "Check a judge": [label, calibrate],
    "Move from open-rag-eval": [import_config, export, serve],
    "Manage this installation": [ls, cache, milvus],
}


class _Harness(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)  # in the order of the work, not of the alphabet

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for title, commands in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(
                    [(f"{each.name:{width}}", each.get_short_help_str(80)) for each in commands]
                )

    def invoke(self, ctx: click.Context) -> Any:
        token = on_command_line.set(True)
        try:
            return super().invoke(ctx)
        except JobError as error:
            if os.environ.get("HARNESS_DEBUG"):
                raise
            click.echo(f"error: {scrub(str(error))}", err=True)
            ctx.exit(REFUSED)
        except KeyboardInterrupt:
            click.echo("\nInterrupted. The same command goes on from the cache.", err=True)
            ctx.exit(INCOMPLETE)
        finally:
            on_command_line.reset(token)


@click.group(
    cls=_Harness,
    commands=[command for commands in _SECTIONS.values() for command in commands],
    epilog="Each command has its own help, such as `harness run_eval --help`.",
    context_settings={
        "help_option_names": ["-h", "--help"],
        "token_normalize_func": lambda word: word.replace("-", "_"),
    },
)
@click.version_option(package_name="rag-harness")
def cli() -> None:
    """Evaluate RAG systems and retrievers.

    Start with the first two commands below. They write an example job and run it, with no API key
    and no server; then open demo/out/report.html. The third writes a job for your own files.

    \b
    Examples:
      harness init demo
      harness run_eval --run_config demo/job.yml --output_dir demo/out
      harness init eval --from questions.csv --from docs/
    """


def main(prog_name: str | None = None) -> None:
    # A background process inherits an ignored SIGINT, and a container is stopped with SIGTERM.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    if not os.environ.get("HARNESS_DEBUG"):
        # Libraries log tracebacks, and sometimes requests, for errors that we report ourselves.
        logging.disable()
        os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    # A run makes many objects and few cycles. By default, a fifth of its time goes to looking for
    # cycles, some of it at exit.
    gc.set_threshold(50_000, 5, 5)
    atexit.register(gc.freeze)
    cli.main(sys.argv[1:], prog_name)
